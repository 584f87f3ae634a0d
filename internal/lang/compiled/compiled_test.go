package compiled

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// Only a built gox can compile packages, so e2e/test_modules.py has the rest.

func TestTrimKeepsWhatWasUsedLast(t *testing.T) {
	dir, hash := t.TempDir(), func(digit string) string { return strings.Repeat(digit, 24) }
	kept := map[string]time.Duration{
		hash("0") + ".so": 0, hash("1") + ".so": time.Second, hash("2") + ".so": 2 * time.Second, // over the limit, but about to be opened
		"kernel-" + hash("3") + ".exe": 48 * time.Hour, "someone's own": 1000 * time.Hour, scratchPrefix + "now": time.Hour,
	}
	removed := map[string]time.Duration{hash("4") + ".so": time.Hour, "kernel-" + hash("5") + ".exe": 1000 * time.Hour, scratchPrefix + "dead": 48 * time.Hour}
	for _, ages := range []map[string]time.Duration{kept, removed} {
		for name, age := range ages {
			if name = filepath.Join(dir, name); os.WriteFile(name, make([]byte, 10), 0o666) != nil || os.Chtimes(name, time.Time{}, time.Now().Add(-age)) != nil {
				t.Fatal("cannot write", name)
			}
		}
	}
	for _, c := range []struct{ limit, files int }{{1000, len(kept) + 2}, {25, len(kept)}} {
		trim(dir, int64(c.limit))
		entries, _ := os.ReadDir(dir)
		left := lists.Map(entries, os.DirEntry.Name)
		for name := range kept {
			if len(left) != c.files || !slices.Contains(left, name) {
				t.Fatalf("limit %d: got %q, want %d files with %s", c.limit, left, c.files, name)
			}
		}
	}
}

func TestSavingR15(t *testing.T) {
	for source, want := range map[string]string{
		"loop: CMPB ·has(SB), $0 // of ·x(SB)\r\n":         "loop: PUSHQ R15; CMPB ·has(SB), $0; POPQ R15 // of ·x(SB)\r\n",
		"#define M(r) MOVQ ·a+8(SB), r; \\\n\tINCQ r\n":    "#define M(r) PUSHQ R15; MOVQ ·a+8(SB), r; POPQ R15; \\\n\tINCQ r\n",
		"JEQ 2(PC)\nINCQ AX\nADDQ AX, ·sum(SB)\n":          "JEQ 2(PC)\nINCQ AX\nPUSHQ R15; ADDQ AX, ·sum(SB); POPQ R15\n",
		"JEQ 2(PC)\nADDQ AX, ·sum(SB)\nRET\n":              "",
		"ADDQ AX, ·sum(SB)\nCLD\nJNE -2(PC)\n":             "",
		"TEXT ·f(SB), 4, $0\nCALL ·g(SB)\nLEAQ ·a(SB), AX": "same",
		"MOVQ local<>(SB), AX\nMOVQ $·a(SB), AX":           "same",
		"MOVQ ·a(SB), R15 /* MOVQ ·a(SB), AX */":           "same",
	} {
		if want == "same" {
			want = source
		}
		if got, ok := savingR15(source); got != want || ok != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", source, got, ok, want)
		}
	}
}

func TestSplitSymbol(t *testing.T) {
	for symbol, want := range map[string][2]string{
		"a.b/yaml%2ev3~2.init.0": {"a.b/yaml.v3~2", "init.0"}, "app.(*T).M": {"app", "(*T).M"}, "a.b/c.F[x/y.T].func1": {"a.b/c", "F[x/y.T].func1"},
	} {
		if name, function := splitSymbol(symbol); [2]string{name, function} != want {
			t.Errorf("%s: got %s and %s, want %s", symbol, name, function, want)
		}
	}
}
