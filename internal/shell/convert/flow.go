package convert

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// A flow is what the code so far can have done, going by what each piece mentions.
type flow struct {
	variables []*symbol // that the session has
	functions []*symbol
	inits     []*symbol // that have yet to run
	defined   map[string]bool

	// lasting has the references in code that may run at any later time, and usedTypes
	// the types whose methods may. They are followed again once a function has changed.
	lasting   []*reference
	isLasting map[*reference]bool
	usedTypes []*symbol
	changed   bool

	funcValues  []*funcValue
	boxedFuncs  []types.Type // that return a tensor
	namesLayers *token.Position

	promotedNames, assertedNames   map[string]bool
	aboveTensor                    map[string]bool // by import path
	flags                          map[string]token.Position
	goroutine                      *token.Position // the first that is started
	hasRun, reflects, joins        bool
	touchesTensors, readsArguments bool
	trains, findsDevices           bool
	unawaited                      bool // a cell has run since the last that trains
}

func newFlow() flow {
	return flow{
		defined: map[string]bool{}, isLasting: map[*reference]bool{}, aboveTensor: map[string]bool{},
		promotedNames: map[string]bool{}, assertedNames: map[string]bool{}, flags: map[string]token.Position{},
	}
}

// A pass follows the code that one statement can reach.
type pass struct {
	*converter
	seen map[visit]bool
	// watches is set if it looks at the tensors' memory, and watchesHeap if at Go's.
	watches, watchesHeap bool
}

type visit struct {
	*piece
	kept, background bool
	direct           bool // it does not merely belong to a type that is used, or last from earlier
}

// run follows a statement, as the session would run it now.
func (c *converter) run(statement *piece) {
	c.catchUp()
	p := &pass{converter: c, seen: map[visit]bool{}}
	if c.noteRan(); c.cell.mayFail {
		c.watch(false) // it may fail for want of memory
	}
	for _, r := range statement.references {
		switch r.kind {
		case variableKind:
			c.useInMain(r, statement)
		case functionKind:
			r.writtenFor = r.current
		}
	}
	c.inMain = append(c.inMain, statement.references...)
	p.follow(visit{piece: statement, direct: true})
	if p.watches || p.watchesHeap {
		c.watch(p.watchesHeap)
	}
}

// noteRan is for each statement, and each magic that does something.
func (c *converter) noteRan() {
	if c.hasRun, c.cell.ran = true, true; c.cell.mayFail && c.cell.doubt == nil {
		c.cell.doubt = &doubt{c.at, c.cell}
	}
}

// catchUp follows the lasting code into the functions as they are now.
func (c *converter) catchUp() {
	if !c.changed {
		return
	}
	c.changed = false
	p := &pass{converter: c, seen: map[visit]bool{}}
	for _, r := range c.lasting {
		p.resolve(r, r.background, false)
	}
	for _, t := range c.usedTypes {
		p.followMethods(t, false)
	}
}

func (p *pass) follow(v visit) {
	if v.piece == nil || p.seen[v] {
		return
	}
	p.seen[v] = true
	for _, r := range v.references {
		if kept := r.lasts || v.kept; r.kind == variableKind {
			r.captured = r.captured || kept || r.escapes
		} else if kept && r.function != nil && !p.isLasting[r] {
			p.lasting, p.isLasting[r] = append(p.lasting, r), true
		}
		p.resolve(r, v.background || r.background, v.direct)
	}
	if !v.followed {
		v.followed, p.funcValues = true, append(p.funcValues, v.funcs...)
		for _, box := range v.boxes {
			p.boxedFuncs = append(p.boxedFuncs, lists.Filter(within(box.Type), returnsTensor)...)
		}
	}
	for _, box := range v.boxes {
		for _, t := range p.typesWithin(box.Type) {
			if t.boxed == nil {
				t.boxed = &box.at
			}
			p.checkLostMethods(t, box.at)
			p.followMethods(t, v.direct)
		}
	}
	for _, shown := range v.showsNames {
		symbols := p.typesWithin(shown.Type)
		if slices.ContainsFunc(within(shown.Type), func(t types.Type) bool {
			return isA[*types.Interface](t) || strings.HasPrefix(pathOf(t), tensorPath+"/")
		}) {
			symbols = append(symbols, lists.Filter(p.usedTypes, func(t *symbol) bool { return t.boxed != nil })...)
		}
		for _, t := range symbols {
			t.nameShown = &shown.at
		}
	}
	for _, name := range v.promoted {
		p.promotedNames[name] = true
	}
	for _, name := range v.asserted {
		p.assertedNames[name] = true
	}
	if v.starts && p.goroutine == nil {
		p.goroutine = new(p.at)
	}
	for _, use := range v.calls {
		if v.direct {
			p.noteLibrary(use)
		}
	}
}

func (p *pass) resolve(r *reference, background, direct bool) {
	p.checkDoubt(r.symbol, r.at)
	if r.kind == typeKind {
		if !slices.Contains(p.usedTypes, r.symbol) {
			p.usedTypes = append(p.usedTypes, r.symbol)
		}
		p.followMethods(r.symbol, false)
	}
	if r.function == nil {
		if r.declaration != nil {
			p.follow(visit{piece: r.declaration.piece})
		}
		return
	}
	version := r.current
	p.checkDoubt(version, r.at)
	if !slices.Contains(r.versions, version) {
		r.versions = append(r.versions, version)
	}
	if !slices.Contains(r.reached, version) {
		r.reached = append(r.reached, version)
	}
	if !r.switches && (len(r.versions) > 1 || r.kind == methodKind && len(r.reached) > 1) {
		r.switches, r.selector = true, p.newSymbol(localKind, unexported(r.wanted)+"Version", r.at)
	}
	p.follow(visit{version.declaration.piece, r.escapes || background, background, direct})
}

func (p *pass) followMethods(t *symbol, direct bool) {
	for _, m := range p.functions {
		if m.of == t && t.methods[m.wanted] == m && m.current != nil && m.lostAt == nil {
			p.resolve(&reference{symbol: m, at: p.at}, false, direct)
		}
	}
}

// checkLostMethods refuses to put a value in an interface where a method that its type has lost would be found.
func (p *pass) checkLostMethods(t *symbol, at token.Position) {
	for _, m := range p.functions {
		if m.of == t && t.methods[m.wanted] == m && m.lostAt != nil && p.isSought(m.wanted) {
			p.refuse(at, "%s lost its method %s at %s, but in a program a type has the same methods throughout; give the later type a name of its own",
				t.wanted, m.wanted, place(*m.lostAt))
		}
	}
}

// checkDoubt refuses a use of a name whose meaning depends on how far a cell got.
func (p *pass) checkDoubt(s *symbol, at token.Position) {
	if s.doubt != nil && s.doubt.cell != p.cell {
		p.refuse(at, "what %s is here depends on whether its cell goes on after %s, which only a run can tell; define it under a new name, or in a cell of its own",
			s.wanted, place(s.doubt.at))
	}
}

// importsTensor reports whether one of gox's tensor packages is beneath an imported one.
func (c *converter) importsTensor(path string) bool {
	found, known := c.aboveTensor[path]
	if !known {
		pkg, err := c.engine.Import(path)
		found = err == nil && slices.ContainsFunc(pkg.Imports(), func(p *types.Package) bool {
			return modules.Within(p.Path(), tensorPath) || !isStandard(p) && c.importsTensor(p.Path())
		})
		c.aboveTensor[path] = found
	}
	return found
}

func (p *pass) noteLibrary(use libraryUse) {
	path, isGox := strings.CutPrefix(use.path, ownsource.Module+"/")
	p.touchesTensors = p.touchesTensors || isGox
	switch path + "." + use.name {
	case "storage.Stats":
		p.watches, p.cell.readsStats = true, true
	case "storage.Collect":
		p.watches = true
	case "storage.GPU":
		p.program.UsesGPU = true
	case "storage.Devices":
		p.findsDevices = true
	case "tensor.Grad", "tensor.VJP", "tensor.Jacobian", "tensor.Hessian", "tensor.HVP",
		"tensor/optim.Grad", "tensor/optim.Step", "tensor/symbol.WithGrad", "tensor/symbol.Backward":
		p.trains, p.cell.trains = true, true
	case "runtime.GC", "runtime.ReadMemStats", "runtime/debug.FreeOSMemory":
		p.watchesHeap = true
	case "display.Update":
		p.cell.updates = true
	case "display.NewProgress", "display.NewCurve":
		p.cell.started++
	case "display.Add", "display.SetStatus":
		p.cell.advances = true
	case "display.Done":
		p.cell.finished++
	case "tensor/nn.NamedParams", "tensor/nn.Summary", "tensor/symbol.Weights":
		p.namesLayers = &use.at
	case "tensor/cluster.Join":
		p.joins = true
	case "sync.Go":
		if p.goroutine == nil {
			p.goroutine = new(p.at)
		}
	case "image.Decode", "image.DecodeConfig": // gox has them all linked
		p.blankImports["image/gif"], p.blankImports["image/jpeg"], p.blankImports["image/png"] = true, true, true
	}
	if !isGox && !slices.Contains(p.engine.Packages(), path) && p.importsTensor(path) { // what it does with them cannot be seen
		p.trains, p.cell.trains, p.findsDevices = true, true, true
	}
	p.readsArguments = p.readsArguments || path == "flag" || path == "os" && use.name == "Args"
	p.reflects = p.reflects || path == "reflect" || strings.HasSuffix(path, "/template")
	if first, again := p.flags[use.flag]; again && first != use.at {
		p.refuse(use.at, "the flag %q is defined at %s too, and a program can define it only once", use.flag, place(first))
	} else if use.flag != "" {
		p.flags[use.flag] = use.at
	}
}
