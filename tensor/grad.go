package tensor

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
)

// Grad calls f, whose result must be a single float, and returns that result and
// its gradient for each parameter. A parameter that it does not depend on gets zeros,
// but it is an error if f uses none of them. One that nn.Freeze has frozen gets nil.
//
// What f, and goroutines that it starts, compute from the parameters is followed.
// So is any view of a parameter, whenever it was made, unless through Detach. Any
// other value computed beforehand is a constant. Other goroutines are not recorded,
// and it is an error if the result depends on what one computes from the parameters
// meanwhile.
//
// In-place changes are followed too, unless made through Detach. It is an error to
// change a parameter in any other way inside f, or a value that a gradient still needs.
//
// Each value kept for the backward pass is released once that has used it, and
// nothing is kept when Grad returns or panics. Goroutines may take gradients of
// the same parameters at once. If memory runs out, kept values are dropped and later
// computed again, which gives the same gradients to the bit.
//
// Grad may be called inside Grad, to any depth. The outer one follows the inner one's
// function and its backward pass, so the inner gradients can be part of the outer loss.
func Grad(params []*Tensor, f func() *Tensor) (loss *Tensor, grads []*Tensor) {
	checkFunc("Grad", f)
	live := unfrozenOf("Grad", params)
	result, all := core.Grad("Grad", live.pick(params), func() *core.Tensor { return f().core() })
	return (*Tensor)(result), live.spread(all)
}

// unfrozen says which of some parameters are followed.
type unfrozen struct {
	places []int
	of     int
}

func unfrozenOf(name string, params []*Tensor) unfrozen {
	u := unfrozen{make([]int, 0, len(params)), len(params)}
	for i, p := range params {
		if !p.core().Has(core.Frozen) {
			u.places = append(u.places, i)
		}
	}
	if len(u.places) == 0 && len(params) > 0 {
		panic(errs.Errorf(name, ErrGrad, "every parameter is frozen; call nn.Unfreeze"))
	}
	return u
}

// pick returns the part of a list, which has a tensor for each parameter, that is for those followed.
func (u unfrozen) pick(all []*Tensor) []*core.Tensor {
	return lists.Map(u.places, func(i int) *core.Tensor { return all[i].core() })
}

// spread is the reverse of pick, with nil for a frozen parameter.
func (u unfrozen) spread(picked []*core.Tensor) []*Tensor {
	all := make([]*Tensor, u.of)
	for k, i := range u.places {
		all[i] = (*Tensor)(picked[k])
	}
	return all
}

// Checkpoint returns f's result. Inside Grad it trades time for memory: the
// values that f computes are not kept for the backward pass, which computes them
// again.
//
//	x = tensor.Checkpoint(func() *tensor.Tensor { return block.Forward(x) })
//
// f is called only once. What runs again is the record of its ops, so random draws
// are the same and other effects, such as a batch norm's update, are not repeated.
// The tensors that f reads must not be changed in place until Grad returns.
func Checkpoint(f func() *Tensor) (result *Tensor) {
	checkFunc("Checkpoint", f)
	core.Checkpoint(func() { result = f() })
	return result
}

func checkFunc(name string, f func() *Tensor) {
	if f == nil {
		panic(errs.Errorf(name, ErrValue, "the function is nil"))
	}
}
