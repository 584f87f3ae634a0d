package memory

import (
	"cmp"
	"go/token"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
)

// A Shortage is a device's memory as it was when a request failed. It holds no tensor.
type Shortage struct {
	Err *pool.OutOfMemoryError

	in       *Inspector
	attempt  Attempt
	buffers  []*buffer
	forecast *pool.Forecast
	// owners has the variables that must all let go of a buffer. One that something
	// else holds too has none.
	owners map[*buffer][]string
	rest   pool.Rest // on a GPU
	// captured has the variables that a closure keeps even when they are deleted.
	captured map[string]bool
}

// Explain gives an error its top holders and a next step. at is the failing line, if known.
func (in *Inspector) Explain(err *pool.OutOfMemoryError, attempt Attempt, at token.Position) *Shortage {
	const mostHolders = 5
	device, unknown := pool.Parse(err.Device)
	if unknown != nil {
		return nil
	}
	attempt.Running = append(attempt.Running, at)
	// A driver does not say how much it wanted.
	s := &Shortage{Err: err, in: in, attempt: attempt, forecast: device.Forecast(cmp.Or(err.Requested, err.Limit/20))}
	if err.OnGPU() {
		s.rest = device.Rest()
	}
	s.findOwners(device)
	s.nameWeights()
	for _, h := range abridge(in.holders(s.buffers), mostHolders, "holder") {
		err.Holders = append(err.Holders, pool.Holder{Name: h.Name, Bytes: h.Bytes, Detail: join(h.contents, h.origin, h.note)})
	}
	s.Advise([]token.Position{at}, token.Position{})
	return s
}

// nameWeights lets the error name a layer of a model that package nn has never been given.
func (s *Shortage) nameWeights() {
	hasLayers := map[string]bool{}
	for _, b := range s.buffers {
		for _, u := range b.uses {
			hasLayers[u.variable] = hasLayers[u.variable] || strings.HasSuffix(u.path.String(), ".Weight")
		}
	}
	for _, v := range s.in.Variables() {
		if layers, hasTensors := hasLayers[v.Name]; hasTensors {
			core.NameWeights(v.Value.Interface(), layers)
		}
	}
}

// findOwners lists the buffers, and who must let go of each.
func (s *Shortage) findOwners(device *pool.Device) {
	variables, storage := s.in.Variables(), map[uintptr]bool{}
	for _, v := range variables {
		if v.Value.IsValid() {
			storage[v.Value.Addr().Pointer()] = true
		}
	}
	local, probe := map[string]bool{}, *s.in
	s.captured, s.owners = map[string]bool{}, map[*buffer][]string{}
	probe.Captured = func(f func()) ([]string, []any) {
		names, values := s.in.Captured(f)
		for i, name := range names {
			if v := reflect.ValueOf(values[i]); v.Kind() == reflect.Pointer && storage[v.Pointer()] {
				s.captured[name] = true
			} else {
				local[name] = true
			}
		}
		return names, values
	}
	all, _ := probe.inventories(device)
	s.buffers = all[0].buffers

	keptBy := map[string][]string{}
	for _, v := range variables {
		for _, name := range s.in.hiddenIn(v) {
			keptBy[name] = append(keptBy[name], v.Name)
		}
	}
	for _, b := range s.buffers {
		handles, owners := map[uintptr]bool{}, map[string]bool{}
		for _, u := range b.uses {
			owner := u.variable
			if name := u.path.Capture(); s.captured[name] && !local[name] {
				owner = name // the closure has whatever that variable has
			}
			handles[u.handle], owners[owner] = true, true
			for _, keeper := range keptBy[owner] {
				owners[keeper] = true
			}
		}
		if int64(len(handles)) >= b.Counts {
			s.owners[b] = slices.Collect(maps.Keys(owners))
		}
	}
}

// Advise sets the error's next step. calls are the lines that led to the failure, and
// top the one at the cell's top level, as far as they are known.
func (s *Shortage) Advise(calls []token.Position, top token.Position) {
	attempt := s.attempt
	attempt.Running = slices.Concat(attempt.Running, calls)
	a := &adviser{Shortage: s, needs: s.in.needsOf(attempt, s.in.Variables(), top)}
	for _, at := range calls {
		if source, ok := s.in.SourceAt(at); ok {
			a.assignments = append(a.assignments, assignmentsAt(source, at.Line)...)
		}
	}
	s.Err.Advice = a.advise()
}

// lettingGo returns the code that makes variables let go. It deletes only those that
// no code will miss.
func (a *adviser) lettingGo(names []string) string {
	var assigned, zeros, deleted, steps []string
	for _, name := range names {
		if a.mentioned[name] || a.captured[name] {
			assigned, zeros = append(assigned, name), append(zeros, zero(a.variables[name]))
		} else {
			deleted = append(deleted, name)
		}
	}
	if assigned != nil {
		steps = append(steps, strings.Join(assigned, ", ")+" = "+strings.Join(zeros, ", "))
	}
	if deleted != nil {
		steps = append(steps, "%del "+strings.Join(deleted, " "))
	}
	return strings.Join(steps, " and ")
}

func zero(v cell.Variable) string {
	if kind := v.Value.Kind(); kind == reflect.Struct || kind == reflect.Array {
		return v.Type + "{}"
	}
	return "nil"
}
