package nn

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// A summarizer is bound to the call context while Summary runs a model, and layers tell it their results.
type summarizer struct {
	tally *core.Tally
	steps []core.Step

	mu   sync.Mutex
	runs map[any][]layerRun // by a pointer to the layer, or to its place in a Sequential
}

// A layerRun is a call of a layer. Its steps are those in the range that have the result, or all if that is 0.
type layerRun struct {
	shape    string
	from, to int
	result   uint64
}

func summarizing() *summarizer {
	s, _ := callctx.Current().Observer().(*summarizer)
	return s
}

// observed returns y, the result of a layer.
func observed(layer any, y *tensor.Tensor) *tensor.Tensor {
	if s := summarizing(); s != nil {
		to := s.stepsSoFar()
		s.note(layer, y, layerRun{from: max(0, to-1), to: to, result: infoOf("Summary", y).BufferID})
	}
	return y
}

// stepsSoFar returns 0 if s is nil.
func (s *summarizer) stepsSoFar() int {
	if s == nil {
		return 0
	}
	return s.tally.Steps()
}

func (s *summarizer) note(key any, y *tensor.Tensor, run layerRun) {
	run.shape = fmt.Sprint(y.Shape())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runs != nil {
		s.runs[key] = append(s.runs[key], run)
	}
}

// close is for a goroutine that still has s in its context, and must not hold the model.
func (s *summarizer) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = nil
}

// Summary returns a table of a model's layers, with their numbers of parameters,
// and the memory that it holds. Given the shape of an input, it also runs the model
// on zeros, which changes nothing, and shows the shape of each layer's result and
// the activations that the layer would save for [tensor.Grad].
func Summary(model any, input ...int) string {
	all := entries("Summary", model, 1)
	s, result := new(summarizer), ""
	defer func() { s.close() }()
	if len(input) > 0 {
		s, result = summarize(model, all, input)
	}
	params, buffers, frozen := map[string]int{}, 0, 0 // params by the names of the modules that hold them
	var bytes int64
	for _, e := range all {
		if e.tied {
			continue
		}
		info := infoOf("Summary", e.tensor)
		count := info.Len()
		if bytes += info.Bytes(); e.packed {
			m, _ := quant.Of(info.Spec)
			count = m.Rows * m.Columns
		} else if !e.trained {
			buffers += count
			continue
		}
		if e.packed || e.isFrozen() {
			frozen += count
		}
		for name := e.names[0]; ; name = parentOf(name) {
			if params[name] += count; name == "" {
				break
			}
		}
	}

	var rows []string
	width := max(len("parameters"), len(textfmt.Count(params[""])))
	modules := modulesOf(model)
	saved := s.savedByName(modules, all)
	row := func(name, kind, shape, count, saved string) {
		if count = fmt.Sprintf("%*s", width, count); len(input) > 0 {
			kind, count = kind+"\t"+shape, fmt.Sprintf("%s\t%8s", count, saved)
		}
		rows = append(rows, name+"\t"+kind+"\t"+count)
	}
	row("name", "layer", "result", "parameters", "saved")
	for _, p := range modules {
		name, shape := "(model)", result
		if p.name != "" {
			name, shape = strings.Repeat("  ", p.depth-1)+p.name, s.shapeOf(p)
		}
		row(name, kindOf(p.Value), shape, textfmt.Count(params[p.name]), pool.FormatBytes(saved[p.name]))
	}
	total := textfmt.Count(params[""])
	if frozen > 0 {
		total += ", of which " + textfmt.Count(params[""]-frozen) + " are trained"
	}
	return fmt.Sprintf("%sparameters %s · values in buffers %s · %s", textfmt.Table(rows), total, textfmt.Count(buffers), pool.FormatBytes(bytes))
}

// modulesOf lists the model and its modules, each below the one that holds or captures it.
func modulesOf(model any) (modules []part) {
	shown := map[string]bool{}
	walkModel("Summary", model, 1, func(p part) {
		if shown[p.name] || p.name != "" && !isLayer(p.Value.Type()) {
			return
		}
		shown[p.name] = true
		at := len(modules)
		for parent := p.name; p.captured && strings.Contains(parent, "."); {
			parent = parent[:strings.LastIndex(parent, ".")]
			outside := func(m part) bool { return !strings.HasPrefix(m.name+".", parent+".") }
			if first := slices.IndexFunc(modules, func(m part) bool { return !outside(m) }); first >= 0 {
				if rest := slices.IndexFunc(modules[first:], outside); rest >= 0 {
					at = first + rest
				}
				break
			}
		}
		modules = slices.Insert(modules, at, p)
	})
	return modules
}

// String is the model's [Summary], or why there is none.
func (s Sequential) String() string { return scratch.Text(func() string { return Summary(s) }) }

// summarize runs the model, and returns the shape of its result too.
func summarize(model any, all []*entry, shape []int) (s *summarizer, result string) {
	m, ok := model.(Module)
	if !ok {
		fail("Summary", tensor.ErrValue, "a %T has no Forward method to give an input to", model)
	}
	var on tensor.Maker
	if e, ok := lists.Find(all, func(e *entry) bool { return e.trained }); ok {
		on = tensor.On(e.tensor.Device()).Of(e.tensor.DType())
	}
	forward := func() {
		attempt := &summarizer{tally: new(core.Tally), runs: map[any][]layerRun{}}
		defer func() {
			if s != attempt {
				attempt.close()
			}
		}()
		defer callctx.Bind(callctx.Current().WithObserver(attempt).WithRecorder(nil)).Restore()
		x := on.Zeros(shape...)
		defer x.Free()
		attempt.steps = attempt.tally.Run("Summary", trainedOf(all), func() {
			y := Sequential{m}.Forward(x)
			defer y.Free()
			result = fmt.Sprint(y.Shape())
		})
		s = attempt
	}
	err := tensor.Try(forward)
	if errors.Is(err, tensor.ErrDType) { // it may take indexes
		if on = on.Of(tensor.Int64); tensor.Try(forward) == nil {
			return s, result
		}
	}
	if err != nil {
		panic(err)
	}
	return s, result
}

// runsOf returns the calls of a module: in its slot, and as a layer.
func (s *summarizer) runsOf(p part) []layerRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	if layers, ok := p.Value.Interface().(Sequential); ok && s.runs[p.slot] == nil {
		var runs []layerRun
		for i := range layers {
			runs = append(runs, s.runs[&layers[i]]...)
		}
		return runs
	}
	return slices.Concat(s.runs[p.Value.Addr().Interface()], s.runs[p.slot])
}

func (s *summarizer) shapeOf(p part) string {
	if runs := s.runsOf(p); len(runs) > 0 {
		return runs[len(runs)-1].shape
	}
	return ""
}

func kindOf(v reflect.Value) string {
	switch layer := v.Interface().(type) {
	case Pool1D:
		return withAxes(layer.op, 1).Name()
	case Pool2D:
		return withAxes(layer.op, 2).Name()
	case Pool3D:
		return withAxes(layer.op, 3).Name()
	case dataParallel:
		return "DataParallel"
	}
	return cmp.Or(v.Type().Name(), v.Kind().String())
}
