package cuda

import "github.com/gox-notebook/gox/internal/compute/array"

// reduction mirrors kernels/reduce.h.
type reduction struct {
	out, in, partials Ptr
	outDType, dtype   int64
	outputs, count    int64
	parts, share      int64
	groups            uint32
	logLanes          int32
	across, merging   int32
	walk              walk
}

const accumulatorBytes = 32

// mostParts bounds how many parts share an output, whatever the layout.
func mostParts(outputs, count int) int {
	if count < 512 {
		return 1
	}
	return max(1, min(count/128, busyBlocks, busyBlocks*warp/max(outputs, 1)))
}

// ReduceWorkspace returns the bytes needed to reduce count elements into each output.
func ReduceWorkspace(outputs, count int) int64 {
	if parts := mostParts(outputs, count); parts > 1 {
		return room(outputs*parts, accumulatorBytes)
	}
	return 0
}

func newReduction(out, in *array.View) reduction {
	return reduction{out: Addr(out), in: Addr(in), outDType: int64(out.DType), dtype: int64(in.DType)}
}

// runReduction launches a kernel whose arguments include r. The strides are the
// input's, and then the output's.
func runReduction[Args any](s *Stream, k *Kernel, args *Args, r *reduction, reduced, kept extents, work Workspace) {
	outputs, count := kept.count(), reduced.count()
	r.outputs, r.count = int64(outputs), int64(count)
	r.walk.set(reduced, kept)
	logLanes := min(ceilLog2(ceilDiv(count, 4)), ceilLog2(blockSize))
	if kept.gap() < reduced.gap() {
		r.across, logLanes = 1, min(logLanes, ceilLog2(blockSize)-ceilLog2(min(outputs, warp)))
	} else if logLanes > 5 && outputs<<logLanes > busyBlocks*blockSize {
		logLanes = max(5, min(logLanes, ceilLog2(ceilDiv(count, 16))))
	}
	parts := max(1, min(mostParts(outputs, count), busyBlocks*blockSize/(outputs<<logLanes), count>>logLanes/16))
	r.parts, r.share = int64(parts), int64(ceilDiv(ceilDiv(count, parts), warp)*warp)
	launch := func(logLanes, parts int) {
		width := min(blockSize>>logLanes, outputs)
		groups := ceilDiv(outputs, width)
		r.logLanes, r.groups = int32(logLanes), uint32(groups)
		Launch(s, k, Dim{X: groups * parts}, Dim{X: width << logLanes}, args)
	}
	if parts == 1 {
		launch(logLanes, 1)
		return
	}
	r.partials = work.take(outputs*parts, accumulatorBytes)
	launch(logLanes, parts)
	r.merging, r.across = 1, 0
	launch(min(ceilLog2(parts), ceilLog2(blockSize)), 1)
}

type reduceArgs struct {
	variant   int64
	parameter float64
	reduction
}

// A reducer is a case of a kernel in kernels/reduce.cu.
type reducer struct {
	floats, integers *Kernel
	variant          bool
}

func reducerOf(name string) reducer {
	k := NewKernel("reduce", name)
	return reducer{floats: k, integers: k}
}

func pairOf(name string) reducer {
	return reducer{floats: NewKernel("reduce", name+"_floats"), integers: NewKernel("reduce", name+"_integers")}
}

func (r reducer) varied() reducer {
	r.variant = true
	return r
}

var (
	sums         = pairOf("sum")
	float32Norms = reducerOf("euclidean_norm")
	reducers     = map[string]reducer{
		"Sum": sums, "Mean": reducerOf("sum_floats"), "Prod": pairOf("product"),
		"Max": pairOf("extreme"), "Min": pairOf("extreme").varied(),
		"ArgMax": pairOf("leader"), "ArgMin": pairOf("leader").varied(),
		"Any": reducerOf("truth"), "All": reducerOf("truth").varied(),
		"Var": reducerOf("spread"), "Std": reducerOf("spread").varied(),
		"Norm": reducerOf("power_norm"), "LogSumExp": reducerOf("log_sum_exp"),
	}
)

func (by reducer) run(s *Stream, r reduction, parameter float64, reduced, kept extents, work Workspace) {
	k, args := by.integers, reduceArgs{flag(by.variant), parameter, r}
	if array.DType(r.dtype).IsFloat() {
		k = by.floats
	}
	runReduction(s, k, &args, &args.reduction, reduced, kept, work)
}

// HasReduction reports whether a Reduction may have the name.
func HasReduction(name string) bool { return reducers[name].floats != nil }

// A Reduction is one use of the reducing kernel of the named op.
type Reduction struct {
	Name       string
	Out, In    array.View // Out is dense
	Axes       array.AxisSet
	Correction int     // taken from the count by Var and Std
	Power      float64 // of Norm
}

// Run queues the reduction.
func (r *Reduction) Run(s *Stream, work Workspace) {
	reduced, kept := make(extents, 0, usualRank), make(extents, 0, usualRank)
	for axis := r.In.Rank() - 1; axis >= 0; axis-- {
		if size, stride := r.In.Shape[axis], r.In.Strides[axis]; r.Axes.Has(axis) {
			reduced = reduced.with(size, stride)
		} else {
			kept = kept.with(size, stride, kept.count())
		}
	}
	if r.Name != "ArgMax" && r.Name != "ArgMin" { // which number the elements
		reduced = reduced.inMemoryOrder()
	}
	by, parameter := reducers[r.Name], 1.0
	switch count := float64(reduced.count()); r.Name {
	case "Mean":
		parameter = count
	case "Var", "Std":
		parameter = max(0, count-float64(r.Correction))
	case "Norm":
		if parameter = r.Power; r.Power == 2 && r.In.DType == array.Float32 {
			by = float32Norms
		}
	}
	by.run(s, newReduction(&r.Out, &r.In), parameter, reduced, kept.inMemoryOrder(), work)
}

// channelAxes returns the axes that reduce a dense batch of planes to its channels.
func channelAxes(batch, channels, plane int) (reduced, kept extents) {
	return extents(nil).with(plane, 1).with(batch, channels*plane), extents(nil).with(channels, plane, 1)
}
