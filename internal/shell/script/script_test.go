package script

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/shell/notebook"
)

type placed struct {
	Code string
	Line int
}

func places(nb *notebook.Notebook, err error) (cells []placed, _ error) {
	if err != nil {
		return nil, err
	}
	for _, c := range Runnable(nb) {
		cells = append(cells, placed{c.Code, c.Line})
	}
	return cells, nil
}

func wantCells(t *testing.T, name, content string, want ...placed) {
	t.Helper()
	got, err := places(Parse(name, []byte(content)))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("Parse(%q) = %+v, %v; want %+v", content, got, err, want)
	}
}

func TestSplit(t *testing.T) {
	wantCells(t, "a.gox", "")
	wantCells(t, "a.gox", "#!/usr/bin/env gox")
	wantCells(t, "a.gox", "#!/usr/bin/env gox\nx := 1\n", placed{"x := 1", 2})
	wantCells(t, "a.gox", "// %%\n\n\n\tx\n\n// %%\n \n// %%\ny\n\nz\n\n", placed{"\tx", 4}, placed{"y\n\nz", 9})
	wantCells(t, "a.gox", "%%writefile b.gox\n\\// %%\n\\\\// %%\n\\x", placed{"%%writefile b.gox\n// %%\n\\// %%\n\\x", 1})
	for _, line := range []string{"// %%", "//%%", "// %%  ", "// %% Load the data", "// %% [markdown]", "  // %%"} {
		wantCells(t, "a.gox", "a\n"+line+"\nb", placed{"a", 1}, placed{"b", 3})
	}
}

func TestWhatIsNotAMarker(t *testing.T) {
	for _, code := range []string{
		"a\n// %%time\nb",
		"a // %%\nb",
		"s := `\n// %%\n`",
		"/*\n// %%\n*/",
		"/*/\n// %%\n*/",
		"s := `a` + `\n% not a magic ` + `\n// %%\n`",
		"ok := a &&\n!f(`\n// %%\n`)",
		"ok := a && // why\n\n!f(`\n// %%\n`)",
		"f(\n!g(`\n// %%\n`))",
		"%%time\ns := `\n// %%\n`",
		"func f() {\n\t// %% prints a percent sign\n}",
		"%%writefile a.go\n\t// %%\nb",
	} {
		wantCells(t, "a.gox", code, placed{code, 1})
	}
}

func TestStrayQuotesDoNotHideMarkers(t *testing.T) {
	for _, code := range []string{
		"!echo `",
		"!ls /*",
		"  %env A=`",
		"$echo `",
		"i++\n!ls /*",
		"f(x)\n%cd /*",
		"x := 1.\n!ls /*",
		"%%writefile a.md\n```go\n/* it's",
		"// notes\n%%writefile -a a.md\n`",
		"// a ` b",
		"#| cap: `\n#| cap: /*\nx",
		"s := \"`\\\"`/*\"",
		"r := '`'",
		"r, s := '\\'', \"`\"",
		"s := \"unclosed `",
		"func unclosed() {",
		"/* ` */",
	} {
		wantCells(t, "a.gox", code+"\n// %%\nb", placed{code, 1}, placed{"b", strings.Count(code, "\n") + 3})
	}
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestWaysOfSaving(t *testing.T) {
	const text = "#!/usr/bin/env gox\ns := `é\n😀`\n// %%\n%del s\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	for _, saved := range []string{
		text, crlf, "\ufeff" + text, "\ufeff" + crlf, strings.TrimSpace(text), strings.TrimSpace(crlf),
		strings.ReplaceAll(text, "\n", "\r"), strings.ReplaceAll(text, "\n", "\r\r\n"), strings.Replace(text, "\n", "\r\n", 2),
		inUTF16(crlf, binary.LittleEndian), inUTF16(text, binary.BigEndian),
	} {
		wantCells(t, "a.gox", saved, placed{"s := `é\n😀`", 2}, placed{"%del s", 5})
	}
}

func TestNotebook(t *testing.T) {
	const content = `{"nbformat": 4, "metadata": {"kernelspec": {"language": "go"}, "language_info": {"name": "python"}}, "cells": [
		{"cell_type": "markdown", "source": ["# Title"]},
		{"cell_type": "code", "source": ["a\r\n", "// %%\n", "b\n"], "outputs": [{"text": ["x"]}]},
		{"cell_type": "code", "source": []},
		{"cell_type": "raw", "source": "r"},
		{"cell_type": "code", "source": "c"}]}`
	for _, name := range []string{"a.ipynb", "A.IPYNB", "<stdin>"} {
		wantCells(t, name, "\ufeff"+content, placed{Code: "a\n// %%\nb"}, placed{Code: "c"})
	}
	wantCells(t, "a.ipynb", `{"nbformat": 4, "cells": []}`)
	wantCells(t, "a.ipynb", `{"nbformat": 4, "nbformat_minor": 6, "cells": [{"cell_type": "later", "source": "x"}]}`)
	wantCells(t, "a.gox", "{}", placed{"{}", 1})
}

func TestBadContent(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.gox", "\x7fELF\x02\x00", "a.gox holds binary data"},
		{"a.gox", "a\nb := \"caf\xe9\"\nc", "a.gox:2: the text is not UTF-8"},
		{"a.gox", strings.Repeat("a\n", 5000) + "\"\xe9\"", "a.gox:5001: the text is not UTF-8"},
		{"a.gox", "\ufeffa\n\"\xe9\"", "a.gox:2: the text is not UTF-8"},
		{"a.gox", "a\x00b\x00", "if it is text, save it as UTF-8"},
		{"a.gox", "\xff\xfea\x00b", "damaged UTF-16"},
		{"a.gox", "\xff\xfe\x00\xd8a\x00", "damaged UTF-16"},
		{"a.ipynb", "", "a.ipynb is not a valid notebook"},
		{"a.ipynb", `{"cells": []}`, "no nbformat"},
		{"a.ipynb", `{"nbformat": "4", "cells": []}`, `its nbformat is "4", want 4`},
		{"a.ipynb", `{"nbformat": 4, "nbformat_minor": 5, "cells": [{"cell_type": "Code"}]}`, `cell 1 has the cell_type "Code"`},
		{"a.ipynb", `{"nbformat": 4}`, "no list of cells"},
		{"a.ipynb", `{"nbformat": 3, "worksheets": []}`, "format 3, want 4"},
		{"a.ipynb", `{"nbformat": 4, "cells": [{"source": "a"}]}`, "cell 1 has no cell_type"},
		{"a.ipynb", `{"nbformat": 4, "cells": [{"cell_type": "code", "source": 1}]}`, "not a valid notebook"},
		{"a.ipynb", `{"nbformat": 4, "cells": [], "metadata": {"kernelspec": {"language": "python"}}}`, `a.ipynb is a notebook in "python", not Go`},
		{"a.ipynb", `{"nbformat": 4, "cells": [], "metadata": {"language_info": {"name": "R"}}}`, `in "R", not Go`},
	} {
		if _, err := Parse(c.name, []byte(c.content)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Parse(%q): got error %v, want %q", c.content, err, c.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.gox")
	if _, err := Load(path); !errors.Is(err, fs.ErrNotExist) || strings.Count(err.Error(), path) != 1 {
		t.Errorf("missing file: got %v", err)
	}
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), "is a directory") {
		t.Errorf("directory: got %v", err)
	}
	if err := os.WriteFile(path, []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	if cells, err := places(Load(path)); err != nil || !slices.Equal(cells, []placed{{"x", 1}}) {
		t.Errorf("got %v, %v", cells, err)
	}
	if err := os.Truncate(path, MaxScriptSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("large file: got %v", err)
	}
	if _, err := Read("<stdin>", endless{}); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("endless input: got %v", err)
	}
}

func TestFormat(t *testing.T) {
	if got, want := string(Format("a.gox", []string{"a\n", " ", "b"})), "a\n\n// %%\nb\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestParseUndoesFormat(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	piece := rapid.SampledFrom([]string{
		"x := 1", "// %%", "  // %% a", `\// %%`, "s := `\n// %%\n`", "/*\n\\// %%\n*/", "!ls /*", "%%writefile a", "f(\n// %%\n\t// %%\n)",
	})
	cell := rapid.Map(rapid.SliceOfN(piece, 1, 5), func(pieces []string) string { return strings.Join(pieces, "\n") })
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(cell, 0, 4).Draw(t, "cells")
		got, err := places(Parse("a.gox", Format("a.gox", want)))
		if err != nil || !slices.EqualFunc(got, want, func(c placed, code string) bool { return c.Code == code }) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestScriptAsNotebook(t *testing.T) {
	const text = "#!/usr/bin/env gox\n// %% Intro [markdown] {\"attachments\":{\"a.png\":{\"image/png\":\"AA==\"}}}\n// # <T>\n//\n\\// %% x\n\n" +
		"// %% {\"tags\":[\"raises-exception\"]}\nf()\n\n// %% Not {JSON\ng()\n\n// %% {\"tags\":[\"skip-execution\"]}\nh()\n"
	nb, err := Parse("a.gox", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	if c := nb.Cells[0]; c.Type != "markdown" || c.Source != "# <T>\n\n%% x" || c.Metadata.Text("title") != "Intro" || c.Attachments == nil {
		t.Errorf("got %+v", c)
	}
	if cells := Runnable(nb); len(cells) != 2 || !cells[0].MayFail || cells[1].MayFail || cells[1].Line != 11 {
		t.Errorf("got %+v", cells)
	}
	if nb, err = Parse("a.ipynb", nb.JSON()); err != nil {
		t.Fatal(err)
	}
	want := strings.Replace(text, "Not {JSON", `{"title":"Not {JSON"}`, 1)
	if got, unclosed := FromNotebook(nb); string(got) != want || unclosed != nil {
		t.Errorf("got %q, %v; want %q", got, unclosed, want)
	}
}

func TestParseUndoesFromNotebook(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	piece := rapid.SampledFrom([]string{"x", "#!x", "%% x", "// %%", `\%%`, " y  ", "a\n\nb", "/* */", `{"nbformat": 4}`, "[raw]", "a {}"})
	cell := rapid.Custom(func(t *rapid.T) *notebook.Cell {
		return &notebook.Cell{
			Type:     rapid.SampledFrom([]string{notebook.Code, notebook.Markdown, notebook.Raw}).Draw(t, "type"),
			Source:   strings.Join(rapid.SliceOfN(piece, 1, 3).Draw(t, "lines"), "\n"),
			Metadata: rapid.MapOfN(rapid.SampledFrom([]string{"title", "k"}), rapid.Map(piece, func(s string) json.RawMessage { return notebook.Encode(s) }), 0, 2).Draw(t, "metadata"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := notebook.New(rapid.SliceOfN(cell, 0, 4).Draw(t, "cells"))
		text, _ := FromNotebook(want)
		if got, err := Parse("a.gox", text); err != nil || string(got.JSON()) != string(want.JSON()) {
			t.Fatalf("%s: got %s, %v", text, got.JSON(), err)
		}
	})
}

func TestAScriptHasNoRecordOfARun(t *testing.T) {
	nb, err := notebook.Parse("a.ipynb", `{"nbformat": 4, "cells": [{"cell_type": "code", "source": "1", "metadata": {
		"tags": ["kept"], "trusted": true, "execution": {}, "ExecuteTime": {}, "outputId": "9f", "executionInfo": {"user": {"userId": "1"}}}}]}`)
	if err != nil {
		t.Fatal(err)
	}
	const want = `// %% {"tags":["kept"]}` + "\n1\n"
	if got, _ := FromNotebook(nb); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
