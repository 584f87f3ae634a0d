package cuda

import "github.com/gox-notebook/gox/internal/array"

var copyKernel = NewKernel("copy", "copy")

// Copy stores src in dst, broadcast and converted.
func Copy(s *Stream, dst, src array.View) {
	args := struct {
		dst, src                      Ptr
		dstType, srcType, count, rank int
		shape, dstStrides, srcStrides [array.MaxRank]int
	}{dst: Addr(&dst), src: Addr(&src), dstType: int(dst.DType), srcType: int(src.DType), count: dst.Len(), rank: dst.Rank()}
	for axis, n := range dst.Shape {
		args.shape[axis], args.dstStrides[axis], args.srcStrides[axis] = n, dst.Strides[axis], src.BroadcastStride(axis, args.rank)
	}
	Launch(s, copyKernel, Dim{X: (args.count + 255) / 256}, Dim{X: 256}, &args)
}
