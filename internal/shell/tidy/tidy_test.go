package tidy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

func TestFile(t *testing.T) {
	for _, c := range []struct{ name, typed, want string }{
		{"operators", "y:=x*2+1 // twice\n  x[ x>0 ]+=y[1 :]\n\n\n\n-y", "y := x*2 + 1 // twice\nx[x > 0] += y[1:]\n\n-y"},
		{
			"declarations among statements",
			"import (\"os\"\n\"fmt\")\na:=1 // one\n// F is f.\nfunc F( ) {\nreturn} // done\n\nfunc(){a++}()\ntype T struct{\nA int\nLonger string}",
			"import (\n\t\"fmt\"\n\t\"os\"\n)\na := 1 // one\n// F is f.\nfunc F() {\n\treturn\n} // done\n\nfunc() { a++ }()\ntype T struct {\n\tA      int\n\tLonger string\n}",
		},
		{"a program", "package main\nimport \"fmt\"\nfunc main(){fmt.Println( 1 )}", "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println(1) }"},
		{
			"magics",
			"  %device   cpu  \na:=1\n\n\n!echo  a   b\n%timeit  -n 3   a*2+1\n%time b:=1;c:=2\n//gonb:%env A=b\na?\n%%memit\nif a>0{a++}",
			"%device cpu\na := 1\n\n!echo  a   b\n%timeit -n 3 a*2 + 1\n%time b:=1;c:=2\n//gonb:%env A=b\na?\n%%memit\nif a > 0 {\n\ta++\n}",
		},
		{"a file's body", "%%writefile  a.gox\n  x:=1  \n\\// %%\n\n\ny\n\n// %% next\nz:=1", "%%writefile a.gox\n  x:=1  \n\\// %%\n\n\ny\n\n// %% next\nz := 1"},
		{"another kernel's magic", "%%bash\nif [ a ]; then  b; fi", "%%bash\nif [ a ]; then  b; fi"},
		{"options", "//| echo:  false\n#| fig-cap: a\nfunc f( ){}", "//| echo:  false\n#| fig-cap: a\nfunc f() {}"},
		{"a raw string", "if true {\ns:=`a\n  b\n// %%`}", "if true {\n\ts := `a\n  b\n// %%`\n}"},
		{"a negation that would become a command", "m:=x>0; !m", "m:=x>0; !m"},
		{
			"markers and text",
			"#!/usr/bin/env gox\na:=1\n// %% Empty\n//%% [markdown]\n//   - text\n// %% {\"tags\":[\"raises-exception\"]}\nb:=(",
			"#!/usr/bin/env gox\na := 1\n// %% Empty\n//%% [markdown]\n//   - text\n// %% {\"tags\":[\"raises-exception\"]}\nb:=(",
		},
		{"saved on Windows", "\ufeffa:=1\r\n// %%\r\nb:=2\r\n\r\n", "a := 1\n// %%\nb := 2"},
	} {
		for _, text := range []string{c.typed, c.want} {
			if got, err := File("a.gox", []byte(text)); err != nil || string(got) != c.want+"\n" {
				t.Errorf("%s: got %v and\n%s\nwant\n%s", c.name, err, got, c.want)
			}
		}
	}
}

func TestASyntaxErrorIsPlaced(t *testing.T) {
	for name, c := range map[string][2]string{
		"a.gox":   {"a := 1\n// %%\n%%time\nb := (1 2)", "a.gox:4:9: "},
		"a.ipynb": {`{"nbformat": 4, "cells": [{"cell_type": "code", "source": "1"}, {"cell_type": "code", "source": "(1 2)"}]}`, "a.ipynb: cell 2:1:4: "},
	} {
		if _, err := File(name, []byte(c[0])); err == nil || !strings.HasPrefix(err.Error(), c[1]) {
			t.Errorf("got %v, want %s...", err, c[1])
		}
	}
}

func TestOnlyLayoutChanges(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Root, "internal/shell/session/testdata/*.txt"))
	words := func(text string) (all []string) {
		for t := range lex.Expanded(text) {
			if t.Kind.IsLiteral() || t.Kind.IsKeyword() || t.Magic != nil {
				all = append(all, strings.ToLower(strings.TrimSpace(t.Text)))
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(all))) // imports are sorted, and said once
	}
	formatted := 0
	for _, path := range paths {
		transcript, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, exchange := range strings.Split(string(transcript), "\n>>> ")[1:] {
			code, _, _ := strings.Cut(strings.ReplaceAll(exchange, "\n... ", "\x00"), "\n")
			code = strings.ReplaceAll(code, "\x00", "\n")
			once, err := File("a.gox", []byte(code))
			if err != nil {
				continue
			}
			formatted++
			if twice, err := File("a.gox", once); err != nil || string(twice) != string(once) || !slices.Equal(words(code), words(string(once))) {
				t.Errorf("%s\nbecame\n%s\nand then, with the error %v,\n%s", code, once, err, twice)
			}
		}
	}
	if formatted < 500 {
		t.Errorf("only %d cells were formatted", formatted)
	}
}
