package atomicfile

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantFiles checks the name and content of all that is in the working folder.
func wantFiles(t *testing.T, want string) {
	t.Helper()
	entries, err := os.ReadDir(".")
	must(t, err)
	var got []string
	for _, entry := range entries {
		content, _ := os.ReadFile(entry.Name())
		got = append(got, entry.Name()+"="+string(content))
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("the folder has %q, want %q", got, want)
	}
}

func TestFilesAreReplacedTogetherOrNotAtAll(t *testing.T) {
	fresh := Bytes([]byte("new"))
	for name, c := range map[string]struct {
		last File
		want string
	}{
		"no folder":       {File{Path: "none/c", Write: fresh}, "a=old"},
		"a path twice":    {File{Path: "./b", Write: fresh}, "a=old"},
		"a failed write":  {File{Path: "c", Write: func(io.Writer) error { return errors.New("full") }}, "a=old"},
		"a failed rename": {File{Path: "c", Write: func(io.Writer) error { return os.Mkdir("c", 0o777) }}, "a=old c="},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, WriteBytes("a", []byte("old")))
			a, b := File{Path: "a", Write: fresh}, File{Path: "b", Write: fresh}
			if failed, err := WriteAll(a, b, c.last); err == nil || failed != c.last.Path {
				t.Errorf("got %v for %q", err, failed)
			}
			wantFiles(t, c.want)
			_, err := WriteAll(a, b)
			must(t, err)
			wantFiles(t, strings.Replace(c.want, "a=old", "a=new b=new", 1))
		})
	}
}

func TestANamedDraftIsPublished(t *testing.T) {
	t.Chdir(t.TempDir())
	d, err := newNamedDraft("a", 0o666)
	must(t, err)
	must(t, d.fill(Bytes([]byte("new"))))
	sweep(".")
	must(t, d.publish())
	d.discard()
	wantFiles(t, "a=new")
}
