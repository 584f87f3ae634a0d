// Package convgrad is the gradients of conv's convolution for the input and the
// weights, on processors with AVX2 or AVX-512.
//
// A task turns a box of the images so that channels lie across the lanes of
// vectors, and padding is real zeros. Every tap of every position is then a fixed
// offset away, and one kernel, led by tables of offsets, does all the sums with no
// patch matrix. Where groups have few channels, as in a depthwise convolution, the
// lanes go across groups instead. Most 3×3 kernels use Winograd's algorithm.
//
// What would leave most lanes or most of a box unused goes to conv's own gradients,
// as everything does on other processors. The invariants are conv's, and:
//   - The shape alone decides the order of each sum. The thread count decides only
//     where channels are cut.
//   - A Winograd result that is not all finite, or whose operands have outliers, is
//     computed again directly, so those values reach only what they should.
package convgrad

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/conv"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/window"
)

//go:generate go run ../asmgen
//go:generate go run ../asmgen -avx512

// A method computes one gradient of one shape, from dy and the other operand.
type method[T isa.Float] struct {
	workspace int
	// run reports false if the next method must be used instead.
	run func(ctx *callctx.Context, result, dy, other, work []T) bool
}

func workspaceOf[T isa.Float](methods []method[T]) (most int) {
	for _, m := range methods {
		most = max(most, m.workspace)
	}
	return most
}

func runFirst[T isa.Float](ctx *callctx.Context, methods []method[T], result, dy, other, work []T) {
	for _, m := range methods {
		if m.run(ctx, result, dy, other, work) {
			return
		}
	}
}

// fallBack makes one of conv's gradients the only method.
func fallBack[T isa.Float](s window.Conv, workspace int, grad func(ctx *callctx.Context, s window.Conv, result, dy, other, work []T)) []method[T] {
	return []method[T]{{workspace, func(ctx *callctx.Context, result, dy, other, work []T) bool {
		grad(ctx, s, result, dy, other, work)
		return true
	}}}
}

// inputMethods returns the methods to try, in order.
func inputMethods[T isa.Float](s window.Conv) []method[T] {
	direct := newDirectInput[T](s)
	if direct == nil {
		return fallBack(s, conv.InputGradWorkspace[T](s), conv.InputGrad[T])
	}
	if winogradPays(direct.layer, s.H.Size, s.W.Size) {
		transformed := newWinogradInput(direct.layer)
		return []method[T]{{transformed.Workspace(), transformed.run}, {direct.Workspace(), direct.run}}
	}
	return []method[T]{{direct.Workspace(), direct.run}}
}

func weightMethods[T isa.Float](s window.Conv) []method[T] {
	direct := newDirectWeight[T](s)
	if direct == nil {
		return fallBack(s, conv.WeightGradWorkspace[T](s), conv.WeightGrad[T])
	}
	if winogradPays(direct.layer, s.H.Out(), s.W.Out()) {
		transformed := newWinogradWeight(direct.layer)
		return []method[T]{{transformed.Workspace(), transformed.run}, {direct.Workspace(), direct.run}}
	}
	return []method[T]{{direct.Workspace(), direct.run}}
}

// InputWorkspace returns the workspace that Input wants. It may include a
// rearranged copy of the weights.
func InputWorkspace[T isa.Float](s window.Conv) int { return workspaceOf(inputMethods[T](s)) }

// Input sets dx to the gradient of the input, given dy, that of the output.
func Input[T isa.Float](ctx *callctx.Context, s window.Conv, dx, dy, weight, work []T) {
	s.MustFit(len(dx), len(weight), len(dy))
	runFirst(ctx, inputMethods[T](s), dx, dy, weight, work)
}

// WeightWorkspace returns the workspace that Weight wants.
func WeightWorkspace[T isa.Float](s window.Conv) int { return workspaceOf(weightMethods[T](s)) }

// Weight sets dWeight to the gradient of the weights, given dy, that of the output.
func Weight[T isa.Float](ctx *callctx.Context, s window.Conv, dWeight, dy, x, work []T) {
	s.MustFit(len(x), len(dWeight), len(dy))
	runFirst(ctx, weightMethods[T](s), dWeight, dy, x, work)
}
