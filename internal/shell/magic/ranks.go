package magic

import (
	"fmt"
	"go/ast"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/shell/launch"
)

var ranksMagics = []*Magic{{
	Name: "%%ranks", Arguments: "N [MPIEXEC-FLAG...]",
	Summary: "Runs the rest of the cell on N ranks, through `mpiexec`, and shows their output and memory.",
	Details: "Each rank is a new process, in which `cluster.Join` gives the world. It gets the session's imports, functions, types and constants, " +
		"and copies of the variables that are numbers, strings or slices of those. Tensors and models go to and fro in files, and what the cell defines is not kept.",
	Run: onRanks,
}}

func onRanks(c *Call) error {
	const most = 1 << 16
	words, err := c.Words()
	if err != nil {
		return err
	} else if len(words) == 0 {
		return c.usageError("it needs the number of ranks")
	}
	n, err := strconv.Atoi(words[0])
	if err != nil || n < 1 || n > most {
		return c.usageError("%q is not a count from 1 to %d", words[0], most)
	} else if strings.TrimSpace(c.Body.Text) == "" {
		return c.usageError("there is no code to run")
	}
	declarations, err := declarationsFor(c.Scope(), c.Body)
	if err != nil {
		return err
	}
	gox, err := c.Command()
	if err != nil {
		return err
	}
	order := launch.Order{Declarations: declarations, Name: c.Body.Name, Code: strings.Repeat("\n", c.Body.Line-1) + c.Body.Text, Dir: c.Body.Dir}
	return order.Run(gox, n, words[1:])
}

// A parcel is the part of a session that some code may need.
type parcel struct {
	scope          *cell.Scope
	variables      []cell.Variable
	packages       []string
	remade         map[string]bool     // the names that the code has given values of its own so far
	funcs          map[string][]string // what each of the code's own functions uses
	seen           map[string]bool
	imports, texts []string
}

// declarationsFor returns that as one cell. It follows the code in order, since a variable that is
// made again needs its old value if a function that ran before then has read it.
func declarationsFor(scope *cell.Scope, code cell.Source) (string, error) {
	p := parcel{scope: scope, variables: scope.Variables(), packages: scope.PackageNames(),
		remade: map[string]bool{}, funcs: map[string][]string{}, seen: map[string]bool{}}
	var steps, funcs []cell.Statement
	for _, s := range cell.Statements(code) {
		if f, ok := s.Syntax.(*ast.FuncDecl); ok && s.Declaration && f.Recv == nil && f.Name.Name != "init" {
			p.funcs[f.Name.Name], funcs = slices.Concat(s.Reads, s.Assigns), append(funcs, s)
		} else {
			steps = append(steps, s)
		}
	}
	for _, s := range append(steps, funcs...) {
		if err := p.add(s.Reads); err != nil {
			return "", err
		}
		for _, name := range s.Replaces {
			p.remade[name] = true
		}
		if err := p.add(s.Assigns); err != nil {
			return "", err
		}
	}
	return strings.Join(append(p.imports, p.texts...), "\n"), nil
}

func (p *parcel) add(names []string) error {
	for _, name := range names {
		if p.seen[name] {
			continue
		}
		p.seen[name] = true
		uses := p.scope.Declared(name)
		if v, ok := lists.Find(p.variables, func(v cell.Variable) bool { return v.Name == name }); ok {
			text := "var " + name + " " + v.Type
			uses = cell.Statements(cell.Source{Text: text})
			switch value, ok := literal(v.Value); {
			case p.remade[name] || v.Value.IsValid() && v.Value.IsZero(): // only its type is needed
			case !ok:
				return fmt.Errorf("the ranks cannot be given %s, a %s; make it in this cell before any use, or save it to a file and load it there", name, v.Type)
			case value[0] == '{':
				text += " = " + v.Type + value
			default:
				text += " = " + value
			}
			p.texts = append(p.texts, text)
		} else if uses != nil {
			for _, part := range append(methodsIn(name, uses), name) {
				if text := p.scope.Source(part); !slices.Contains(p.texts, text) {
					p.texts = append(p.texts, text)
				}
			}
		} else if slices.Contains(p.packages, name) && p.scope.Import(name) != nil {
			p.imports = append(p.imports, fmt.Sprintf("import %s %q", name, modules.PathOf(p.scope.Import(name).Path())))
		}
		needs := lists.FlatMap(uses, func(s cell.Statement) []string { return slices.Concat(s.Reads, s.Assigns) })
		if err := p.add(append(needs, p.funcs[name]...)); err != nil {
			return err
		}
	}
	return nil
}

func methodsIn(receiver string, declared []cell.Statement) (names []string) {
	for _, s := range declared {
		if f, ok := s.Syntax.(*ast.FuncDecl); ok && f.Recv != nil {
			names = append(names, receiver+"."+f.Name.Name)
		}
	}
	return names
}

// literal returns the text of a number, a string, or a slice or array of those, without its type.
func literal(v reflect.Value) (text string, ok bool) {
	switch {
	case !v.IsValid():
		return "", false
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	case v.Kind() == reflect.String:
		return strconv.Quote(v.String()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat() && (math.IsInf(v.Float(), 0) || math.IsNaN(v.Float())):
		return fmt.Sprintf("%v(math.Float64frombits(%#x))", v.Kind(), math.Float64bits(v.Float())), true
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'g', -1, 64), true
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		var elements strings.Builder
		for i := range v.Len() {
			if text, ok = literal(v.Index(i)); !ok || elements.Len() > cell.MaxSize/4 {
				return "", false
			}
			elements.WriteString(text + ", ")
		}
		return "{" + elements.String() + "}", true
	}
	return "", false
}
