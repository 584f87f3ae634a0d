// Package optim has optimisers, learning-rate schedules, gradient clipping and accumulation,
// averages of weights, and mini-batches. The update rules and their defaults are PyTorch's.
//
//	opt := optim.NewAdam(params, 1e-3)
//	for x, y := range optim.Batches(images, labels, 64) {
//		_, grads := tensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(net.Forward(x), y) })
//		opt.Step(grads)
//	}
//
// Invariants:
//   - A step or a clip happens whole or not at all. Whatever can fail comes before
//     the first write, and an interrupt then waits for the last. For L-BFGS that
//     holds of each iteration.
//   - An optimiser holds the parameters' own handles, and keeps no gradient.
//   - Misuse panics with a *tensor.Error, as in an op.
package optim

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// An Optimizer updates parameters in place. Its state is made at the first step,
// and follows a parameter that is moved to another device. It is safe from any
// goroutine.
type Optimizer struct {
	mu       sync.Mutex
	settings settings
	slots    []slot
	undos    core.Undos // of the steps that a GPU may yet skip
}

// A slot is a parameter and its state.
type slot struct {
	param   *tensor.Tensor
	steps   int
	moments []*tensor.Tensor // none before the first step
	sharded bool             // the moments are vectors, for this rank's share of the elements
}

// The kinds of optimiser.
const (
	sgd     = "SGD"
	adam    = "Adam"
	adamW   = "AdamW"
	rmsprop = "RMSprop"
	adagrad = "Adagrad"
	lbfgs   = "LBFGS"
)

// NewSGD returns stochastic gradient descent.
// Options: [Momentum], [Dampening], [Nesterov], [WeightDecay], [Maximize].
func NewSGD(params []*tensor.Tensor, lr float64, options ...Option) *Optimizer {
	return newOptimizer(settings{Kind: sgd, LR: lr}, params, options)
}

// NewAdam returns Adam. Options: [Betas], [Epsilon], [Maximize], and [WeightDecay], which is
// added to the gradient.
func NewAdam(params []*tensor.Tensor, lr float64, options ...Option) *Optimizer {
	return newOptimizer(settings{Kind: adam, LR: lr, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}, params, options)
}

// NewAdamW is [NewAdam], but weight decay shrinks the parameters directly, and is
// 0.01 by default.
func NewAdamW(params []*tensor.Tensor, lr float64, options ...Option) *Optimizer {
	return newOptimizer(settings{Kind: adamW, LR: lr, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.01}, params, options)
}

func newOptimizer(s settings, params []*tensor.Tensor, options []Option) *Optimizer {
	name := "New" + s.Kind
	s.apply(options)
	s.check(name)
	if len(params) == 0 {
		fail(name, tensor.ErrValue, "there are no parameters")
	}
	o, first := &Optimizer{settings: s}, map[*tensor.Tensor]int{}
	for i, p := range params {
		floatInfo(name, "parameter", i, p)
		if earlier, ok := first[p]; ok {
			fail(name, tensor.ErrValue, "parameters %d and %d are the same tensor, which would be updated twice", earlier, i)
		}
		first[p], o.slots = i, append(o.slots, slot{param: p})
	}
	o.chooseShards()
	return o
}

// String gives the kind, the learning rate and the number of parameter tensors.
func (o *Optimizer) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return fmt.Sprintf("%s(lr %v, tensors %d)", o.settings.Kind, o.settings.LR, len(o.slots))
}

// LR returns the learning rate.
func (o *Optimizer) LR() float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.settings.LR
}

// SetLR sets the learning rate for the steps that follow.
func (o *Optimizer) SetLR(lr float64) {
	within("SetLR", "learning rate", lr, 0, math.MaxFloat64)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settings.LR = lr
}

// Free releases the state now. The next step is then like the first.
func (o *Optimizer) Free() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reset()
}

func (o *Optimizer) reset() {
	o.undos = core.Undos{}
	for i := range o.slots {
		o.slots[i].set(0, nil)
	}
}

func (s *slot) set(steps int, moments []*tensor.Tensor) {
	for _, old := range s.moments {
		if !slices.Contains(moments, old) {
			old.Free()
		}
	}
	s.steps, s.moments = steps, moments
}

// An update is one parameter's part of a step, made ready so that it cannot fail.
type update struct {
	*slot
	target, dense, grad *tensor.Tensor // dense is target, or a copy if that has gaps
	next                []*tensor.Tensor
	work                *tensor.Tensor // for a half
}

// Step updates each parameter by its gradient, as tensor.Grad returns them. One
// that is frozen, or whose gradient is nil, is left alone. If Step panics, nothing has changed.
//
// On a GPU it does not wait to learn whether the labels and indexes were good. If one was not,
// the step changes nothing, nor do the caller's next steps until it has had the error.
//
// It is an error if the gradients came through dropout or batch norm whose mode was
// never set, either way, by nn.SetTraining.
func (o *Optimizer) Step(grads []*tensor.Tensor) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(grads) != len(o.slots) {
		fail("Step", tensor.ErrShape, "got %d gradients for %d parameters", len(grads), len(o.slots))
	}
	var temps, state scratch.List
	defer temps.Free()
	defer state.Free()
	updates, written := make([]update, 0, len(grads)), make(map[uint64]bool, len(grads))
	for i, grad := range grads {
		if grad != nil && !isFrozen(o.slots[i].param) {
			written[o.slots[i].check(i, grad).BufferID] = true
			updates = append(updates, update{slot: &o.slots[i], target: temps.Add(writable("Step", o.slots[i].param)), grad: grad})
		}
	}
	batch := core.NewUpdater(cores(grads), lists.Map(updates, func(u update) *core.Tensor { return (*core.Tensor)(u.target) }))
	defer batch.End()
	o.undos.Resolve(batch)
	core.Unrecorded(func() {
		wholes := o.narrow(updates, &temps)
		for i := range updates {
			updates[i].prepare(&o.settings, batch, written, &temps, &state)
		}
		batch.Flush()
		o.settings.reserveWorkspace(updates, &temps)
		core.Commit(func() {
			state.Keep()
			for _, u := range updates {
				u.set(u.steps+1, u.next)
				u.run(batch, o.settings.op(u.steps))
			}
			batch.Flush()
			o.undos.Add(batch, undoing(updates))
			o.merge(wholes)
		})
	})
}

// undoing returns what takes a step back from the slots' counts.
func undoing(updates []update) func() {
	slots := lists.Map(updates, func(u update) *slot { return u.slot })
	return func() {
		for _, s := range slots {
			if s.steps--; s.steps == 0 {
				s.set(0, nil)
			}
		}
	}
}

func cores(tensors []*tensor.Tensor) []*core.Tensor {
	return lists.Map(tensors, func(t *tensor.Tensor) *core.Tensor { return (*core.Tensor)(t) })
}

func (s *slot) check(i int, grad *tensor.Tensor) core.Info {
	p, g := floatInfo("Step", "parameter", i, s.param), floatInfo("Step", "gradient", i, grad)
	if !slices.Equal(g.Shape, p.Shape) {
		fail("Step", tensor.ErrShape, "gradient %d has shape %v, but its parameter has %v", i, g.Shape, p.Shape)
	}
	if g.Device != p.Device {
		fail("Step", tensor.ErrDevice, "gradient %d is on %v, but its parameter is on %v", i, g.Device, p.Device)
	}
	core.RefuseUnsetMode("Step", (*core.Tensor)(grad))
	return p
}

// prepare takes all of the memory that run needs, but for its workspace.
func (u *update) prepare(s *settings, batch *core.Updater, written map[uint64]bool, temps, state *scratch.List) {
	device, dtype := u.target.Device(), u.target.DType()
	if u.dense = u.target; !(*core.Tensor)(u.target).IsDense() {
		u.dense = temps.Add(u.target.Clone())
	}
	u.grad = temps.Add(u.grad.As(dtype))
	if g := (*core.Tensor)(u.grad); !g.IsDense() || written[g.MustInfo("Step").BufferID] {
		u.grad = temps.Add(u.grad.Clone())
	}
	if s.Maximize {
		u.grad = temps.Add((*tensor.Tensor)(batch.Negated("Step", (*core.Tensor)(u.grad))))
	}
	u.next = u.moments
	if dtype == tensor.Float16 { // in which the square of a usual gradient is 0
		dtype = tensor.Float32
	}
	moments := len(s.momentNames())
	if moments == 0 || u.steps > 0 && u.moments[0].Device() == device && u.moments[0].DType() == dtype {
		return
	}
	u.next = make([]*tensor.Tensor, moments)
	for i := range u.next {
		if u.steps == 0 {
			u.next[i] = state.Add(tensor.On(device).Of(dtype).Full(s.Initial, u.target.Shape()...))
		} else {
			u.next[i] = state.Add(temps.Add(u.moments[i].As(dtype)).To(device))
		}
	}
}

// reserveWorkspace gives the updates of halves one buffer on each device, which they use in turn.
func (s *settings) reserveWorkspace(updates []update, temps *scratch.List) {
	if !slices.ContainsFunc(updates, func(u update) bool { return array.DType(u.dense.DType()).IsHalf() }) {
		return
	}
	most, work := map[*storage.Device]int64{}, map[*storage.Device]*tensor.Tensor{}
	for _, u := range updates {
		most[u.dense.Device()] = max(most[u.dense.Device()], core.UpdateWorkspace(s.op(u.steps+1), u.operands()...))
	}
	for device, bytes := range most {
		if bytes > 0 {
			work[device] = temps.Add(tensor.On(device).Of(tensor.Uint8).Zeros(int(bytes)))
		}
	}
	for i, u := range updates {
		updates[i].work = work[u.dense.Device()]
	}
}

func (u *update) operands() []*core.Tensor {
	in := append(make([]*core.Tensor, 0, 5), (*core.Tensor)(u.dense))
	for _, m := range u.next {
		in = append(in, (*core.Tensor)(m))
	}
	return append(in, (*core.Tensor)(u.grad))
}

func (u *update) run(batch *core.Updater, step op.Op) {
	if u.dense != u.target {
		batch.Flush()
		u.dense.Assign(u.target) // only now: an earlier update may share these elements
	}
	batch.Update((*core.Tensor)(u.work), step, u.operands()...)
	if u.dense != u.target {
		batch.Flush()
		u.target.Assign(u.dense)
	}
}

func (s *settings) op(count int) op.Op {
	if s.Kind == rmsprop || s.Kind == adagrad {
		return s.rmspropStep(count)
	}
	if s.Kind == sgd {
		return op.SGDStep{First: count == 1, SGD: attr.SGD{LR: s.LR, Momentum: s.Momentum, Dampening: s.Dampening, WeightDecay: s.WeightDecay, Nesterov: s.Nesterov}}
	}
	return op.AdamStep{Count: count, Adam: attr.Adam{LR: s.LR, Beta1: s.Beta1, Beta2: s.Beta2, Epsilon: s.Epsilon, WeightDecay: s.WeightDecay, Decoupled: s.Kind == adamW}}
}

func fail(op string, kind error, format string, args ...any) {
	panic(errs.Errorf(op, kind, format, args...))
}

func within(op, what string, value, low, high float64) {
	if value >= low && value <= high {
		return
	}
	if high == math.MaxFloat64 {
		fail(op, tensor.ErrValue, "the %s is %v, want a finite number of at least %v", what, value, low)
	}
	fail(op, tensor.ErrValue, "the %s is %v, want %v to %v", what, value, low, high)
}

func floatInfo(op, what string, i int, t *tensor.Tensor) core.Info {
	info, ok := (*core.Tensor)(t).Info()
	if !ok {
		fail(op, tensor.ErrFreed, "%s %d is nil or was freed", what, i)
	}
	if !info.DType.IsFloat() {
		fail(op, tensor.ErrDType, "%s %d is %v, want "+array.FloatNames, what, i, info.DType)
	}
	return info
}

func writable(op string, t *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(core.Writable(op, (*core.Tensor)(t)))
}
