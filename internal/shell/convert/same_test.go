package convert

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// A sample is a script, which as a program must print what it does when gox runs it.
type sample struct{ name, text, want string }

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// sections cuts a file at its lines "# title".
func sections(t *testing.T, path string) (all []sample) {
	for _, section := range strings.Split("\n"+read(t, path), "\n# ")[1:] {
		title, text, _ := strings.Cut(section, "\n")
		all = append(all, sample{name: strings.TrimSuffix(filepath.Base(path), ".txt") + "/" + title, text: text})
	}
	return all
}

// snippets have a cell for each statement, and the compiler's output for the whole.
func snippets(t *testing.T) (all []sample) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "cases", "go"), "*.gox"))
	for _, path := range paths {
		text, cells, from := read(t, path), "", 0
		for _, code := range lex.Scan(text).Statements() {
			if end := code[len(code)-1]; end.Text == "\n" {
				cells, from = cells+text[from:end.End()]+"// %%\n", end.End()
			}
		}
		want := read(t, strings.TrimSuffix(path, ".gox")+".out")
		all = append(all, sample{"whole/" + filepath.Base(path), text, want}, sample{"cells/" + filepath.Base(path), cells + text[from:], want})
	}
	return all
}

var (
	failure = regexp.MustCompile(`(?m)^(\w+Error|Panic|note): `)
	// reports tell of the session, and are comments in a program.
	reports = regexp.MustCompile(`(?m)^(%(%memit|whos?|help|history|save|env|threads)\b *$|%(help|history|save) .*|%mem( [^lp].*)?$|\S+\?$)`)
	figures = regexp.MustCompile(`Wall time: .*|.* per loop .*`)
)

// transcripts returns the session's, as scripts.
func transcripts(t *testing.T, names ...string) (all []sample) {
	for _, name := range names {
		for _, s := range sections(t, filepath.Join(testenv.Root, "internal/shell/session/testdata", name+".txt")) {
			cells := ""
			for _, exchange := range strings.Split("\n"+s.text, "\n>>> ")[1:] {
				lines := strings.Split(exchange, "\n")
				code := lines[0]
				for lines = lines[1:]; len(lines) > 0 && strings.HasPrefix(lines[0]+" ", "... "); lines = lines[1:] {
					code += "\n" + strings.TrimPrefix(lines[0][3:], " ")
				}
				cells += "// %%" + when(failure.MatchString(strings.Join(lines, "\n")), ` {"tags":["raises-exception"]}`) + "\n"
				cells += strings.ReplaceAll(reports.ReplaceAllString(code, "//"), "\n// %%", "\n\\// %%") + "\n"
			}
			if !strings.HasSuffix(s.name, "]") { // those are about one interpreter
				all = append(all, sample{name: s.name, text: cells})
			}
		}
	}
	return all
}

// refused has the transcripts that no program can stand for, and a part of the reason that is given.
var refused = map[string]string{
	"language/a logger names the cell's line":                                 "cannot read job.gox",
	"magics/files, history and scripts":                                       "cannot read missing.gox",
	"magics/%save writes a notebook by its name":                              "cannot read kept.ipynb",
	"notebooks/GoNB's arguments":                                              `the flag "who" is defined`,
	"variables/a failed cell keeps what it finished and nothing else":         "only a run can tell",
	"redefinition/old values gain a new method":                               "the same methods throughout",
	"redefinition/a whole program gives its types just their own methods":     "the same methods throughout",
	"redefinition/values in interfaces follow a generic type's methods":       "the same methods throughout",
	"redefinition/a new method leaves equality and lookups as they were":      "the same methods throughout",
	"redefinition/a value keeps its type if the new one breaks a constraint":  "the same methods throughout",
	"engines/a type declared in a generic function is the same in every cell": "must be called N1",
	"models/the layers that a func uses are part of the model":                "named by number",
	"models/also through declared functions and methods":                      "would be left out of a model",
}

// differing has those that show what docs/programs.md says is different in a program.
var differing = map[string]string{
	"notebooks/a renderer's failure ends only the cell": "a stack overflow ends a program",
}

func TestProgramsPrintWhatScriptsDo(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	samples := append(sections(t, "testdata/same.txt"), snippets(t)...)
	samples = append(samples, transcripts(t, "language", "variables", "redefinition", "operators", "notebooks", "magics", "models", "engines")...)
	t.Chdir(t.TempDir())
	e, programs := newEngine(t), make([]*Program, len(samples))
	for i, s := range samples {
		p, err := toGo(e, s.text)
		if want := refused[s.name]; (err != nil) != (want != "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", s.name, err, want)
		} else if differing[s.name] == "" {
			programs[i] = p
		}
	}
	run := buildAll(t, programs)
	for i, s := range samples {
		if programs[i] == nil {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			got, want := run(t, i), outcome{stdout: s.want}
			if s.want == "" {
				want = runScript(t, s.text)
			}
			if figures.ReplaceAllString(got.stdout, "") != figures.ReplaceAllString(want.stdout, "") || got.failed != want.failed ||
				got.stderr != "" && want.stderr == "" || got.stderr == "" && want.stderr != "" && strings.Contains(s.text, "raises-exception") {
				t.Errorf("the program gave %.1000v\nthe script gave %.1000v\n%s", got, want, programs[i].Source)
			}
		})
	}
}
