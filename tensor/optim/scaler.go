package optim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// A GradScaler keeps small gradients from vanishing under tensor.Autocast to Float16. It
// multiplies the loss by a scale for the backward pass, and looks for the largest scale
// at which nothing overflows. BFloat16 needs none.
//
// Its fields may be set between calls. It is for one goroutine at a time.
type GradScaler struct {
	Scale    float64 // what the next loss is multiplied by
	Growth   float64 // multiplies Scale after Interval steps in a row without an overflow
	Backoff  float64 // multiplies Scale after an overflow
	Interval int

	streak     int  // steps since Scale last changed
	overflowed bool // since the last step
}

// The scale and its inverse are both normal float32s.
const leastScale, mostScale = 0x1p-126, 0x1p126

// NewGradScaler returns one with PyTorch's defaults: a scale of 65536, which halves
// at an overflow and doubles after 2000 steps without one.
func NewGradScaler() *GradScaler {
	return &GradScaler{Scale: 65536, Growth: 2, Backoff: 0.5, Interval: 2000}
}

func (s *GradScaler) check(op string) {
	if s == nil || *s == (GradScaler{}) {
		fail(op, tensor.ErrValue, "the scaler is nil or zero; make one with NewGradScaler")
	}
	within(op, "scale", s.Scale, leastScale, mostScale)
	if !(s.Growth > 1 && s.Growth <= mostScale && s.Backoff > 0 && s.Backoff < 1) {
		fail(op, tensor.ErrValue, "the growth is %v and the backoff %v, want a finite number above 1 and one between 0 and 1", s.Growth, s.Backoff)
	}
	if s.Interval < 1 {
		fail(op, tensor.ErrValue, "the interval is %d, want at least 1", s.Interval)
	}
}

// Grad is tensor.Grad with the backward pass scaled. The loss and the gradients that it
// returns are not, so they can be clipped or added up as ever. After an overflow the
// gradients are NaN, and the next Step is skipped.
func (s *GradScaler) Grad(params []*tensor.Tensor, f func() *tensor.Tensor) (loss *tensor.Tensor, grads []*tensor.Tensor) {
	if s.check("Grad"); f == nil {
		fail("Grad", tensor.ErrValue, "the function is nil")
	}
	for i, p := range params {
		if floatInfo("Grad", "parameter", i, p).DType == array.Float16 {
			fail("Grad", tensor.ErrDType, "parameter %d is float16, so its gradient would vanish when unscaled; keep it in float32 and use tensor.Autocast", i)
		}
	}
	var temps, results scratch.List
	defer temps.Free()
	defer results.Free()
	scale := s.Scale
	scaled, grads := tensor.Grad(params, func() *tensor.Tensor {
		since := pool.LastSerial()
		result := f()
		info, ok := (*core.Tensor)(result).Info()
		if !ok || !info.DType.IsFloat() || info.Len() != 1 {
			return result // which Grad refuses
		}
		if (*core.Tensor)(result).IsTransferred(since) {
			temps.Add(result)
		}
		loss = results.Add(result.Clone())
		return temps.Add(temps.Add(result.As(tensor.DType(info.DType.Computed()))).Mul(scale))
	})
	temps.Add(scaled)
	results = append(results, grads...)
	multiply := func(factor float64) {
		change(grads, func(batch *core.Updater, g *core.Tensor) { batch.Scale("Grad", g, factor) })
	}
	if multiply(1 / scale); !allFinite(grads) {
		// Clipping can hide an infinity, also from the other ranks of a job, but not NaN.
		s.overflowed = true
		multiply(math.NaN())
	}
	results.Keep()
	return loss, grads
}

func allFinite(grads []*tensor.Tensor) bool {
	grads = lists.Filter(grads, func(g *tensor.Tensor) bool { return g != nil })
	if norms := core.Norms("Step", cores(grads)); norms != nil {
		return !slices.ContainsFunc(norms, func(norm float64) bool { return norm-norm != 0 })
	}
	return !slices.ContainsFunc(grads, func(g *tensor.Tensor) bool {
		var temps scratch.List
		defer temps.Free()
		// A sum needs no memory, but may itself overflow.
		sum := temps.Add(g.Sum()).Item()
		return math.IsNaN(sum) || math.IsInf(sum, 0) && !temps.Add(temps.Add(g.IsFinite()).All()).Bool()
	})
}

// Step calls o.Step, unless a gradient has an infinity or NaN, or any had since the last
// call. It reports whether it did, and adjusts the scale. If it panics, nothing has changed.
func (s *GradScaler) Step(o *Optimizer, grads []*tensor.Tensor) (stepped bool) {
	if s.check("Step"); o == nil {
		fail("Step", tensor.ErrValue, "the optimiser is nil")
	}
	for i, g := range grads {
		if g != nil {
			floatInfo("Step", "gradient", i, g)
		}
	}
	if s.overflowed || !allFinite(grads) {
		s.Scale, s.streak, s.overflowed = max(s.Scale*s.Backoff, leastScale), 0, false
		return false
	}
	o.Step(grads)
	if s.streak++; s.streak >= s.Interval {
		s.Scale, s.streak = min(s.Scale*s.Growth, mostScale), 0
	}
	return true
}

// scalerState is the file's form, with the keys of PyTorch's state_dict.
type scalerState struct {
	Scale    float64 `json:"scale"`
	Growth   float64 `json:"growth_factor"`
	Backoff  float64 `json:"backoff_factor"`
	Interval int     `json:"growth_interval"`
	Streak   int     `json:"_growth_tracker"`
}

// Save writes the scaler's settings and state as JSON. If it fails, the old file is left whole.
func (s *GradScaler) Save(path string) error {
	return scratch.Try(func() error {
		s.check("Save")
		text, err := json.Marshal(scalerState{s.Scale, s.Growth, s.Backoff, s.Interval, s.streak})
		if err != nil {
			return err
		}
		return atomicfile.WriteBytes(path, append(text, '\n'))
	})
}

// Load restores what Save wrote, or the state_dict of PyTorch's scaler as JSON. If it
// fails, nothing has changed.
func (s *GradScaler) Load(path string) error {
	if s == nil {
		return errors.New("load scaler state: the scaler is nil; make one with NewGradScaler")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	err = scratch.Try(func() error {
		const longest = 1 << 16 // so that a file of weights is not read whole
		var state scalerState
		decoder := json.NewDecoder(io.LimitReader(file, longest))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&state); err != nil {
			return fmt.Errorf("the file was not written by a scaler's Save: %w", err)
		}
		if state.Scale == 0 || state.Streak < 0 {
			return errors.New("it has no scale, or a negative count of steps")
		}
		loaded := GradScaler{Scale: state.Scale, Growth: state.Growth, Backoff: state.Backoff, Interval: state.Interval, streak: state.Streak}
		loaded.check("Load")
		*s = loaded
		return nil
	})
	if err != nil {
		return fmt.Errorf("load scaler state from %s: %w", path, err)
	}
	return nil
}
