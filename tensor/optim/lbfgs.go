package optim

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// LBFGS is limited-memory BFGS, for a loss that is the same at each evaluation. Its state is two
// vectors as long as all the parameters together, and two more for each iteration that it
// remembers. The parameters must be on one device. It is safe from any goroutine.
type LBFGS struct {
	mu       sync.Mutex
	settings settings
	params   []*tensor.Tensor
	stepping bool // the lock is not held meanwhile, since the loss function may print or save

	iterations int
	move, grad *tensor.Tensor // the last iteration's, and where it began
	history    []pair
}

// A pair is a move, and the change in the gradient that came with it.
type pair struct {
	move, change *tensor.Tensor
	curvature    float64 // their dot product
}

// NewLBFGS returns L-BFGS. The usual learning rate is 1.
// Options: [StrongWolfe], [MaxIterations], [MaxEvaluations], [History], [Tolerances].
func NewLBFGS(params []*tensor.Tensor, lr float64, options ...Option) *LBFGS {
	s := settings{Kind: lbfgs, LR: lr, MaxIterations: 20, History: 100, GradTolerance: 1e-7, ChangeTolerance: 1e-9}
	return &LBFGS{settings: newOptimizer(s, params, options).settings, params: slices.Clone(params)}
}

// StrongWolfe has L-BFGS search along each direction for a step that meets the strong Wolfe
// conditions. Without it, the step is the learning rate.
func StrongWolfe() Option {
	return Option{"StrongWolfe", []string{lbfgs}, func(s *settings) { s.StrongWolfe = true }}
}

// MaxIterations limits the iterations in one step of L-BFGS. The default is 20.
func MaxIterations(n int) Option {
	return Option{"MaxIterations", []string{lbfgs}, func(s *settings) { s.MaxIterations = n }}
}

// MaxEvaluations ends a step of L-BFGS after the iteration by which it has computed the loss
// that often. The default, or 0, is 1.25 times [MaxIterations].
func MaxEvaluations(n int) Option {
	return Option{"MaxEvaluations", []string{lbfgs}, func(s *settings) { s.MaxEvaluations = n }}
}

// History is how many iterations L-BFGS remembers. The default is 100.
func History(n int) Option {
	return Option{"History", []string{lbfgs}, func(s *settings) { s.History = n }}
}

// Tolerances end a step of L-BFGS once no element of the gradient is beyond grad, or once the
// loss or the parameters change by less than change. The defaults are 1e-7 and 1e-9.
func Tolerances(grad, change float64) Option {
	return Option{"Tolerances", []string{lbfgs}, func(s *settings) { s.GradTolerance, s.ChangeTolerance = grad, change }}
}

func (s *settings) checkLBFGS(op string) {
	within(op, "number of iterations", float64(s.MaxIterations), 1, math.MaxFloat64)
	within(op, "number of evaluations", float64(s.MaxEvaluations), 0, math.MaxFloat64)
	within(op, "length of the history", float64(s.History), 1, math.MaxFloat64)
	within(op, "gradient's tolerance", s.GradTolerance, 0, math.MaxFloat64)
	within(op, "tolerance of change", s.ChangeTolerance, 0, math.MaxFloat64)
}

// String gives the learning rate and the numbers of iterations and parameter tensors.
func (o *LBFGS) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return fmt.Sprintf("LBFGS(lr %v, iterations %d, tensors %d)", o.settings.LR, o.iterations, len(o.params))
}

// LR returns the learning rate.
func (o *LBFGS) LR() float64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.settings.LR
}

// SetLR sets the learning rate for the steps that follow.
func (o *LBFGS) SetLR(lr float64) {
	within("SetLR", "learning rate", lr, 0, math.MaxFloat64)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settings.LR = lr
}

// Free releases the state now. The next step is then like the first.
func (o *LBFGS) Free() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.mustBeIdle("Free")
	o.set(0, nil, nil, nil)
}

func (o *LBFGS) mustBeIdle(op string) {
	if o.stepping {
		fail(op, tensor.ErrValue, "a step of the same optimiser is under way")
	}
}

func (o *LBFGS) vectors() []*tensor.Tensor {
	return append(lists.FlatMap(o.history, func(p pair) []*tensor.Tensor { return []*tensor.Tensor{p.move, p.change} }), o.move, o.grad)
}

// set is called with the lock.
func (o *LBFGS) set(iterations int, move, grad *tensor.Tensor, history []pair) {
	old := o.vectors()
	o.iterations, o.move, o.grad, o.history = iterations, move, grad, history
	freeExcept(old, o.vectors())
}

// Step runs up to [MaxIterations] iterations, each of which takes the gradient of loss at least
// once, as tensor.Grad does. It returns the loss as it was before them. If it panics or is
// interrupted, the parameters and the state are those of the last whole iteration.
func (o *LBFGS) Step(loss func() *tensor.Tensor) float64 {
	r := o.begin(loss)
	defer r.end()
	r.followParams()
	r.here = r.evaluate()
	first, limit := r.here.loss, r.MaxEvaluations
	if limit == 0 {
		limit = max(r.MaxIterations, r.MaxIterations+r.MaxIterations/4) // which may overflow
	}
	for n := 1; !(largest(r.here.grad) <= r.GradTolerance); n++ {
		before := r.here.loss
		if !r.iterate(limit-r.evaluations) || n == r.MaxIterations {
			break
		}
		if !r.StrongWolfe {
			r.here = r.evaluate()
		}
		r.keepOnly(r.here.grad)
		if r.evaluations >= limit || largest(o.move) <= r.ChangeTolerance || math.Abs(r.here.loss-before) < r.ChangeTolerance {
			break
		}
	}
	return first
}

// A run is one call of Step.
type run struct {
	settings
	o           *LBFGS
	loss        func() *tensor.Tensor
	on          tensor.Maker
	length      int
	here        point
	evaluations int
	temps       scratch.List // may have vectors that have since become state
}

// A point is a place along a direction.
type point struct {
	step, loss, slope float64
	grad              *tensor.Tensor
}

func (o *LBFGS) begin(loss func() *tensor.Tensor) *run {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.mustBeIdle("Step"); len(o.params) == 0 {
		fail("Step", tensor.ErrValue, "the optimiser has no parameters; make it with NewLBFGS")
	}
	if loss == nil {
		fail("Step", tensor.ErrValue, "the function is nil")
	}
	r, dtype := &run{settings: o.settings, o: o, loss: loss}, tensor.Float32
	for i, p := range o.params {
		if r.length += floatInfo("Step", "parameter", i, p).Len(); p.Device() != o.params[0].Device() {
			fail("Step", tensor.ErrDevice, "parameters 0 and %d are on %v and %v, and L-BFGS wants one device", i, o.params[0].Device(), p.Device())
		}
		if writable("Step", p).Free(); p.DType() == tensor.Float64 {
			dtype = tensor.Float64
		}
	}
	r.on, o.stepping = tensor.On(o.params[0].Device()).Of(dtype), true
	return r
}

func (r *run) end() {
	r.keepOnly()
	r.o.mu.Lock()
	defer r.o.mu.Unlock()
	r.o.stepping = false
}

// keepOnly frees the temporaries but for these, and the state.
func (r *run) keepOnly(kept ...*tensor.Tensor) {
	freeExcept(r.temps, append(r.o.vectors(), kept...))
	r.temps = slices.Clone(kept)
}

// followParams gives the state the device and the dtype that the parameters now have.
func (r *run) followParams() {
	like := r.temps.Add(r.on.Zeros(0))
	for _, v := range r.o.vectors() {
		if v != nil && (v.Device() != like.Device() || v.DType() != like.DType()) {
			moved := r.temps.Add(r.on.Zeros(r.length))
			moved.Assign(v)
			core.Replace("Step", (*core.Tensor)(v), (*core.Tensor)(moved))
		}
	}
}

// eachPart calls f with each parameter's index, and its part of a vector.
func (r *run) eachPart(vector *tensor.Tensor, f func(i int, part *tensor.Tensor)) {
	var views scratch.List
	defer views.Free()
	at := 0
	for i, p := range r.o.params {
		f(i, views.Add(views.Add(vector.Slice(0, at, at+p.Size())).Reshape(p.Shape()...)))
		at += p.Size()
	}
}

// flatten joins a tensor for each parameter, with zeros for nil.
func (r *run) flatten(tensors []*tensor.Tensor) *tensor.Tensor {
	vector := r.temps.Add(r.on.Zeros(r.length))
	r.eachPart(vector, func(i int, part *tensor.Tensor) {
		if tensors[i] != nil {
			part.Assign(tensors[i])
		}
	})
	return vector
}

// place sets the parameters. It allocates nothing, and an interrupt waits for it.
func (r *run) place(vector *tensor.Tensor) {
	defer callctx.Bind(callctx.Current().Uninterruptible()).Restore()
	r.eachPart(vector, func(i int, part *tensor.Tensor) {
		if p := r.o.params[i]; !isFrozen(p) {
			p.Assign(part)
		}
	})
}

func (r *run) evaluate() point {
	loss, grads := tensor.Grad(r.o.params, r.loss)
	results := append(scratch.List{loss}, grads...)
	defer results.Free()
	for _, g := range grads {
		if g != nil {
			core.RefuseUnsetMode("Step", (*core.Tensor)(g))
		}
	}
	r.evaluations++
	return point{loss: loss.Item(), grad: r.flatten(grads)}
}

// iterate moves the parameters, unless it finds no way down. It may use that many evaluations, and one more.
func (r *run) iterate(budget int) (moved bool) {
	o, start := r.o, r.here
	history, step := o.history, r.LR
	if o.iterations == 0 {
		step *= min(1, 1/r.temps.Add(r.temps.Add(start.grad.Abs()).Sum()).Item())
	} else {
		p := pair{move: o.move, change: r.temps.Add(start.grad.Sub(o.grad))}
		if p.curvature = dot(p.change, p.move); p.curvature > 1e-10 {
			history = append(slices.Clone(history[max(0, len(history)+1-r.History):]), p)
		}
	}
	direction := r.direction(history)
	start.step, start.slope = 0, dot(start.grad, direction)
	var origin *tensor.Tensor
	if moved = !(start.slope > -r.ChangeTolerance); moved {
		origin = r.flatten(o.params)
	}
	if moved && r.StrongWolfe {
		r.here = r.search(origin, direction, start, step, budget)
		step = r.here.step
	}
	core.Commit(func() {
		if moved {
			addScaled(origin, direction, step)
			r.place(origin)
		}
		direction.MulInPlace(step)
		o.mu.Lock()
		defer o.mu.Unlock()
		o.set(o.iterations+1, direction, start.grad, history)
	})
	return moved
}

// direction multiplies the negated gradient by the inverse Hessian that the history implies.
func (r *run) direction(history []pair) *tensor.Tensor {
	d, shares := r.temps.Add(r.here.grad.Neg()), make([]float64, len(history))
	for i, p := range slices.Backward(history) {
		shares[i] = dot(p.move, d) / p.curvature
		addScaled(d, p.change, -shares[i])
	}
	if n := len(history); n > 0 {
		d.MulInPlace(history[n-1].curvature / dot(history[n-1].change, history[n-1].change))
	}
	for i, p := range history {
		addScaled(d, p.move, shares[i]-dot(p.change, d)/p.curvature)
	}
	return d
}

func dot(a, b *tensor.Tensor) float64 {
	product := a.Dot(b)
	defer product.Free()
	return product.Item()
}

// largest returns the greatest magnitude in a vector.
func largest(v *tensor.Tensor) float64 {
	var temps scratch.List
	defer temps.Free()
	if v.Size() == 0 {
		return 0
	}
	return max(temps.Add(v.Max()).Item(), -temps.Add(v.Min()).Item())
}
