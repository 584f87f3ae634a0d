package driver

import (
	"cmp"
	"errors"
	"sync"
)

// An Element is a type that the libraries compute with. native.h has the same list.
type Element int32

// Halves are added up in float32.
const (
	Float32 Element = iota
	Float64
	Float16
	BFloat16
)

// A Gemm is the shape of C = A·B, for a batch of column-major matrices. Strides count elements.
type Gemm struct {
	In, Out                   Element // of A and B; of C and the bias
	M, N, K, Batch            int32
	LeadA, LeadB, LeadC       int64
	StrideA, StrideB, StrideC int64
	TransposeA, TransposeB    bool
}

// A Conv is the shape of a convolution of dense operands, whose channels come before their axes.
// Those are the input, the weight and the result, in that order.
type Conv struct {
	Element                         Element
	Computed                        int32 // which operand
	ChannelsLast                    bool  // in that one alone
	Axes                            int64
	Shapes                          [3][5]int64
	Before, After, Stride, Dilation [3]int64 // the first two are padding
}

// A Call is the memory for a Gemm or a Conv.
type Call struct {
	Operands  [4]Ptr // the fourth is a Gemm's bias, with an element for each row of C, or 0
	Work      Ptr    // aligned to 256 bytes
	WorkBytes int64
	Adds      bool // the sums start from what the output holds
}

// terms are all that an algorithm is chosen by, beside the shape.
type terms struct {
	workBytes  int64
	alignments [4]uint8 // in bytes, or 0 for no operand
	adds, tf32 bool
}

func (c *Call) terms() terms {
	t := terms{workBytes: c.WorkBytes, adds: c.Adds, tf32: TF32()}
	for i, p := range c.Operands {
		// No kernel needs more than 16 bytes. The pool gives more, so this depends only on a view's offset.
		t.alignments[i] = uint8(min(p&-p, 16))
	}
	return t
}

// An outcome is how a call of a library ended. native.h has the same list.
type outcome int

const (
	done outcome = iota
	declined
	starved // of memory
	failed  // with the context
)

// mostPlans bounds the host's memory that a library keeps for shapes that it has met.
const mostPlans = 2048

// A planner is a library's handle on one GPU, and the plans made with it.
type planner[Shape comparable] struct {
	family   family
	makePlan func(c *context, handle uintptr, shape Shape, t terms) (uintptr, outcome)

	mu     sync.Mutex
	handle uintptr                    // 0 if the library does not start on this card
	plans  map[problem[Shape]]uintptr // 0 for what it declines; nil until it is started
}

type problem[Shape comparable] struct {
	shape Shape
	terms terms
}

// Multiply has cuBLASLt queue a product. It reports false if there is none, or it declines.
// The output is then undefined. For a lack of memory it returns an error instead, so
// that no result depends on how full the card is.
func (g *GPU) Multiply(shape *Gemm, c *Call) (bool, error) {
	if _, err := BLASLibrary(); err != nil || !g.computes(shape.In) {
		return false, nil
	}
	return g.blas.run(g, problem[Gemm]{*shape, c.terms()}, *c)
}

// Convolve is Multiply for cuDNN.
func (g *GPU) Convolve(shape *Conv, c *Call) (bool, error) {
	if _, err := DNNLibrary(); err != nil || !g.computes(shape.Element) {
		return false, nil
	}
	return g.dnn.run(g, problem[Conv]{*shape, c.terms()}, *c)
}

func (g *GPU) computes(e Element) bool { return e != BFloat16 || g.Major >= 8 }

// errDeclined is seen only for a call that a batch held back, since its caller has gone on.
var errDeclined = errors.New("a library declined a call that it had taken before; run it again")

func (p *planner[Shape]) run(g *GPU, key problem[Shape], c Call) (bool, error) {
	// What has no plan must not reach callLibrary, where it would cut a batch in two.
	if refused, err := p.refuses(g, key); refused || err != nil {
		return false, err
	}
	err := g.callLibrary(libraryCall{key, c, func(on stream) error { return p.queue(g, key, on, &c) }})
	if err != nil {
		if refused, _ := p.refuses(g, key); refused {
			return false, nil
		}
	}
	return err == nil, err
}

func (p *planner[Shape]) refuses(g *GPU, key problem[Shape]) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	plan, err := p.plan(g, key)
	return plan == 0 && err == nil, err
}

func (p *planner[Shape]) queue(g *GPU, key problem[Shape], on stream, c *Call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	plan, err := p.plan(g, key)
	if plan == 0 {
		return cmp.Or(err, errDeclined)
	}
	o := g.runPlan(p.family, on, p.handle, plan, c)
	if err := g.obstacle(p.family, o); err != nil || o == done {
		return err
	}
	if on == g.stream { // and so it is not only the capture that was refused
		g.frees.Add(1)
		g.forgetPlan(p.family, plan)
		p.plans[key] = 0
	}
	return errDeclined
}

// plan finds or makes one. It is 0 if the library declines.
func (p *planner[Shape]) plan(g *GPU, key problem[Shape]) (uintptr, error) {
	if p.plans == nil {
		handle, o := g.startLibrary(p.family)
		if err := g.obstacle(p.family, o); err != nil {
			return 0, err
		}
		p.handle, p.plans = handle, map[problem[Shape]]uintptr{}
	}
	plan, known := p.plans[key]
	if !known && p.handle != 0 {
		var o outcome
		plan, o = p.makePlan(&g.context, p.handle, key.shape, key.terms)
		if err := g.obstacle(p.family, o); err != nil {
			return 0, err
		}
		for other := range p.plans {
			if len(p.plans) < mostPlans {
				break
			}
			g.frees.Add(1)
			g.forgetPlan(p.family, p.plans[other])
			delete(p.plans, other)
		}
		p.plans[key] = plan
	}
	return plan, nil
}

// obstacle returns the error behind an outcome that says nothing of what a library can do.
func (g *GPU) obstacle(f family, o outcome) error {
	switch o {
	case starved:
		return failure(outOfMemory, "running "+f.String())
	case failed: // the driver names the cause
		_, _, err := g.Memory()
		return err
	}
	return g.Lost()
}
