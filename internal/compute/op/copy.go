package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// copies is embedded by ops whose output has the values of their input.
type copies struct{ savesNothing }

func (copies) CPU(r *Run)           { cpu.Copy(r.Ctx, r.Out[0], r.In[0]) }
func (copies) Backward(b *Backward) { b.Set(0, b.Grad(0)) }

// Clone makes a dense copy.
type Clone struct{ copies }

func (Clone) Infer(s *Inference) { s.likeInput() }
func (Clone) GPU(r *Run)         { cuda.Copy(r.Stream, r.Out[0], r.In[0]) }

// Cast makes a dense copy in another dtype.
type Cast struct {
	copies
	DType array.DType
}

func (Cast) Name() string         { return "As" }
func (o Cast) Infer(s *Inference) { s.Result(o.DType, s.In[0].Shape) }
func (Cast) GPU(r *Run)           { cuda.Copy(r.Stream, r.Out[0], r.In[0]) }

// Transfer makes a dense copy on another device. It is the one op whose output
// is not on the device of its input.
type Transfer struct {
	copies
	From, To *pool.Device
}

func (Transfer) Name() string       { return "To" }
func (Transfer) Infer(s *Inference) { s.likeInput() }

func (o Transfer) Backward(b *Backward) {
	b.Set(0, b.Apply(Transfer{From: o.To, To: o.From}, b.Grad(0)))
}
