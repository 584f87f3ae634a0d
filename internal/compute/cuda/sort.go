package cuda

import "github.com/gox-notebook/gox/internal/compute/array"

const (
	longestRun = 2048
	entryBytes = 16
)

// cut returns how many of some entries are left when they are dealt into runs of
// the given length, each of which keeps its first.
func cut(entries, length, first int) int {
	return entries/length*min(length, first) + min(entries%length, first)
}

// RankWorkspace returns the bytes needed to find the first of each line's count elements.
func RankWorkspace(lines, count, first int) int64 {
	if count <= longestRun {
		return 0
	}
	return 2 * room(lines*cut(count, longestRun, first), entryBytes)
}

// A ranking is one stable sort. Its strides are the input's, and then the output's.
type ranking struct {
	out, in    Ptr
	dtype      array.DType
	along      extent
	first      int
	descending bool
}

func (r ranking) run(s *Stream, lines extents, work Workspace) {
	count, logWidth := r.along.size, ceilLog2(min(r.along.size, longestRun))
	runs, entries, length := ceilDiv(count, longestRun), cut(count, longestRun, r.first), min(longestRun, r.first)
	places := lines.count() * runs << logWidth
	span := max(1<<logWidth, min(1<<ceilLog2(places), 2*blockSize))
	args := sortArgs{
		out: r.out, in: r.in, dtype: int64(r.dtype), descending: flag(r.descending),
		lines: int64(lines.count()), count: int64(count), runs: divisorOf(runs), logWidth: int32(logWidth), span: int32(span),
		nextEntries: int64(entries), nextLength: int64(length),
	}
	args.walk.set(extents{r.along}, lines)
	if runs > 1 {
		args.from, args.to = work.take(lines.count()*entries, entryBytes), work.take(lines.count()*entries, entryBytes)
	}
	launchBlocks(s, sortRunsKernel, ceilDiv(places, span), min(ceilDiv(span, 2), 2*blockSize), &args)
	for runs > 1 {
		threads := lines.count() * entries
		args.entries, args.length = divisorOf(entries), divisorOf(length)
		runs, entries, length = ceilDiv(runs, 2), cut(entries, 2*length, r.first), min(2*length, r.first)
		args.nextEntries, args.nextLength = int64(entries), int64(length)
		if args.from, args.to = args.to, args.from; runs == 1 {
			args.to = 0
		}
		launchThreads(s, mergeRunsKernel, threads, &args)
	}
}

// Rank writes the indexes of the least elements along an axis, or the greatest,
// in order, for as many as out has room. Equal elements keep their order.
func Rank(s *Stream, out, in array.View, axis int, descending bool, work Workspace) {
	along, lines := linesOf(&out, &in, axis)
	ranking{Addr(&out), Addr(&in), in.DType, along, out.Shape[axis], descending}.run(s, lines, work)
}

// Search writes how many elements of the dense, ascending vector are less than each
// value, or no greater than it. It waits for the stream, and reports false if the
// vector is not in order.
func Search(s *Stream, out, sorted, values array.View, after bool) bool {
	if _, bad := (rule{rule: ascending}).find(s, &sorted); bad {
		return false
	}
	args := searchArgs{
		out: Addr(&out), sorted: Addr(&sorted), values: Addr(&values),
		dtype: int64(sorted.DType), length: int64(sorted.Len()), count: int64(out.Len()), after: flag(after),
	}
	args.walk.set(nil, rowMajor(&values))
	launchThreads(s, searchSortedKernel, out.Len(), &args)
	return true
}
