package attr

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// MaxPosition bounds positions in a sequence, so that sums of them cannot overflow.
const MaxPosition = math.MaxInt / 4

// Scoring says how attention weighs its keys, masks apart. Key j is at position j, and
// query i at Start+i.
type Scoring struct {
	Scale  float64
	Causal bool // a query sees no key after it
	Window int  // nor, unless this is 0, one that is so far from it or further
	Start  int

	// Dropout draws for the weights as it would for a dense tensor of them.
	Rate   float64
	Stream Stream
	First  int
}

// Reach returns how far a query sees: to the keys from its index plus back, up to its
// index plus ahead, exclusive.
func (s *Scoring) Reach() (back, ahead int) {
	window := 2 * MaxPosition
	if s.Window > 0 {
		window = min(window, s.Window)
	}
	if s.Causal {
		return s.Start - window + 1, s.Start + 1
	}
	return s.Start - window + 1, s.Start + window
}

// Keeping returns the least draw that dropout keeps, and what it multiplies that weight by.
func (s *Scoring) Keeping() (threshold uint64, gain float64) {
	if s.Rate < 1 {
		gain = 1 / (1 - s.Rate)
	}
	return uint64(s.Rate * (1 << 32)), gain
}

// AttentionShape has the sizes of attention. A head is one matrix of queries, and a
// group is the neighbouring heads that have the same keys and values.
type AttentionShape struct {
	Batch          []int // the axes before the matrices. There is at least one, and the last is of heads.
	Group          int   // heads in each
	Queries, Keys  int
	Width, Outputs int // of a key, and of a value
}

// Heads counts them over the whole batch.
func (s *AttentionShape) Heads() int { return array.Product(s.Batch) }

// Groups counts them over the whole batch.
func (s *AttentionShape) Groups() int { return s.Heads() / s.Group }

// EachAxis visits the axes along which groups lie, from the last, with an operand's stride.
func (s *AttentionShape) EachAxis(v *array.View, visit func(size, stride int)) {
	last := len(s.Batch) - 1
	stride := v.BroadcastStride(last, last+3)
	if s.HeadStride(v) != 0 {
		stride *= s.Group
	}
	visit(s.Batch[last]/s.Group, stride)
	for axis := last - 1; axis >= 0; axis-- {
		visit(s.Batch[axis], v.BroadcastStride(axis, last+3))
	}
}

// HeadStride returns an operand's stride within a group.
func (s *AttentionShape) HeadStride(v *array.View) int {
	if axis := v.Rank() - 3; axis >= 0 && v.Shape[axis] == s.Batch[len(s.Batch)-1] {
		return v.BroadcastStride(0, 3)
	}
	return 0
}

// An Attention is one use of attention, or of its gradient. Views have any strides and
// are broadcast to the batch. Those that are absent are zero.
type Attention struct {
	Scoring
	AttentionShape
	Query             array.View
	Key, Value        []array.View // in pages, which follow one another. The gradient takes one.
	Bias, Allow, Hide array.View

	// Stats is dense, and has for each query its greatest score and the reciprocal of the sum
	// of exp(score - greatest), or zeros if it sees no key. Their logarithm in one number
	// would lose the sum beside a large score.
	Out, Stats array.View

	Grad                        array.View // of Out
	DQuery, DKey, DValue, DBias array.View // the elements of a row are consecutive, and DBias starts as zeros
}

// Rotary describes rotary embeddings: pair i of the first Width elements of a vector at
// position p turns by p·Base^(-2i/Width).
type Rotary struct {
	Base        float64
	Width       int
	Start       int  // is added to each position
	Interleaved bool // a pair is neighbours, and not Width/2 apart
	Inverse     bool // turn the other way
}

// Pairing returns the distance from a pair to the next, and that between its elements.
func (r Rotary) Pairing() (step, gap int) {
	if r.Interleaved {
		return 2, 1
	}
	return 1, r.Width / 2
}
