package convert

import (
	_ "embed"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/magic"
	"github.com/gox-notebook/gox/internal/shell/script"
)

//go:embed helpers.go
var helpersText string

type helpers struct {
	imports   map[string]string // paths, by name
	functions map[string]string // texts
}

var helperFile = sync.OnceValue(func() helpers {
	h := helpers{map[string]string{}, map[string]string{}}
	file := errs.Must(parser.ParseFile(token.NewFileSet(), "", helpersText, parser.ParseComments))
	for _, spec := range file.Imports {
		importPath := strings.Trim(spec.Path.Value, `"`)
		h.imports[path.Base(importPath)] = importPath
	}
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok {
			start := f.Pos()
			if f.Doc != nil {
				start = f.Doc.Pos()
			}
			h.functions[f.Name.Name] = helpersText[start-file.FileStart : f.End()-file.FileStart]
		}
	}
	return h
})

// surroundings are what magics have done to the session.
type surroundings struct {
	device  string            // the default one
	moved   bool              // by %cd
	written map[string]string // the files of %%writefile
	nesting int
}

// A use is one of a magic.
type use struct {
	*converter
	*magic.Call
	line string // as written
}

// translations has what a program does for each magic. One that only tells about the session is left as a comment.
var translations map[string]func(use) error

func init() {
	translations = map[string]func(use) error{
		"%mem": use.mem, "%%leak": use.leak, "%device": use.setDevice, "%del": use.del, "%reset": use.reset,
		"%gc":          func(u use) error { return u.watching(true, "storage.Collect()\ndebug.FreeOSMemory()") },
		"%empty_cache": func(u use) error { return u.watching(false, "emptyCaches()") },
		"%waitall":     func(u use) error { return u.do("tensor.WaitAll()") },
		"%time":        func(u use) error { return u.time(u.ArgsCode) },
		"%%time":       func(u use) error { return u.time(u.Body) },
		"%timeit":      use.timeit, "%%timeit": use.timeit,
		"%%memit": use.body, "%%profile": use.body,
		"%get": use.get, "%run": use.runFile, "%goroutines": use.goroutines,
		"%%ranks": func(u use) error {
			return u.cannot("a program's ranks are all started at once; move the cell to a script of its own, build that, and run it with mpiexec")
		},
		"!": use.shell, "$": use.execute, "%cd": use.changeDirectory, "%env": use.environment, "%%writefile": use.writeFile,
		"%%": use.asMain, "%main": use.asMain, "%args": use.arguments,
	}
	for _, name := range strings.Fields("%who %whos %history %save %help ? %threads %go111module %rebuild %%fit") {
		translations[name] = use.comment
	}
}

func (c *converter) convertMagic(source cell.Source, m lex.Magic) error {
	c.at = source.Position(m.Start)
	record := errs.Must(magic.Lookup(m.Name)) // convertCode has found it
	u := use{c, record.NewCall(nil, source, m), strings.TrimRight(source.Text[m.Start:m.BodyStart], "\n")}
	at := c.at
	var err error
	switch translate := translations[m.Name]; {
	case translate == nil:
		err = u.cannot("it has no form in Go")
	case record.Arguments == "" && u.Args != "":
		err = errors.New("it takes no arguments")
	default:
		err = translate(u)
	}
	if _, inCode := errors.AsType[*cell.Error](err); err == nil || inCode || isRefusal(err) || errors.Is(err, errPlaced) {
		return err
	}
	return fmt.Errorf("%s: %s: %w%w", place(at), m.Name, err, errPlaced)
}

// errPlaced marks an error that says where it is.
var errPlaced = errors.New("")

func (u use) cannot(why string) error {
	return &Error{u.at, u.Magic.Name + " cannot be converted: " + why}
}

func (u use) comment() error {
	u.add(asComment(strings.TrimSpace(u.line + "\n" + u.Body.Text)))
	return nil
}

func (u use) do(format string, args ...any) error {
	u.catchUp()
	u.add(u.code(format, args...))
	u.noteRan()
	return nil
}

// watching is do for what looks at the tensors' memory, or at the Go heap too.
func (u use) watching(heap bool, code string) error {
	u.watch(heap)
	return u.do("%s", u.marked(code))
}

func (u use) body() error {
	u.add(asComment(u.line))
	return u.convertCode(u.Body)
}

// repeat makes code the func literal that ends a call.
func (u use) repeat(call string, code cell.Source) error {
	if !lex.HasGo(code.Text) {
		return errors.New("there is no code to repeat")
	}
	u.enter(call+", func() {", "})")
	defer u.leave()
	return u.convertPart(code, cell.Options{Repeat: true}, false)
}

var devicePattern = regexp.MustCompile(`^(cpu|gpu)(?::(\d+))?$`)

// deviceNamed returns the Go for a device, which this machine need not have.
func (u use) deviceNamed(name string) (string, error) {
	match := devicePattern.FindStringSubmatch(name)
	if match == nil {
		return "", fmt.Errorf("%q is not a device; want a name such as cpu:0 or gpu:0", name)
	}
	index, _ := strconv.Atoi(match[2])
	u.program.UsesGPU = u.program.UsesGPU || match[1] == "gpu"
	return u.code("storage.%s(%d)", strings.ToUpper(match[1]), index), nil
}

func (u use) setDevice() error {
	if u.Args == "" {
		return u.do("fmt.Println(%q)", u.device)
	}
	device, err := u.deviceNamed(u.Args)
	if err != nil {
		return err
	} else if u.cell.mayFail {
		return u.cannot("the cell may fail, so only a run can tell which device the later ones use")
	}
	if u.device = u.Args; !strings.Contains(u.Args, ":") {
		u.device += ":0"
	}
	return u.do("storage.SetDefault(%s)", device)
}

func (u use) mem() error {
	words := strings.Fields(u.Args)
	switch {
	case len(words) == 0:
		return u.watching(false, "printMemory()")
	case slices.Contains([]string{"idle", "auto", "snapshot", "timeline"}, words[0]):
		return u.comment()
	case words[0] != "limit" && words[0] != "pool":
		u.add(asComment(u.line))
		return u.watching(false, "printMemory()")
	}
	name, values := u.device, words[1:]
	if len(values) > 0 && (values[0] == "cpu" || values[0] == "gpu" || strings.Contains(values[0], ":")) {
		name, values = values[0], values[1:]
	}
	device, err := u.deviceNamed(name)
	value := strings.Join(values, " ")
	switch {
	case err != nil:
		return err
	case value == "":
		return u.comment()
	case words[0] == "pool":
		constant, ok := map[string]string{"bestfit": "BestFit", "naive": "Naive", "round": "Round", "unpooled": "Unpooled"}[strings.ToLower(value)]
		if !ok {
			return fmt.Errorf("%q is not a type of pool; want bestfit, naive, round or unpooled", value)
		}
		return u.do("must(%s.SetPoolType(storage.%s))", device, constant)
	}
	limit, err := pool.ParseLimit(value)
	if err != nil {
		return err
	}
	for _, shift := range []int{30, 20, 10} {
		if limit > 0 && limit%(1<<shift) == 0 {
			return u.do("%s.SetLimit(%d << %d)", device, limit>>shift, shift)
		}
	}
	return u.do("%s.SetLimit(%d)", device, limit)
}

func (u use) leak() error {
	runs, err := u.LeakRuns()
	if err != nil {
		return err
	}
	err = u.repeat(u.code("printGrowth(%d", runs), u.Body)
	u.watch(true)
	return err
}

func (u use) del() error {
	names := strings.Fields(strings.ReplaceAll(u.Args, ",", " "))
	if len(names) == 0 {
		return errors.New("it needs a name")
	}
	return u.forget(func() error {
		for _, name := range names {
			delete(u.defined, name)
		}
		return u.scope.Delete(names...)
	})
}

func (u use) reset() error {
	if u.Args != "" && u.Args != "-f" {
		return fmt.Errorf("cannot understand %q", u.Args)
	} else if u.goroutine != nil {
		return u.cannot("a program cannot stop the goroutine that " + place(*u.goroutine) + " starts")
	}
	return u.forget(func() error {
		clear(u.defined)
		u.scope.Reset()
		return nil
	})
}

// forget removes names, and sweeps up the tensors that they held.
func (u use) forget(remove func() error) error {
	before := slices.Clone(u.variables)
	if err := remove(); err != nil {
		return err
	}
	u.add(asComment(u.line))
	u.noteReleases()
	if u.touchesTensors && slices.ContainsFunc(before, func(v *symbol) bool { return v.released && mayHoldTensors(v.typ) }) {
		return u.do("storage.Collect()")
	}
	return nil
}

func (u use) time(code cell.Source) error {
	if strings.TrimSpace(code.Text) == "" {
		return errors.New("there is no code to time")
	}
	start, wait := u.newLocal("start").use(), func() string { return when(u.program.UsesGPU, u.code("tensor.WaitAll()")) }
	u.addLater(wait)
	u.add(u.code("%s := time.Now()", start))
	u.hasRun = true
	if err := u.convertCode(code); err != nil {
		return err
	}
	u.addLater(wait)
	return u.do(`fmt.Println("Wall time:", time.Since(%s))`, start)
}

func (u use) timeit() error {
	runs, loops, code, err := u.TimeitOptions()
	if err != nil {
		return err
	}
	return u.repeat(u.code("timeRuns(%d, %d", runs, loops), code)
}

func (u use) goroutines() error {
	if u.Args != "" && u.goroutine != nil {
		return u.cannot("a program cannot stop a goroutine; have it return, as when a context ends")
	}
	return u.comment()
}

// get fetches now, since the imports after it are checked now.
func (u use) get() error {
	if err := u.Do(); err != nil {
		return u.cannot(err.Error())
	}
	return u.comment()
}

var fetchesModules = regexp.MustCompile(`^go +(get|mod)\b[^;&|]*$`)

func (u use) shell() error {
	if u.Args == "" || u.Args[0] == '*' {
		return errors.New("it needs a command")
	} else if fetchesModules.MatchString(u.Args) { // the program has been built by then
		return u.comment()
	}
	return u.do("shell(%s)", quoted(u.Args))
}

func (u use) execute() error {
	if u.Args == "" {
		return nil
	}
	return u.do("execute(%s)", quotedList(strings.Fields(u.Args)))
}

func (u use) pathOf(text string) string {
	if strings.HasPrefix(text, "~") || strings.Contains(text, "$") {
		return u.code("expandPath(%s)", quoted(text))
	}
	return quoted(text)
}

func (u use) changeDirectory() error {
	u.moved = true
	clear(u.written)
	switch dir := strings.Trim(u.Args, `"'`); dir {
	case "":
		return u.do("changeDirectory(%s)", u.pathOf("~"))
	case "-":
		return u.do(`changeDirectory(os.Getenv("OLDPWD"))`)
	default:
		return u.do("changeDirectory(%s)", u.pathOf(dir))
	}
}

func (u use) environment() error {
	switch name, value, sets := u.Setting(); {
	case u.Args == "":
		return u.comment()
	case sets:
		return u.do("must(os.Setenv(%s, %s))", quoted(name), quoted(value))
	default:
		return u.do("printVariable(%s)", quoted(name))
	}
}

func (u use) writeFile() error {
	words, err := u.Words()
	paths := lists.Filter(words, func(word string) bool { return word != "-a" && word != "--append" })
	if err != nil {
		return err
	} else if len(paths) != 1 {
		return errors.New("it needs one file")
	}
	content, mode, name := u.Body.Text, "O_TRUNC", filepath.ToSlash(filepath.Clean(paths[0]))
	if content != "" && !strings.HasSuffix(content, "\n") {
		content += "\n"
	}
	if len(words) > 1 {
		mode = "O_APPEND"
	} else {
		delete(u.written, name)
	}
	u.written[name] += content
	return u.do("writeFile(%s, os.%s, %s)", u.pathOf(paths[0]), mode, quoted(content))
}

// runFile puts the file's cells in the program, as they are now.
func (u use) runFile() error {
	const most = 50
	words, err := u.Words()
	switch {
	case err != nil:
		return err
	case len(words) == 0:
		return errors.New("it needs a file")
	case u.nesting == most:
		return fmt.Errorf("magics are nested more than %d deep", most)
	case u.moved && !filepath.IsAbs(words[0]) || u.pathOf(words[0]) != quoted(words[0]):
		return u.cannot("only a run can tell which file that is; name it in full")
	}
	nb, err := script.Load(words[0])
	if content, ok := u.written[filepath.ToSlash(filepath.Clean(words[0]))]; ok {
		nb, err = script.Parse(words[0], []byte(content))
	}
	if err != nil {
		return u.cannot(err.Error())
	}
	u.add(asComment(u.line))
	flags := u.flags
	u.nesting, u.flags, u.hasRun = u.nesting+1, map[string]token.Position{}, true
	b := u.enter(u.code("withCommandLine([]string{%s}, func() {", quotedList(words)), "})")
	b.merged = func() bool { return !u.readsArguments }
	defer func() { u.nesting, u.flags, u.block = u.nesting-1, flags, b.parent }()
	return u.convertFile(words[0], nb, true)
}

func (u use) arguments() error {
	words, err := u.Words()
	if err == nil {
		u.setArguments(words, "")
	}
	return err
}

// setArguments is left out of a program that never looks at them.
func (u use) setArguments(words []string, then string) {
	if u.cell.savedArgs == nil {
		u.cell.savedArgs = u.newLocal("args")
	} else if len(words) == 0 && then != "" {
		u.addLater(func() string { return when(u.readsArguments, u.code("setArguments(os.Args[1:]...)\n%s", then)) })
		return
	}
	u.addLater(func() string { return when(u.readsArguments, u.code("setArguments(%s)\n%s", quotedList(words), then)) })
}

func (u use) asMain() error {
	words, err := u.Words()
	if err != nil {
		return err
	}
	magics, main := cell.AsMain(u.Body)
	for _, m := range lex.Scan(magics.Text).Magics {
		if _, err := magic.Lookup(m.Name); err != nil {
			return err
		} else if err := u.convertMagic(magics, m); err != nil {
			return err
		}
	}
	if !lex.HasGo(u.Body.Text) {
		return nil
	}
	u.setArguments(words, u.code("flag.Parse()"))
	return u.convertCode(main)
}

// quoted returns text as a literal: a raw one, if that reads better.
func quoted(text string) string {
	if strings.ContainsAny(text, "\"\\\n") && strconv.CanBackquote(strings.ReplaceAll(text, "\n", "")) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

func quotedList(words []string) string { return strings.Join(lists.Map(words, quoted), ", ") }
