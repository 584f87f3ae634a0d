package conformance

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

// TestSecondDerivatives holds Grad inside Grad to finite differences of the gradient,
// for each smooth Float64 case of the table, and then the third derivatives to those of the second.
// Any other case must have second derivatives too, and PyTorch's if it lists them.
func TestSecondDerivatives(t *testing.T) {
	device := storage.CPU(1)
	if gputest.Enabled() {
		device = gputest.GPU(t, 0)
	}
	paths, _ := filepath.Glob("testdata/*.jsonl")
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".jsonl"), func(t *testing.T) {
			for _, c := range readCases(t, path) {
				if c.Grads == nil {
					continue
				}
				if err := c.checkHigher(device); err != nil {
					t.Errorf("%v: %v", c, err)
				}
			}
		})
	}
}

// A ladder is the derivatives of one loss, each along a fixed direction.
type ladder struct {
	params tensors
	loss   func() *tensor.Tensor
}

// direction returns one for the derivative of an order, with a part for each parameter.
func (l ladder) direction(order int) (parts tensors) {
	for p, param := range l.params {
		values := make([]float64, param.Size())
		for i := range values {
			values[i] = math.Sin(float64(1 + 5*i + 3*p + 7*order))
		}
		parts = append(parts, through(tensor.Like(param).From(values), func(t *tensor.Tensor) *tensor.Tensor { return t.Reshape(param.Shape()...) }))
	}
	return parts
}

// rung returns the derivative of an order. wrap is put round each function that is differentiated.
func (l ladder) rung(order int, wrap func(func() *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if order == 0 {
		return l.loss()
	}
	var below *tensor.Tensor
	total, grads := tensor.Grad(l.params, func() *tensor.Tensor {
		below = wrap(func() *tensor.Tensor { return l.rung(order-1, wrap) })
		return below
	})
	direction := l.direction(order)
	defer freeAll(slices.Concat(grads, direction, tensors{below, total}))
	sums := lists.Map(lists.Range(0, len(grads)), func(i int) *tensor.Tensor {
		return through(grads[i].Mul(direction[i]), func(t *tensor.Tensor) *tensor.Tensor { return t.Sum() })
	})
	defer freeAll(sums)
	return through(tensor.Stack(0, sums...), func(t *tensor.Tensor) *tensor.Tensor { return t.Sum() })
}

func (l ladder) value(order int, wrap func(func() *tensor.Tensor) *tensor.Tensor) float64 {
	result := l.rung(order, wrap)
	defer result.Free()
	return result.Item()
}

func directly(f func() *tensor.Tensor) *tensor.Tensor { return f() }

// difference estimates the derivative of an order from the one below.
func (l ladder) difference(order int) float64 {
	const step = 1e-6
	direction, before := l.direction(order), lists.Map(l.params, (*tensor.Tensor).Clone)
	defer freeAll(slices.Concat(direction, before))
	moveTo := func(distance float64) {
		for i, p := range l.params {
			at := through(direction[i].Mul(distance), func(t *tensor.Tensor) *tensor.Tensor { return t.Add(before[i]) })
			p.Assign(at)
			at.Free()
		}
	}
	defer moveTo(0)
	moveTo(step)
	above := l.value(order-1, directly)
	moveTo(-step)
	return (above - l.value(order-1, directly)) / (2 * step)
}

// checkCurvature takes the Hessian-vector product that generate.py does.
func (c testCase) checkCurvature(device *storage.Device, l ladder) error {
	var vector, product tensors
	for p, param := range l.params {
		vector = append(vector, weightsFor(param, p+1, false))
	}
	var result, loss *tensor.Tensor
	defer func() { freeAll(slices.Concat(vector, product, tensors{result, loss})) }()
	err := tensor.Try(func() {
		loss, product = tensor.HVP(l.params, vector, func() *tensor.Tensor {
			result = l.loss()
			return result
		})
	})
	if c.Curvature == nil && (err == nil || c.Kinked && strings.Contains(err.Error(), "so it is not unique")) {
		return nil
	} else if err != nil {
		return err
	}
	c.Slack *= 100
	if err := c.compareAll("gradient", device, product, c.Curvature); err != nil {
		return fmt.Errorf("second derivative: %w", err)
	}
	return nil
}

// TestNoFalseAlarms has DetectNaN pass every case with no NaN among its inputs, results and gradients.
func TestNoFalseAlarms(t *testing.T) {
	device := storage.CPU(1)
	paths, _ := filepath.Glob("testdata/*.jsonl")
	for _, path := range paths {
		for _, c := range readCases(t, path) {
			inputs := lists.Map(c.inputs(), func(s stored) *tensor.Tensor { return s.on(device) })
			all := lists.Map(slices.Concat(c.Want, c.Grads), func(i int) *tensor.Tensor { return c.tensors[i].on(device) })
			regular := !slices.ContainsFunc(all, hasAny(func(v float64) bool { return v-v != 0 })) && !slices.ContainsFunc(inputs, hasAny(math.IsNaN))
			err := tensor.Try(func() {
				if regular {
					tensor.DetectNaN(func() { all = append(all, c.resultsAndGradients(device, inputs)...) })
				}
			})
			if freeAll(slices.Concat(inputs, all)); err != nil {
				t.Errorf("%v: %v", c, err)
			}
		}
	}
}

func hasAny(test func(float64) bool) func(*tensor.Tensor) bool {
	return func(t *tensor.Tensor) bool { return slices.ContainsFunc(t.Float64s(), test) }
}

func (c testCase) checkHigher(device *storage.Device) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	call, inputs := c.bind(device), lists.Map(c.inputs(), func(s stored) *tensor.Tensor { return s.on(device) })
	defer freeAll(inputs)
	since := newestBuffer(device)
	// The sine gives the gradient that reaches the op a derivative, which even a linear op must pass on.
	curved := func(inputs tensors) tensors {
		results := call(inputs)
		for i, result := range results {
			if isFloat(result) {
				results[i] = through(result, (*tensor.Tensor).Sin)
			}
		}
		return results
	}
	l := ladder{lists.Filter(inputs, isFloat), func() *tensor.Tensor { return c.loss(device, curved, inputs) }}
	if err := c.checkCurvature(device, l); err != nil {
		return err
	}
	smooth := !c.Kinked && !slices.ContainsFunc(l.params, func(t *tensor.Tensor) bool { return t.DType() != tensor.Float64 })
	for order := 2; smooth && !testing.Short() && order <= 3; order++ {
		got, want := l.value(order, directly), l.difference(order)
		if math.IsNaN(want) && math.IsNaN(l.value(0, directly)) {
			break // the sine of an infinity
		}
		if math.IsNaN(got) || compareFloats([]float64{got}, []float64{want}, 1e-5*c.Slack) != nil {
			return fmt.Errorf("derivative %d is %v, but finite differences give %v", order, got, want)
		}
		if order > 2 {
			continue
		}
		if again := l.value(order, tensor.Checkpoint); compareFloats([]float64{again}, []float64{got}, 1e-12) != nil {
			return fmt.Errorf("derivative %d is %v under Checkpoint, and otherwise %v", order, again, got)
		}
	}
	for _, b := range (*pool.Device)(device).Buffers() {
		if b.ID > since {
			return fmt.Errorf("a temporary of %d bytes was not freed", b.Bytes)
		}
	}
	return nil
}
