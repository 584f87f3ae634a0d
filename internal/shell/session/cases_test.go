package session

import (
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
)

// topLevelStatements cuts at each line break that Go takes for a semicolon
// outside brackets.
func topLevelStatements(source string) []string {
	file := token.NewFileSet().AddFile("", -1, len(source))
	var s scanner.Scanner
	s.Init(file, []byte(source), nil, 0)
	var statements []string
	for depth, start := 0, 0; ; {
		switch pos, kind, literal := s.Scan(); kind {
		case token.EOF:
			return statements
		case token.LPAREN, token.LBRACK, token.LBRACE:
			depth++
		case token.RPAREN, token.RBRACK, token.RBRACE:
			depth--
		case token.SEMICOLON:
			if depth == 0 && literal == "\n" {
				statements, start = append(statements, source[start:file.Offset(pos)]), file.Offset(pos)
			}
		}
	}
}

func TestCellsGiveTheCompilersAnswer(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Shared(t, "cases", "go"), "*.gox"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		want, err := os.ReadFile(strings.TrimSuffix(path, ".gox") + ".out")
		if err != nil {
			t.Fatal(err)
		}
		for name, cells := range map[string][]string{"whole": {string(source)}, "by statement": topLevelStatements(string(source))} {
			t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) {
				n, got := newNotebook(t, Options{NoMemoryLine: true}), ""
				for _, code := range cells {
					got += n.run(code)
				}
				if got != string(want) {
					t.Errorf("got\n%swant\n%s", got, want)
				}
			})
		}
	}
}
