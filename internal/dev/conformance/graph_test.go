package conformance

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// untraceable has the refusals that a case may meet instead of a result.
var untraceable = []string{
	"values cannot be read", "a graph runs on one device", "no result depends on the input", "cannot trace an update", "which a graph cannot do",
	"Insert: it cannot be part of a graph", "gradients cannot be taken under Trace",
}

// TestGraphs holds graphs to the same table: each case is traced, written as JSON,
// parsed, planned and run, for its results and for its gradients.
func TestGraphs(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.jsonl")
	device := storage.CPU(1)
	if gputest.Enabled() {
		device = gputest.GPU(t, 0)
	}
	total, refused := 0, 0
	for _, path := range paths {
	cases:
		for _, c := range readCases(t, path) {
			total++
			var mismatch error
			err := tensor.Try(func() { mismatch = c.checkGraph(device) })
			for _, reason := range untraceable {
				if err != nil && strings.Contains(err.Error(), reason) {
					refused++
					continue cases
				}
			}
			if err != nil || mismatch != nil {
				t.Errorf("%v: %v %v", c, err, mismatch)
			}
		}
	}
	if t.Logf("%d of %d cases cannot be traced", refused, total); refused > total/10 {
		t.Error("that is too many")
	}
}

func (c testCase) declare(device *storage.Device) (inputs tensors, declared []symbol.Input) {
	for i, in := range c.inputs() {
		x := in.on(device)
		inputs, declared = append(inputs, x), append(declared, symbol.Input{Name: fmt.Sprint("x", i), Shape: x.Shape(), DType: x.DType(), Device: device})
	}
	return inputs, declared
}

func (c testCase) checkGraph(device *storage.Device) error {
	inputs, declared := c.declare(device)
	defer freeAll(inputs)
	var floats []string
	for i, x := range inputs {
		if isFloat(x) {
			floats = append(floats, declared[i].Name)
		}
	}
	bind := func(f func(tensors) tensors, options ...symbol.Option) *symbol.Executor {
		s, err := symbol.Parse(symbol.TraceFunc(f, nil, declared...).JSON())
		if err != nil {
			panic(fmt.Sprint(c, err))
		}
		shapes := symbol.Shapes{}
		for _, in := range declared {
			shapes[in.Name] = in.Shape
		}
		return s.Bind(device, shapes, options...)
	}

	call := c.bind(device)
	ex := bind(call)
	defer ex.Free()
	results := ex.Forward(inputs...)
	defer freeAll(results)
	if err := c.compareAll("result", device, results, c.Want); err != nil || c.Grads == nil {
		return err
	}
	training := bind(func(in tensors) tensors { return tensors{c.loss(device, call, in)} }, symbol.WithGrad(floats...), symbol.Recompute())
	defer training.Free()
	freeAll(training.Forward(inputs...))
	training.Backward()
	var grads tensors
	for _, name := range floats {
		grads = append(grads, training.Grad(name))
	}
	return c.compareAll("gradient", device, grads, c.Grads)
}
