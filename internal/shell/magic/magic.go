// Package magic has the commands of a cell that are not Go, one record each.
//
// Invariants:
//   - Help, completion and docs/magics.md all come from the records.
//   - A magic given bad arguments changes nothing.
package magic

//go:generate go run ./generate ../../../docs/magics.md

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/suggest"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/assist"
	"github.com/gox-notebook/gox/internal/shell/foresight"
	"github.com/gox-notebook/gox/internal/shell/memory"
)

// A Magic is one command.
type Magic struct {
	Name      string // with its %, %%, ! or $
	Arguments string // as in a usage line; with none, it takes none
	Summary   string
	Details   string
	Effect    Effect
	// Next says what may follow the earlier words of its arguments, for completion.
	Next func(s Session, earlier []string) assist.Argument
	Run  func(*Call) error
}

// An Effect is what a magic can do to the meaning of the code after it.
type Effect int

const (
	// None: the cell is checked as a whole before anything runs.
	None Effect = iota
	// OnImports: it can change which packages can be found.
	OnImports
	// OnNames: it can define or remove names, so what follows is checked after it runs.
	OnNames
)

// A Session is what magics act on.
type Session interface {
	Scope() *cell.Scope
	// Prepare checks source as a cell and returns what runs it.
	Prepare(source cell.Source) (run func() error, err error)
	// RunFile runs a script or notebook, with args after its path in os.Args.
	RunFile(path string, args []string) error
	// Inputs returns the cells before the running one; the first has count 1.
	Inputs() []string
	// Failed reports whether the cell with that count ended in an error.
	Failed(count int) bool
	Page(text string)
	Describe(name string, detail int) (text string, found bool)
	// SetArguments puts args after the name in os.Args until the cell ends, and
	// flags back to their defaults.
	SetArguments(args []string)
	// ParseFlags is SetArguments and then flag.Parse. With no args it uses those
	// that the cell has set.
	ParseFlags(args []string) error
	// Command returns a gox command, with the flags that give it the session's engine.
	Command() ([]string, error)
	SetMemoryLine(on bool)
	Meter() *memory.Meter
	Memory() *memory.Inspector
	// Idle is how long the session may wait for a cell before it empties the
	// caches; 0 means for ever.
	Idle() time.Duration
	SetIdle(time.Duration)
	Goroutines() []Goroutine
	// Stop interrupts goroutines and returns those that have not ended.
	Stop(ids []int) []Goroutine
	foresight.Host
}

// A Goroutine is one that a cell started and that still runs.
type Goroutine struct {
	ID          int
	Started, At callctx.Site
	Age         time.Duration
}

// A Call is one use of a magic.
type Call struct {
	Session
	Magic *Magic
	Args  string
	// ArgsCode and Body are the arguments and a cell magic's body, as code.
	ArgsCode, Body cell.Source
}

// all is set apart from its declaration, since the help magics refer to it.
var all []*Magic

func init() {
	all = slices.Concat(memoryMagics, fitMagics, variableMagics, timingMagics, sessionMagics, ranksMagics, systemMagics, moduleMagics, compatibilityMagics, helpMagics)
}

// All lists the magics in the order of the help.
func All() []*Magic { return all }

func names() []string { return lists.Map(all, func(m *Magic) string { return m.Name }) }

// Lookup finds a magic by name.
func Lookup(name string) (*Magic, error) {
	if i := slices.Index(names(), name); i >= 0 {
		return all[i], nil
	}
	for spellings, nearest := range unsupportedMagics {
		if slices.Contains(strings.Fields(spellings), name) {
			return nil, fmt.Errorf("%s is GoNB's, and gox lacks it: %s", name, nearest)
		}
	}
	if nearest := suggest.Nearest(name, names()); nearest != "" && strings.Trim(name, "%") != "" {
		return nil, fmt.Errorf("unknown magic %s; did you mean %s?", name, nearest)
	}
	return nil, fmt.Errorf("unknown magic %s; %%help lists them", name)
}

// Usage is the magic's name and arguments.
func (m *Magic) Usage() string {
	switch m.Name {
	case "!", "$":
		return m.Name + m.Arguments
	case "?":
		return m.Arguments + m.Name
	}
	return strings.TrimSpace(m.Name + " " + m.Arguments)
}

// Cuts reports whether the code after one use of it in a cell can be checked only once it has run.
func (m *Magic) Cuts(scanned *lex.Cell, use lex.Magic) bool {
	return m.Effect == OnNames || m.Effect == OnImports && scanned.ImportsAfter(use.End)
}

// NewCall returns one use of it in source.
func (m *Magic) NewCall(s Session, source cell.Source, use lex.Magic) *Call {
	return &Call{
		Session: s, Magic: m, Args: source.Text[use.ArgsStart:use.ArgsEnd],
		ArgsCode: source.Slice(use.ArgsStart, use.ArgsEnd), Body: source.Slice(use.BodyStart, use.End),
	}
}

// Help is the magic's full description.
func (m *Magic) Help() string {
	return strings.TrimSpace(m.Usage() + "\n\n" + m.Summary + "\n" + m.Details)
}

// Do runs the call.
func (c *Call) Do() error {
	if c.Magic.Arguments == "" && c.Args != "" {
		return errors.New("it takes no arguments")
	}
	return c.Magic.Run(c)
}

func (c *Call) usageError(format string, args ...any) error {
	return fmt.Errorf("%s; usage: %s", fmt.Sprintf(format, args...), c.Magic.Usage())
}

// Words splits the arguments at spaces that are not in quotes.
func (c *Call) Words() ([]string, error) {
	words, _, quote := lex.Words(c.Args+" ", " \t")
	if quote != 0 {
		return nil, fmt.Errorf("the %c is never closed", quote)
	}
	return words[:len(words)-1], nil
}

// file reads the arguments as a path, the words after it, and a flag with one of
// these spellings anywhere among them. need says what a call with no path lacks.
func (c *Call) file(need string, flag ...string) (path string, rest []string, flagged bool, err error) {
	words, err := c.Words()
	if err != nil {
		return "", nil, false, err
	} else if words, flagged = takeFlag(words, flag...); len(words) == 0 {
		return "", nil, false, c.usageError("it needs %s", need)
	}
	path, err = expandPath(words[0])
	return path, words[1:], flagged, err
}

// takeFlag removes a flag from words, and reports whether it was there.
func takeFlag(words []string, spellings ...string) ([]string, bool) {
	rest := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(spellings, word) })
	return rest, len(rest) < len(words)
}
