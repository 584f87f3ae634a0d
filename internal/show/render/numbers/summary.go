package numbers

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/tensor"
)

// A Summary describes all of a tensor's elements.
type Summary struct {
	Range            // of the finite ones
	Mean             float64
	Least, Greatest  int64 // the range exactly, for integers
	NaNs, Infinities int
	Sampled          bool // the histogram is of some thousands of elements from all over

	total int // of the elements; while they are read, Mean is their sum over this, which cannot overflow
	// The sample, in one of these.
	floats   []float64
	integers []int64
}

// Histogram counts the sample in about so many equal bins. It returns nil if the
// values have no spread.
func (s Summary) Histogram(bins int) (counts []int) {
	switch {
	case s.Least < s.Greatest:
		// Each bin is as many whole numbers wide, or even values would look like a comb.
		span, width := uint64(s.Greatest-s.Least), uint64(1)
		if span >= uint64(2*bins) {
			width += span / uint64(bins)
		}
		counts = make([]int, span/width+1)
		for _, v := range s.integers {
			counts[uint64(v-s.Least)/width]++
		}
	case s.Lo < s.Hi:
		counts = make([]int, bins)
		s.Tally(counts, s.floats)
	default:
		return nil
	}
	// The extremes lie in these, though the sample may have missed them.
	counts[0], counts[len(counts)-1] = max(counts[0], 1), max(counts[len(counts)-1], 1)
	return counts
}

const (
	sampleSize = 1 << 14
	// blockSize elements stay in the cache from one pass to the next.
	blockSize = 4096
)

// Summarise reads each of a tensor's distinct elements once.
func Summarise(caller string, t *tensor.Tensor) Summary {
	view, repeats := core.Distinct(caller, (*core.Tensor)(t))
	defer view.Free()
	spec := view.Spec()
	s := Summary{Range: NoRange(), Least: math.MaxInt64, Greatest: math.MinInt64, total: spec.Len()}
	switch d := spec.DType; { // as the narrowest of these that holds it
	case array.Uint8.Holds(d):
		scan(&s, caller, view, d, addBytes)
	case array.Int32.Holds(d):
		scan(&s, caller, view, array.Int32, addIntegers[int32])
	case !d.IsFloat():
		scan(&s, caller, view, array.Int64, addIntegers[int64])
	case array.Float32.Holds(d):
		scan(&s, caller, view, array.Float32, addFloats[float32])
	default:
		scan(&s, caller, view, array.Float64, addFloats[float64])
	}
	if s.Least <= s.Greatest {
		s.Add(float64(s.Least), float64(s.Greatest))
	}
	if finite := s.total - s.NaNs - s.Infinities; finite > 0 {
		s.Mean = min(max(s.Mean*(float64(s.total)/float64(finite)), s.Lo), s.Hi)
	}
	s.NaNs, s.Infinities = s.NaNs*repeats, s.Infinities*repeats
	return s
}

func scan[T array.Number](s *Summary, caller string, t *core.Tensor, dtype array.DType, add func(*Summary, []T)) {
	step := (max(s.total, 1)-1)/sampleSize + 1
	done, next, jitter := 0, 0, uint64(1)
	sample := make([]T, 0, min(s.total, sampleSize))
	consume(caller, t, dtype, func(chunk []T) {
		for block := range slices.Chunk(chunk, blockSize) {
			add(s, block)
		}
		for next < done+len(chunk) {
			sample = append(sample, chunk[next-done])
			// One from anywhere in each step, since a fixed stride could keep to one column.
			jitter = jitter*6364136223846793005 + 1442695040888963407
			next = len(sample)*step + int(jitter>>33)%step
		}
		done += len(chunk)
	})
	if s.Sampled = step > 1; dtype.IsFloat() {
		s.floats = make([]float64, len(sample))
		vec.Convert(s.floats, sample)
	} else {
		s.integers = make([]int64, len(sample))
		vec.Convert(s.integers, sample)
	}
}

func addFloats[T float32 | float64](s *Summary, block []T) {
	if sum := vec.Sum(block); Finite(sum) {
		s.Mean += sum / float64(s.total)
		s.Add(float64(vec.ReduceMin(block)), float64(vec.ReduceMax(block)))
		return
	}
	for _, element := range block {
		switch v := float64(element); {
		case math.IsNaN(v):
			s.NaNs++
		case !Finite(v):
			s.Infinities++
		default:
			s.Mean += v / float64(s.total)
			s.Add(v)
		}
	}
}

func addIntegers[T uint8 | int32 | int64](s *Summary, block []T) {
	// The halves are summed apart, so that neither overflows.
	least, greatest, high, low := s.Least, s.Greatest, int64(0), int64(0)
	for _, element := range block {
		v := int64(element)
		least, greatest, high, low = min(least, v), max(greatest, v), high+v>>32, low+v&math.MaxUint32
	}
	high, low = high+low>>32, low&math.MaxUint32
	s.Least, s.Greatest = least, greatest
	s.Mean += (float64(high)*(1<<32) + float64(low)) / float64(s.total)
}

// addBytes takes eight at a time, in 16-bit lanes, while they are all within the
// range so far. That can widen only 256 times.
func addBytes(s *Summary, block []uint8) {
	const ones, lanes, guards = 0x0001000100010001, 0x00ff00ff00ff00ff, 0x0100010001000100
	if s.Least > s.Greatest || len(block)%8 != 0 {
		addIntegers(s, block)
		return
	}
	toLeast, greatest := uint64(256-s.Least)*ones, uint64(256+s.Greatest)*ones
	within, sum := uint64(guards), uint64(0)
	for rest := block; len(rest) >= 8; rest = rest[8:] {
		word := binary.LittleEndian.Uint64(rest)
		even, odd := word&lanes, word>>8&lanes
		within &= (even + toLeast) & (odd + toLeast) & (greatest - even) & (greatest - odd)
		sum += (even + odd) * ones >> 48
	}
	if within != guards {
		addIntegers(s, block)
		return
	}
	s.Mean += float64(sum) / float64(s.total)
}
