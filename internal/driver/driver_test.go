//go:build cuda

package driver

import (
	"bytes"
	"os"
	"testing"
)

// The rest is tested through tensors, in internal/gputest. This links quickly, so CI
// also builds it against a second version of the headers.
func TestRoundTrip(t *testing.T) {
	if os.Getenv("GOX_TEST_GPU") == "" {
		t.Skip("this needs a GPU: see docs/gpu.md")
	}
	g, err := Open(0)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := g.Alloc(2 * g.Total); !IsOutOfMemory(err) {
		t.Errorf("got %v, want out of memory", err)
	}
	p, err := g.Alloc(8)
	if err != nil {
		t.Fatal(err)
	}
	got := make([]byte, 8)
	for _, err := range []error{g.Fill(p, '-', 8), g.Upload(p+1, []byte("gox")), g.Copy(p+5, g, p+1, 3), g.Download(got, p), g.Free(p)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if want := []byte("-gox-gox"); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
