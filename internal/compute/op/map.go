package op

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// A Func is the record of an element-wise function. Map applies it. It is a variable
// made by unary, binary or ternary, from a rule for dtypes, a kernel for the CPU, one
// for a GPU, and the gradient of each operand. The variable names it.
type Func struct {
	name     string
	arity    int
	rule     typeRule
	loops    cpu.Loops
	forms    *cuda.Forms
	partials []partial // one for each operand, or none if there is no gradient
	isFused  bool      // it is a partial, with no variable of its own
	plain    Op        // the Map with no constants, boxed once

	curvatures []curvature // if it is fused
}

// A typeRule says how a Func's dtypes follow from those of its operands.
type typeRule uint8

const (
	promoted  typeRule = iota // the operands' common dtype
	ordering                  // the same, for a result that is one of the operands
	partially                 // the same, but some integer operands are an error
	floating                  // the same, with Float32 for integers
	comparing                 // computed in the common dtype, giving Bool
	logical                   // all operands are read as Bool
	selecting                 // the first operand is Bool, the others are promoted
)

// A partial is the gradient of one operand: a Func of some of the terms below.
// With no Func it is its one term, and with no terms it is zero.
type partial struct {
	f     *Func
	terms []term
}

type term uint8

const (
	first term = iota // operand
	second
	third
	result
	grad // of the result
	zero
)

func by(f *Func, terms ...term) partial { return partial{f, terms} }

// fused returns a partial with kernels of its own, which take grad and then the terms.
// Its name is the function's, and "Grad".
func fused(loops cpu.Loops, source gpu, terms ...term) partial {
	return fusedAs("", loops, source, terms...)
}

func fusedAs(name string, loops cpu.Loops, source gpu, terms ...term) partial {
	f := &Func{name: name, arity: 1 + len(terms), rule: floating, loops: loops, forms: source.Forms(), isFused: true}
	return by(f, append([]term{grad}, terms...)...)
}

var (
	passes   = partial{terms: []term{grad}}
	constant = partial{}
	itself   = new(Func) // in a partial, where a variable cannot refer to itself
)

type gpu = cuda.Func

var unary, binary, ternary = constructor(1), constructor(2), constructor(3)

func constructor(arity int) func(typeRule, cpu.Loops, gpu, ...partial) *Func {
	return func(rule typeRule, loops cpu.Loops, source gpu, partials ...partial) *Func {
		return &Func{arity: arity, rule: rule, loops: loops, forms: source.Forms(), partials: partials}
	}
}

func (f *Func) register(name string) {
	f.name, f.plain = name, Map{Func: f}
	register(f.plain)
	for i, p := range f.partials {
		if p.f == itself {
			f.partials[i].f = f
		} else if p.f != nil && p.f.isFused {
			p.f.register(cmp.Or(p.f.name, name+"Grad"))
		}
	}
}

// Exact reports whether the result is more than wrapped round if an integer operand is.
func (f *Func) Exact() bool { return f.rule == ordering || f.rule == partially || f.rule == selecting }

// Name returns the function's name.
func (f *Func) Name() string { return f.name }

// Arity returns how many operands the function takes.
func (f *Func) Arity() int { return f.arity }

// Op returns the op that applies f to tensors only.
func (f *Func) Op() Op { return f.plain }

// Map applies an element-wise function, with broadcasting. The operands that are
// not constants are its inputs, in order.
type Map struct {
	Func      *Func
	Constants [cpu.MaxOperands]array.Scalar
}

func (m Map) Name() string { return m.Func.name }

// Inputs returns how many inputs the op takes.
func (m Map) Inputs() int { return m.input(m.Func.arity) }

// Op returns m as an Op, which allocates only if it has constants.
func (m *Map) Op() Op {
	if m.Constants == (Map{}).Constants {
		return m.Func.plain
	}
	return *m
}

// Loop returns the CPU loop for inputs that all have the given dtype, if that is
// a float and is the result's too. Otherwise it returns nil.
func (m *Map) Loop(dtype array.DType) cpu.Loop {
	if !dtype.IsFloat() || m.Func.rule > floating {
		return nil
	}
	return m.Func.loops[dtype]
}

func (m *Map) isConstant(operand int) bool { return m.Constants[operand].DType() != 0 }

// isCondition reports whether an operand is Bool whatever the others are.
func (m *Map) isCondition(operand int) bool { return operand == 0 && m.Func.rule == selecting }

// input returns which input an operand is.
func (m *Map) input(operand int) (input int) {
	for earlier := range operand {
		if !m.isConstant(earlier) {
			input++
		}
	}
	return input
}

// ComputeType returns the dtype that the operands are converted to.
func (m *Map) ComputeType(spec func(input int) array.Spec) array.DType {
	var p array.Promotion
	for operand := range m.Func.arity {
		switch {
		case m.isCondition(operand):
		case m.isConstant(operand):
			p.AddScalar(m.Constants[operand])
		default:
			p.Add(spec(m.input(operand)))
		}
	}
	dtype := p.DType()
	switch m.Func.rule {
	case floating:
		return dtype.Floating()
	case logical:
		return array.Bool
	case comparing:
		// Integers are compared with the number itself, not with what is left of it.
		if c := m.Constants[1]; c.DType() != 0 && !spec(0).DType.IsFloat() && (c.DType().IsFloat() || !c.Fits(dtype)) {
			return c.DType()
		}
		// So is an integer with no axes, which the other's dtype may not hold.
		if m.Func.arity == 2 && !m.isConstant(0) && !m.isConstant(1) && !dtype.IsFloat() {
			return max(spec(0).DType, spec(1).DType)
		}
	}
	return dtype
}

func (m Map) Infer(s *Inference) {
	dtype := m.ComputeType(func(i int) array.Spec { return s.In[i] })
	if m.Func.loops[dtype.Computed()] == nil {
		s.Fail(errs.ErrDType, "not defined for %v; convert it with As", dtype)
	}
	var shape []int
	for operand := range m.Func.arity {
		if m.isConstant(operand) {
			if c := m.Constants[operand]; !c.Fits(dtype) {
				s.Fail(errs.ErrValue, "%v is out of range for %v", c, dtype)
			}
			continue
		}
		i := m.input(operand)
		combined, ok := array.Broadcast(s.In[i].Shape, shape)
		if !ok {
			s.Fail(errs.ErrShape, "shapes %v and %v do not broadcast: counting from the last axis, sizes must be equal or 1", shape, s.In[i].Shape)
		}
		shape = combined
		if m.isCondition(operand) && s.In[i].DType != array.Bool {
			s.Fail(errs.ErrDType, "the condition is %v, want bool", s.In[i].DType)
		}
	}
	for i := range s.In {
		if !m.isCondition(i) || m.isConstant(0) {
			s.Cast(i, m.readsAs(s.In[i], dtype, len(shape) > 0))
		}
	}
	if m.Func.rule == comparing {
		dtype = array.Bool
	}
	s.Result(dtype, shape)
}

// readsAs returns the dtype in which the kernel gets an input. Kernels mix halves with Float32,
// so a half is never copied to that. A single value that is broadcast keeps its precision, as a number does.
func (m *Map) readsAs(in array.Spec, dtype array.DType, shaped bool) array.DType {
	switch {
	case m.Func.rule == selecting:
	case dtype == array.Float32 && isHalf(in):
		return in.DType
	case dtype.IsHalf() && in.DType != dtype && in.Rank() == 0 && shaped && m.Func.rule != comparing:
		return array.Float32
	}
	return dtype
}

// RoundsTo reports whether the kernel can store its result straight into a narrower dtype.
func (m *Map) RoundsTo(narrower, result array.DType) bool {
	return narrower.IsHalf() && result == array.Float32 && m.Func.rule != selecting
}

// constant returns an operand for inputs of the dtype. Halves are compared with the half
// that is nearest to a number, as in PyTorch.
func (m *Map) constant(operand int, dtype array.DType) array.Scalar {
	if c := m.Constants[operand]; m.Func.rule == comparing && dtype.IsHalf() {
		return c.View(dtype).Scalar()
	}
	return m.Constants[operand]
}

func (m Map) MayOverwrite(in []array.Spec) bool {
	return m.Func.rule != partially || in[0].DType.IsFloat()
}

func (m Map) CPU(r *Run) {
	dtype := r.In[0].DType.Computed()
	if m.Func.rule == selecting {
		dtype = r.Out[0].DType
	}
	operands := r.In
	if len(r.In) < m.Func.arity {
		var all [cpu.MaxOperands]array.View
		operands = all[:m.Func.arity]
		for operand := range operands {
			if m.isConstant(operand) {
				operands[operand] = m.constant(operand, r.In[0].DType).View(dtype)
			} else {
				operands[operand] = r.In[m.input(operand)]
			}
		}
	}
	if loop := m.Func.loops[dtype]; dtype == array.Float32 && r.half() != 0 {
		cpu.MapWidened(r.Ctx, loop, r.Out[0], operands...)
	} else {
		cpu.Map(r.Ctx, loop, r.Out[0], operands...)
	}
}

func (m Map) GPU(r *Run) {
	var all [cuda.MaxOperands]cuda.Operand
	operands := all[:m.Func.arity]
	for operand := range operands {
		if m.isConstant(operand) {
			operands[operand].Constant = m.constant(operand, r.In[0].DType)
		} else {
			operands[operand].View = &r.In[m.input(operand)]
		}
	}
	dtype := cmp.Or(r.half(), r.In[0].DType)
	forms := m.gpuForms(dtype)
	forms.Check(r.Stream, r.Late, m.Func.name, dtype, operands)
	if m.Func.rule == selecting {
		cuda.Where(r.Stream, &r.Out[0], operands...)
	} else if !cuda.Map(r.Stream, forms, dtype, &r.Out[0], operands...) {
		panic(NoGPUKernel(m.Func.name, dtype.String()))
	}
}

func (m *Map) gpuForms(dtype array.DType) *cuda.Forms {
	if m.Func == Pow && m.isConstant(1) && dtype.IsFloat() {
		return cmp.Or(cheapPowers[m.Constants[1].Float()], m.Func.forms)
	}
	return m.Func.forms
}

func (m *Map) partial(input int) partial {
	for operand, p := range m.Func.partials {
		if !m.isConstant(operand) && m.input(operand) == input {
			return p
		}
	}
	panic(errs.Errorf(m.Name(), errs.ErrGrad, "it has no gradient"))
}

func (m Map) Saves(input int) (saved Saved) {
	if m.Func.isFused {
		return m.fusedSaves(input)
	}
	for _, t := range m.partial(input).terms {
		if t == result {
			saved |= SavedOutputs(0)
		} else if t < result && !m.isConstant(int(t)) {
			saved |= SavedInputs(m.input(int(t)))
		}
	}
	return saved
}

func (m Map) Backward(b *Backward) {
	if m.Func.isFused {
		m.fusedBackward(b)
		return
	}
	for i := range b.In {
		if !b.Needs(i) {
			continue
		}
		p := m.partial(i)
		values := make([]Value, len(p.terms))
		for k, t := range p.terms {
			values[k] = m.value(b, t)
		}
		if alone := !slices.Contains(b.Needed[:i], true) && !slices.Contains(b.Needed[i+1:], true); p.f != nil && alone && p.terms[0] == grad {
			o, in := mapOver(p.f, values)
			b.Set(i, b.Builder.ApplyLast(o, in...))
		} else if p.f != nil {
			b.Set(i, b.Map(p.f, values...))
		} else if len(values) > 0 {
			b.Set(i, values[0])
		}
	}
}

func (m *Map) value(b *Backward, t term) Value {
	switch {
	case t == grad:
		return b.Grad(0)
	case t == result:
		return b.Output(0)
	case t == zero:
		return Number(0)
	case m.isConstant(int(t)):
		return Const(m.Constants[t])
	}
	return b.Input(m.input(int(t)))
}
