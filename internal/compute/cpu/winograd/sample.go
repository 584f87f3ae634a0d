package winograd

import (
	"math"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// A Sample tells an outlier from the top of a wide range, such as the gradients of a
// confident network have: nothing in the operand leads up to it. It is drawn when
// first needed, which for most data is never.
type Sample[T isa.Float] struct {
	Data            []T
	Channels, Plane int
	Planar          bool // channels are planes, and not side by side

	once  sync.Once
	sizes []size // of some pixels, ascending, with no zeros
}

// scattered returns the i-th of some places in [0, n). It steps by the golden ratio,
// which falls in step with no axis.
func scattered(i, n int) int { return int(float64(uint32(i+1)*0x9e3779b9) * 0x1p-32 * float64(n)) }

func (s *Sample[T]) draw() {
	const pixels, channels = 128, 16
	for i := range pixels {
		pixel, top := scattered(i, len(s.Data)/s.Channels), size(0)
		first, stride := pixel*s.Channels, 1
		if s.Planar {
			first, stride = pixel/s.Plane*s.Channels*s.Plane+pixel%s.Plane, s.Plane
		}
		for k := range channels {
			top = max(top, sizeOf(s.Data[first+k*s.Channels/channels*stride]))
		}
		if top != 0 {
			s.sizes = append(s.sizes, top)
		}
	}
	slices.Sort(s.sizes)
}

// apart reports whether the way from one size up to another has a gap that no pixel fills.
func (s *Sample[T]) apart(low, high size) bool {
	_, doubling := sizeBits[T]()
	for low < high && high-low > gapDoublings*doubling {
		s.once.Do(s.draw)
		beyond, _ := slices.BinarySearch(s.sizes, low+gapDoublings*doubling)
		if beyond == 0 || s.sizes[beyond-1] <= low {
			return true
		}
		low = s.sizes[beyond-1]
	}
	return false
}

// Excludes reports whether the operand's largest magnitude may be an outlier. It may
// if the sample has nothing else, as when nearly all data are missing.
func (s *Sample[T]) Excludes(largest float64) bool {
	s.once.Do(s.draw)
	top := sizeOf(T(largest))
	return len(s.sizes) == 0 || s.sizes[0] == top || s.apart(s.sizes[0], top)
}

// WeightLimit returns the magnitude above which one of some 3×3 kernels' weights is an
// outlier. It goes by the large ones, since training leaves many that are all but zero.
func WeightLimit[T isa.Float](kernels []T) float64 {
	_, large := spread(kernels)
	return large * (1 << weightDoublings)
}

// ProductLimit returns the magnitude above which a term of the gradient of some 3×3
// kernels has spoilt it. It goes by the small sums, since the others may have that term.
func ProductLimit[T isa.Float](sums []T) float64 {
	small, _ := spread(sums)
	return small * (1 << productDoublings)
}

// spread returns the magnitudes that about a ninth of some weights are under, and over.
// It takes every tap alike, and no zeros.
func spread[T isa.Float](kernels []T) (small, large float64) {
	const taps, wanted, tries = 9, 36, 360
	found := make([]uint64, 0, wanted)
	for i := 0; i < tries && len(found) < wanted; i++ {
		if v := float64(kernels[scattered(i, len(kernels)/taps)*taps+i%taps]); v != 0 {
			found = append(found, math.Float64bits(math.Abs(v)))
		}
	}
	if len(found) == 0 {
		return 0, 0
	}
	slices.Sort(found)
	last := len(found) - 1
	return math.Float64frombits(found[last/taps]), math.Float64frombits(found[last-last/taps])
}
