package cell

import (
	"cmp"
	"maps"
	"slices"
)

// A change is how far a name's new meaning is from its old one. With none, code
// compiled against the old one is right as it is.
type change int

const (
	// methodsOnly: the layout is the same, so values and slots carry over. Only
	// the methods of this type, or of one that it mentions, are different.
	methodsOnly change = iota + 1
	different
)

// A plan says which declarations go into a unit.
//
// Go fixes a type's methods when the type is declared. So a new method means
// declaring its type again, and with it everything whose header mentions that
// type. Code that mentions it only in a body is left to Scope.refresh.
type plan struct {
	scope    *Scope
	own      map[string]*declaration // the cell's
	excluded map[*declaration]error  // earlier ones that do not compile now
	changes  map[string]change
	included []*declaration
	includes map[*declaration]bool
	dropped  []*declaration // earlier methods that their type's new declaration leaves behind
	// wholeProgram makes a type have just the methods that the cell gives it.
	wholeProgram bool
}

func (s *Scope) plan(code *Code, outdated []*declaration, excluded map[*declaration]error, imports *imports) *plan {
	p := &plan{scope: s, own: map[string]*declaration{}, excluded: excluded, changes: map[string]change{}, wholeProgram: code.program}
	p.includes = map[*declaration]bool{}
	for _, d := range code.declarations {
		for _, name := range d.names {
			if p.own[name] != nil {
				p.include(p.own[name]) // for the checker to report
				p.include(d)
			}
			p.own[name] = d
		}
	}
	for _, d := range code.declarations {
		if len(d.names) == 0 || d.callable() {
			p.include(d)
		}
		if len(d.names) == 0 {
			continue
		}
		if !p.repeats(d, imports) || code.definesAny(d.measures()) {
			p.raise(d, different)
		} else if d.kind == typeName && p.wholeProgram && slices.ContainsFunc(s.methodsOf(d.names[0]), p.carries) {
			p.raise(d, methodsOnly)
		}
	}
	for _, d := range outdated {
		switch {
		case excluded[d] != nil:
			if d.kind == method && d.generic && s.bindings[d.names[0]] != nil {
				p.raise(p.current(d.receiver), methodsOnly) // declared again without it
			}
		case s.bindings[d.names[0]] == nil || s.outdated(d, d.headerUses) || d.headerReloaded || d.stale != nil && !d.callable():
			p.raise(d, different)
		case d.callable():
			p.include(d)
		default:
			p.raise(d, methodsOnly)
		}
	}
	slices.SortStableFunc(p.included, func(a, b *declaration) int { return cmp.Compare(a.node.Pos(), b.node.Pos()) })
	return p
}

// repeats reports whether the cell's d has the header that the session has already.
func (p *plan) repeats(d *declaration, imports *imports) bool {
	for _, name := range d.names {
		old := p.scope.declarations[name]
		if old == nil || old.kind != d.kind || old.header != d.header || len(old.names) != len(d.names) ||
			p.scope.bindings[name] == nil || old.stale != nil && !d.callable() || p.scope.outdated(old, old.headerUses) {
			return false
		}
		for qualifier, pkg := range old.imports {
			if imports.named(qualifier) != pkg {
				return false
			}
		}
	}
	return true
}

// carries reports whether an earlier declaration is still wanted beside the cell's.
func (p *plan) carries(d *declaration) bool {
	return !slices.ContainsFunc(d.names, func(name string) bool { return p.own[name] != nil })
}

// current returns the declaration that a name will have.
func (p *plan) current(name string) *declaration {
	if d := p.own[name]; d != nil {
		return d
	}
	return p.scope.declarations[name]
}

func (p *plan) include(d *declaration) {
	if !p.includes[d] {
		p.includes[d] = true
		p.included = append(p.included, d)
	}
}

// raise records that d changes by at least c, and follows what that entails.
func (p *plan) raise(d *declaration, c change) {
	if d == nil || len(d.names) == 0 || p.excluded[d] != nil || p.changes[d.names[0]] >= c {
		return
	}
	if d.kind == method && p.own[d.names[0]] != d && !p.keepsMethod(d) {
		if !slices.Contains(p.dropped, d) {
			p.dropped = append(p.dropped, d)
		}
		return
	}
	p.include(d)
	for _, name := range d.names {
		p.changes[name] = c
	}
	if owner := p.current(d.receiver); d.kind == method && owner != nil && owner.kind == typeName {
		p.raise(owner, methodsOnly)
	}
	for _, name := range d.names {
		for _, user := range slices.Collect(maps.Keys(p.scope.users[name])) {
			if slices.Contains(user.headerUses, name) {
				p.raise(p.successorOf(user), c)
			}
		}
	}
}

// successorOf returns the cell's declaration that takes the place of an earlier
// one, or that one itself.
func (p *plan) successorOf(d *declaration) *declaration {
	if d.kind == constants && !p.carries(d) && p.own[d.names[0]] == nil {
		return nil // part of the group is being redefined; refresh sees to the rest
	}
	return p.current(d.names[0])
}

func (p *plan) keepsMethod(m *declaration) bool {
	owner := p.current(m.receiver)
	if owner == nil || owner.kind != typeName {
		return false
	}
	return p.own[m.receiver] == nil || !p.wholeProgram && owner.accepts(m)
}

// declares reports whether the unit declares a name.
func (p *plan) declares(name string) bool { return p.includes[p.current(name)] }
