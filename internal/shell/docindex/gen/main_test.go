package main

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/gox-notebook/gox/internal/shell/docindex/entries"
)

func sampleTree(t *testing.T) tree {
	t.Helper()
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"a/a.go": `// Package a is first.
package a

import "m.test/internal/core"

// Kind is an alias.
type Kind = core.Kind

// Sizes.
const (
	Small = 1 // the least
	Large = 2
	secret = 3
)

// T has a [Kind].
type T struct {
	// N counts.
	N int
	inner
}

type inner struct{}

// Close is promoted.
func (inner) Close() {}

// New makes a T.
func New(size int) *T { return nil }

type I interface {
	Do(times int) error // does it
}
`,
		"go.mod":                "module m.test\ngo 1.26",
		"a/a_windows.go":        "package a\nfunc OnlyOnWindows() {}",
		"a/a_test.go":           "package a\nfunc Helper() {}",
		"a/b/b.go":              "//go:build go1.26\n\npackage b",
		"a/tool/main.go":        "package main",
		"a/testdata/x.go":       "package x",
		"internal/core/core.go": "package core\ntype Kind int\n// Size is in bytes.\nfunc (k Kind) Size() int\nfunc Private() {}",
		"kernel/k.go":           "package kernel",
		"other/go.mod":          "module other",
		"other/o.go":            "package other",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return tree{dir: dir, patterns: []string{"./..."}, skip: []string{"m.test/kernel"}}
}

func TestIndex(t *testing.T) {
	got, err := sampleTree(t).index()
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]entries.Package{
		"m.test/a": {
			"":            {Decl: `package a // import "m.test/a"`, Doc: "Package a is first."},
			"Kind":        {Decl: "type Kind = core.Kind", Doc: "Kind is an alias."},
			"Small":       {Decl: "const Small = 1", Doc: "the least"},
			"Large":       {Decl: "const Large = 2", Doc: "Sizes."},
			"T":           {Decl: "type T struct {\n\t// N counts.\n\tN int\n\t// contains filtered or unexported fields\n}", Doc: "T has a Kind."},
			"T.N":         {Decl: "field T.N int", Doc: "N counts."},
			"T.Close":     {Decl: "func (T) Close()", Doc: "Close is promoted."},
			"inner.Close": {Decl: "func (inner) Close()", Doc: "Close is promoted."},
			"New":         {Decl: "func New(size int) *T", Doc: "New makes a T."},
			"I":           {Decl: "type I interface {\n\tDo(times int) error // does it\n}", Doc: ""},
			"I.Do":        {Decl: "func (I) Do(times int) error", Doc: "does it"},
		},
		"m.test/a/b": {"": {Decl: `package b // import "m.test/a/b"`, Doc: ""}},
		"m.test/internal/core": {
			"Kind":      {Decl: "type Kind int", Doc: ""},
			"Kind.Size": {Decl: "func (k Kind) Size() int", Doc: "Size is in bytes."},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("packages %q:\n got %q\nwant %q", slices.Sorted(maps.Keys(got)), got, want)
	}
}

func TestArchiveFollowsOnlyTheSource(t *testing.T) {
	write := func(name string, source tree) []byte {
		t.Helper()
		if err := writeIndex(name, notice, source); err != nil {
			t.Fatal(err)
		}
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	t.Chdir(t.TempDir())
	source := sampleTree(t)
	first := write("1.zip", source)
	if !bytes.Equal(first, write("2.zip", sampleTree(t))) {
		t.Error("the same source in another folder gave another archive")
	}
	if err := os.RemoveAll(filepath.Join(source.dir, "a", "b")); err != nil {
		t.Fatal(err)
	}
	if bytes.Equal(first, write("1.zip", source)) {
		t.Error("the archive still holds a package that was removed")
	}
}
