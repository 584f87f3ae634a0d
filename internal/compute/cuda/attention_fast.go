package cuda

import (
	"errors"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

var errNoTensorCores = errors.New("the card's compute capability is under 8.0")

// lacksTensorCores returns nil if the card can load the modules whose names end in _sm80.
func (s *Stream) lacksTensorCores() error {
	if s.gpu.Major < 8 {
		return errNoTensorCores
	}
	return nil
}

var halfAttentionFamilies = [...]*Family{array.BFloat16: bfloat16AttentionFamily, array.Float16: float16AttentionFamily}

const (
	fewQueries = 8 // and fewer are taken in parts

	// As in kernels/attention_split.cu.
	stepKeys, mostSplitWidth = 128, 256

	// As in kernels/attention_halves.h.
	mostHalvesWidth, mostHalvesLength = 128, 1 << 29
	halvesThreads                     = 128
)

// inVectors reports whether each row of a view is whole, aligned vectors of so many elements.
func inVectors(v *array.View, elements int) bool {
	last := v.Rank() - 1
	for axis, size := range v.Shape[:last] {
		if size > 1 && v.Strides[axis]%elements != 0 {
			return false
		}
	}
	return v.Strides[last] == 1 && v.Shape[last]%elements == 0 && Addr(v)%Ptr(elements*v.DType.Size()) == 0
}

// onTensorCores reports whether they compute a's result, and can take the other views with it.
func (s *Stream) onTensorCores(a *attr.Attention, others ...array.View) bool {
	dtype := a.Query.DType
	if !dtype.IsHalf() || a.Queries <= fewQueries || min(a.Keys, a.Width, a.Outputs) == 0 || max(a.Width, a.Outputs) > mostHalvesWidth ||
		max(a.Queries, a.Keys) >= mostHalvesLength || !s.uses(halfAttentionFamilies[dtype]) {
		return false
	}
	unfit := func(v array.View) bool {
		stride := v.BroadcastStride(0, 2)
		return v.DType != dtype || v.Len() == 0 || !inVectors(&v, 8) || max(stride, -stride) >= mostHalvesLength
	}
	return !slices.ContainsFunc(slices.Concat([]array.View{a.Query, a.Out}, a.Key, a.Value, others), unfit)
}

// forHeads returns the kernel for a's heads, of those for up to 64 and up to 128.
func forHeads(a *attr.Attention, narrow, wide *byDType) *kernel {
	if max(a.Width, a.Outputs) <= 64 {
		return narrow[a.Query.DType]
	}
	return wide[a.Query.DType]
}

// gradsOnTensorCores sets the means, and the gradients other than the bias's.
func gradsOnTensorCores(s *Stream, a *attr.Attention, args attentionArgs) {
	args.give(a, ofTarget, &a.DQuery)
	launchBlocks(s, forHeads(a, &queryGrads64Kernels, &queryGrads128Kernels), a.Heads()*attentionTiles(a.Queries), halvesThreads, &args)
	if a.DKey.DType == 0 && a.DValue.DType == 0 {
		return
	}
	args.give(a, ofTarget, &a.DKey)
	args.give(a, ofOut, &a.DValue)
	args.across = divisorOf(attentionTiles(a.Keys))
	launchBlocks(s, forHeads(a, &keyGrads64Kernels, &keyGrads128Kernels), a.Groups()*attentionTiles(a.Keys), halvesThreads, &args)
}

// splits reports whether sizes suit attendInParts.
func splits(s *attr.AttentionShape, computed array.DType) bool {
	return computed == array.Float32 && s.Queries <= fewQueries && min(s.Queries, s.Keys, s.Width, s.Outputs) > 0 &&
		max(s.Width, s.Outputs) <= mostSplitWidth && s.Width%4 == 0 && s.Outputs%4 == 0
}

func (s *Stream) inParts(a *attr.Attention) bool {
	unfit := func(v array.View) bool { return v.Len() == 0 || !inVectors(&v, 4) }
	return splits(&a.AttentionShape, a.Stats.DType) && a.Rate == 0 && s.uses(partsFamily) &&
		!slices.ContainsFunc(a.Key, unfit) && !slices.ContainsFunc(a.Value, unfit)
}

// partKeys returns how many keys a block takes. There are blocks enough to fill a card, and no more, which bounds the workspace.
func partKeys(s *attr.AttentionShape) int {
	const enough = 2048
	return stepKeys * ceilDiv(ceilDiv(s.Keys, stepKeys), max(1, enough/max(1, s.Groups()*ceilDiv(s.Group*s.Queries, 4))))
}

// partsWorkspace allows for pages that each end within a part.
func partsWorkspace(s *attr.AttentionShape, pages int) int64 {
	parts := ceilDiv(s.Keys, partKeys(s)) + pages - 1
	if parts == 1 {
		return 0
	}
	return room(s.Heads()*s.Queries*parts*(s.Outputs+2), 4)
}

// furtherStep returns how much further apart a page's groups lie than the first page's. It
// reports false unless one number says that, and they are otherwise alike, as a cache's are.
func furtherStep(a *attr.Attention, first, page *array.View) (int64, bool) {
	var strides []int
	a.EachAxis(first, func(_, stride int) { strides = append(strides, stride) })
	groups := make(extents, 0, usualRank)
	a.EachAxis(page, func(size, stride int) { groups, strides = groups.with(size, stride-strides[0]), strides[1:] })
	alike := page.DType == first.DType && (page.Shape[page.Rank()-2] == 1 || page.BroadcastStride(0, 2) == first.BroadcastStride(0, 2))
	return int64(groups.orOne()[0].strides[0]), alike && len(groups) <= 1
}

// attendInParts takes many pages in a launch.
func attendInParts(s *Stream, a *attr.Attention, work Workspace) {
	length := func(page int) int { return a.Key[page].Shape[a.Key[page].Rank()-2] }
	fours, each := ceilDiv(a.Group*a.Queries, 4), partKeys(&a.AttentionShape)
	args := splitArgs{
		of: newAttentionArgs(a, work), steps: int64(each / stepKeys), logLanes: int64(ceilLog2(a.Outputs / 4)),
		fours: divisorOf(fours), queries: divisorOf(a.Queries),
	}
	for page := range a.Key {
		args.parts += int64(ceilDiv(length(page), each))
	}
	for next, origin, part := 0, 0, 0; next < len(a.Key); {
		first, firstPart := next, part
		args.of.give(a, ofKey, &a.Key[first])
		args.of.give(a, ofValue, &a.Value[first])
		for ; next < min(len(a.Key), first+len(args.pages)); next++ {
			keyStep, keysFit := furtherStep(a, &a.Key[first], &a.Key[next])
			valueStep, valuesFit := furtherStep(a, &a.Value[first], &a.Value[next])
			if !keysFit || !valuesFit {
				break
			}
			args.pages[next-first] = page{Addr(&a.Key[next]), Addr(&a.Value[next]), keyStep, valueStep, int64(origin), int64(origin + length(next)), int64(part)}
			origin, part = origin+length(next), part+ceilDiv(length(next), each)
		}
		args.count, args.ownParts = int64(next-first), divisorOf(part-firstPart)
		launchBlocks(s, attendPartKernel, a.Groups()*(part-firstPart)*fours, blockSize, &args)
	}
	if args.parts > 1 {
		chunks := ceilDiv(a.Outputs, warp)
		args.of.chunks = divisorOf(chunks)
		launchBlocks(s, joinPartsKernel, a.Heads()*a.Queries*chunks, blockSize, &args)
	}
}
