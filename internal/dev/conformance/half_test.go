package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

type half struct {
	dtype tensor.DType
	ulp   float64 // the gap above 1
}

var halves = []half{{tensor.BFloat16, 0x1p-7}, {tensor.Float16, 0x1p-10}}

// halfOf returns the zero half for another dtype.
func halfOf(dtype tensor.DType) half {
	if i := slices.IndexFunc(halves, func(h half) bool { return h.dtype == dtype }); i >= 0 {
		return halves[i]
	}
	return half{}
}

// TestHalves runs every case that has floats on each half instead. A case must give halves
// where it gave floats, every op that it runs must round what it would give for Float32,
// and for a sample of the cases a graph must agree.
func TestHalves(t *testing.T) {
	device := storage.CPU(1)
	if gputest.Enabled() {
		device = gputest.GPU(t, 0)
	}
	usual := op.PieceLen
	defer func() { op.PieceLen = usual }()
	op.PieceLen[pool.KindCPU], op.PieceLen[pool.KindGPU] = 13, 13
	paths, _ := filepath.Glob("testdata/*.jsonl")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			for i, c := range readCases(t, path) {
				for h := range halves {
					if err := c.checkHalf(device, h, layouts[(i+h)%len(layouts)], i%5 == h); err != nil {
						t.Errorf("%v as %v: %v", c, halves[h].dtype, err)
					}
				}
			}
		})
	}
}

// A step is an op and copies of its inputs.
type step struct {
	op op.Op
	in tensors
}

// A stepLog notes the ops that have halves among their inputs.
type stepLog struct {
	observer
	outside *callctx.Context
	mu      sync.Mutex
	steps   []step
}

func (l *stepLog) Record(o op.Op, in, _ []core.Operand) {
	if _, views := o.(op.Viewer); views || !slices.ContainsFunc(in, func(x core.Operand) bool { return x.DType.IsHalf() }) {
		return
	}
	defer callctx.Bind(l.outside).Restore()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steps = append(l.steps, step{o, lists.Map(in, func(x core.Operand) *tensor.Tensor {
		return through((*tensor.Tensor)(x.Share()), (*tensor.Tensor).Clone)
	})})
}

func (c testCase) checkHalf(device *storage.Device, h int, layout layout, traced bool) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	half, given := halves[h].dtype, c.inputs()
	if !slices.ContainsFunc(given, func(s stored) bool { return s.DType == "float32" || s.DType == "float64" }) {
		return nil
	}
	inputs := lists.Map(given, func(s stored) *tensor.Tensor { return layout.arrange(floatsAs(s.on(device), half)) })
	wide := lists.Map(inputs, func(x *tensor.Tensor) *tensor.Tensor { return floatsAs(x.Clone(), tensor.Float32) })
	defer freeAll(slices.Concat(inputs, wide))
	var want tensors
	if tensor.Try(func() { want = c.resultsAndGradients(device, wide) }) != nil {
		return nil // rounding took an input out of the domain
	}
	defer freeAll(want)

	log := &stepLog{outside: callctx.Current()}
	got := func() tensors {
		defer callctx.Bind(callctx.Current().WithRecorder(log)).Restore()
		return c.resultsAndGradients(device, inputs)
	}()
	defer freeAll(got)
	for _, s := range log.steps {
		if err := s.check(h, layout); err != nil {
			return fmt.Errorf("%s: %w", s.op.Name(), err)
		}
	}
	for i, w := range want {
		asked := slices.ContainsFunc(c.Args, func(arg json.RawMessage) bool { return bytes.HasPrefix(arg, []byte(`{"dtype"`)) })
		if got[i].DType() != half && w.DType() == tensor.Float32 && !asked || !slices.Equal(got[i].Shape(), w.Shape()) {
			return fmt.Errorf("result or gradient %d is %v %v, where Float32 gives %v %v", i, got[i].DType(), got[i].Shape(), w.DType(), w.Shape())
		}
		// Each op of a case rounds, so only a tame one stays near to the whole in Float32.
		if isFloat(w) && c.Relative == "" && !c.Kinked {
			values, largest := w.Float64s(), 1.0
			for _, v := range values {
				if v-v == 0 {
					largest = max(largest, math.Abs(v))
				}
			}
			if err := halves[h].compare(got[i].Float64s(), values, 8*c.Slack*halves[h].ulp*largest); err != nil {
				return fmt.Errorf("result or gradient %d: %w", i, err)
			}
		}
	}
	if !traced || c.Mutates || c.Relative != "" {
		return nil
	}
	return c.checkHalfGraph(device, given, half, got)
}

// checkHalfGraph holds a graph to the results and gradients of eager calls.
func (c testCase) checkHalfGraph(device *storage.Device, given []stored, half tensor.DType, eager tensors) (mismatch error) {
	c.tensors, c.Slack = slices.Clone(c.tensors), 3
	for i, s := range c.tensors {
		if slices.ContainsFunc(given, func(in stored) bool { return reflect.DeepEqual(in, s) }) {
			x := floatsAs(s.on(device), half)
			c.tensors[i] = storedOf(x)
			x.Free()
		}
	}
	first, results := len(c.tensors), len(c.Want)
	c.tensors, c.Want = append(c.tensors, lists.Map(eager, storedOf)...), lists.Range(first, first+results)
	if c.Grads != nil {
		c.Grads = lists.Range(first+results, len(c.tensors))
	}
	err := tensor.Try(func() { mismatch = c.checkGraph(device) })
	if err != nil && slices.ContainsFunc(untraceable, func(reason string) bool { return strings.Contains(err.Error(), reason) }) {
		return nil
	}
	if err = cmp.Or(err, mismatch); err != nil {
		return fmt.Errorf("in a graph: %w", err)
	}
	return nil
}

func storedOf(x *tensor.Tensor) stored {
	s := stored{DType: x.DType().String(), Shape: x.Shape()}
	_ = core.Consume("stored", (*core.Tensor)(x), array.DType(x.DType()), func(chunk []byte) error { // this one cannot fail
		s.Data = append(s.Data, chunk...)
		return nil
	})
	return s
}

// floatsAs converts x if it is a float, and frees it.
func floatsAs(x *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if !isFloat(x) {
		return x
	}
	defer x.Free()
	return x.As(dtype)
}

func (c testCase) resultsAndGradients(device *storage.Device, inputs tensors) (gradients tensors) {
	call := c.bind(device)
	if c.Grads != nil {
		var loss, value *tensor.Tensor
		value, gradients = tensor.Grad(lists.Filter(inputs, isFloat), func() *tensor.Tensor {
			loss = c.loss(device, call, inputs)
			return loss
		})
		freeAll(tensors{loss, value})
	}
	return append(call(inputs), gradients...)
}

// check frees the step's inputs.
func (s step) check(h int, layout layout) error {
	wide := lists.Map(s.in, func(x *tensor.Tensor) *tensor.Tensor {
		if array.DType(x.DType()).IsHalf() {
			return x.As(tensor.Float32)
		}
		return x.Clone()
	})
	in := lists.Map(s.in, layout.arrange)
	defer freeAll(slices.Concat(in, wide))
	if m, ok := s.op.(op.Map); ok && slices.Contains([]*op.Func{op.Eq, op.Ne, op.Lt, op.Le, op.Gt, op.Ge}, m.Func) && m.Inputs() == 1 {
		return nil // which rounds its number; cases/half.py has those
	}
	var want tensors
	if tensor.Try(func() { want = applyRecord(s.op, nil, wide) }) != nil {
		return nil // the op had written its result over an input
	}
	got := applyRecord(s.op, nil, in)
	defer freeAll(slices.Concat(got, want))
	for i, w := range want {
		// The order of a float32 sum may differ, and a result that is near to a tie with it.
		values, largest := w.Float64s(), 0.0
		for _, v := range values {
			if v-v == 0 {
				largest = max(largest, math.Abs(v))
			}
		}
		if _, exact := s.op.(op.Map); exact || !isFloat(w) {
			largest = 0
		}
		if err := halves[h].compare(got[i].Float64s(), values, 4e-6*largest); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

// compare returns an error unless each of got is the rounding of a value that is within slack of want's.
func (h half) compare(got, want []float64, slack float64) error {
	round := func(v float64) float64 { return array.FloatScalar(v).View(array.DType(h.dtype)).Scalar().Float() }
	for i, w := range want {
		if g := got[i]; !(g >= min(w-slack, round(w-slack)) && g <= max(w+slack, round(w+slack))) && (g == g || w == w) {
			return fmt.Errorf("element %d is %v, want %v, which rounds to %v", i, g, w, round(w))
		}
	}
	return nil
}
