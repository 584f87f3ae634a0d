package core

import (
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/op"
	_ "github.com/gox-notebook/gox/internal/compute/selfcheck" // which no GPU's kernel runs without
	"github.com/gox-notebook/gox/internal/device/pool"
)

// transferBytes is how much crosses to or from a GPU between looks at the interrupt.
const transferBytes = 64 << 20

// stream returns nil if the elements are in host memory.
func (c *contents) stream() *cuda.Stream { return op.StreamOf(c.buffer.Device()) }

// canCopy reports whether copyContents can take the two. Unless one kernel can
// reach both, only bytes can move.
func canCopy(dst, src *contents) bool {
	to, from := dst.buffer.Device(), src.buffer.Device()
	return to == from || to.Kind() == pool.KindCPU && from.Kind() == pool.KindCPU || dst.IsDense() && dst.DType == src.DType && slices.Equal(dst.Shape, src.Shape)
}

// copyContents stores src in dst, on any two devices. It takes no pooled memory.
func copyContents(ctx *callctx.Context, dst, src *contents) {
	to, from := dst.stream(), src.stream()
	size := src.DType.Size()
	switch {
	case dst.modelled() || src.modelled():
	case to == from:
		run := op.Run{Ctx: ctx, Stream: to}
		run.Copy(dst.View, src.View)
	case to != nil && from != nil:
		from.Send(to, cuda.Addr(&dst.View), src.View)
	case from != nil:
		for before, piece := range src.Pieces(transferBytes / size) {
			ctx.Check()
			from.Read(hostBytes(dst.Pointer(before), piece.Bytes()), piece)
		}
	case src.IsDense():
		upload(ctx, to, cuda.Addr(&dst.View), hostBytes(src.Pointer(0), src.Bytes()))
	default:
		at := cuda.Addr(&dst.View)
		_ = src.consume(ctx, src.DType, func(chunk []byte) error { // this one cannot fail
			to.Upload(at, chunk)
			at += cuda.Ptr(len(chunk))
			return nil
		})
	}
}

func upload(ctx *callctx.Context, to *cuda.Stream, at cuda.Ptr, data []byte) {
	for part := range slices.Chunk(data, transferBytes) {
		ctx.Check()
		to.Upload(at, part)
		at += cuda.Ptr(len(part))
	}
}

func hostBytes(first unsafe.Pointer, n int64) []byte { return unsafe.Slice((*byte)(first), n) }

// alignedBytes returns Go memory that suits any dtype.
func alignedBytes(n int) []byte {
	return hostBytes(unsafe.Pointer(unsafe.SliceData(make([]int64, n/8+1))), int64(n))
}

// download returns a copy of a GPU's elements, in the given host memory.
func download(from *cuda.Stream, v array.View, into []byte) array.View {
	from.Read(into[:v.Bytes()], v)
	return array.ViewOf(into, v.Spec)
}

// consume is Consume for pinned contents.
func (c *contents) consume(ctx *callctx.Context, dtype array.DType, use func(chunk []byte) error) error {
	if c.modelled() {
		return consumeHost(ctx, placeholders(c.Spec), dtype, use)
	}
	if c.buffer.Device().Kind() == pool.KindCPU {
		return consumeHost(ctx, c.View, dtype, use)
	}
	c.certify()
	most := chunkBytes / max(dtype.Size(), c.DType.Size())
	staging := alignedBytes(min(c.Len(), most) * c.DType.Size())
	for _, piece := range c.Pieces(most) {
		if err := consumeHost(ctx, download(c.stream(), piece, staging), dtype, use); err != nil {
			return err
		}
	}
	return nil
}

func consumeHost(ctx *callctx.Context, in array.View, dtype array.DType, use func(chunk []byte) error) error {
	size, total := dtype.Size(), in.Len()
	var staging []byte
	if dtype != in.DType || !in.IsDense() {
		staging = alignedBytes(min(total*size, chunkBytes))
	}
	for done := 0; done < total; done += chunkBytes / size {
		ctx.Check()
		n, data := min(total-done, chunkBytes/size), unsafe.Pointer(unsafe.SliceData(staging))
		if staging == nil {
			data = in.Pointer(done)
		} else {
			cpu.Read(array.ViewOf(staging, array.Spec{DType: dtype, Shape: []int{n}}), in, done)
		}
		if err := use(hostBytes(data, int64(n*size))); err != nil {
			return err
		}
	}
	return nil
}
