package core

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// chunkBytes is the most that Produce and Consume hand over at once.
const chunkBytes = 1 << 20

// Produce makes a dense tensor on a device, or the default one if nil, from a
// stream. It calls fill with consecutive chunks of whole elements, which fill
// must write completely, in native byte order, and must not keep. On the CPU the
// chunks are the tensor's own memory. Any byte but 0 is a true Bool.
//
// It returns fill's error, and panics as an op does for a bad spec, a lack of
// memory or an interrupt. Either way nothing is kept.
func Produce(name string, device *pool.Device, spec array.Spec, fill func(chunk []byte) error) (*Tensor, error) {
	if err := spec.Check(name); err != nil {
		panic(err)
	}
	if device == nil {
		device = pool.Default()
	}
	ctx := callctx.Current()
	c := allocate(ctx, name, device, spec, array.DenseStrides(spec.Shape))
	defer c.buffer.Release()
	if device.Modelled() {
		CountStep(name, nil, []Operand{{contents: c}})
		return c.share(), nil
	}
	stream, total := c.stream(), int(spec.Bytes())
	var staging []byte
	if stream != nil {
		staging = alignedBytes(min(total, chunkBytes))
	}
	for done := 0; done < total; done += chunkBytes {
		ctx.Check()
		n := min(total-done, chunkBytes)
		var chunk []byte
		if stream == nil {
			chunk = hostBytes(unsafe.Add(c.Base, done), int64(n))
		} else {
			chunk = staging[:n:n]
		}
		if err := fill(chunk); err != nil {
			return nil, err
		}
		normalizeBools(spec.DType, chunk)
		if stream != nil {
			stream.Upload(cuda.Addr(&c.View)+cuda.Ptr(done), chunk)
		}
	}
	return c.share(), nil
}

func normalizeBools(dtype array.DType, chunk []byte) {
	if dtype == array.Bool {
		for i, b := range chunk {
			chunk[i] = min(b, 1)
		}
	}
}

// Consume calls use with consecutive chunks of t's elements in row-major order,
// converted to dtype, in native byte order. use must neither change nor keep a
// chunk. It returns use's error, and panics if t is unusable or on an interrupt.
func Consume(name string, t *Tensor, dtype array.DType, use func(chunk []byte) error) error {
	refuseRead(name)
	ctx := callctx.Current()
	in := t.pin(name)
	defer in.buffer.Release()
	if run := ctx.Dry(); run != nil {
		run.Note(callctx.Read, "")
	}
	return in.consume(ctx, dtype, use)
}

// ToSlice returns a row-major copy of t's elements, converted to dtype, which
// must be stored as T.
func ToSlice[T array.Number](name string, t *Tensor, dtype array.DType) []T {
	refuseRead(name)
	info := t.MustInfo(name)
	noteRead(t)
	// Go's own allocator would end the process instead.
	if err := pool.CheckGoHeap(int64(info.Len()) * int64(dtype.Size())); err != nil {
		panic(outOfMemory(err, name, append([]int{}, info.Shape...)))
	}
	values := make([]T, 0, info.Len())
	_ = Consume(name, t, dtype, func(chunk []byte) error { // this one cannot fail
		values = append(values, array.Reinterpret[T](chunk)...)
		return nil
	})
	return values
}

// sampleBytes is about how much a GPU can send in the time that one more copy takes.
const sampleBytes = 4 << 10

// Sample returns the elements at the given row-major positions.
func Sample(name string, t *Tensor, positions []int) []array.Scalar {
	refuseRead(name)
	in := t.pin(name)
	defer in.buffer.Release()
	values := make([]array.Scalar, len(positions))
	in.certify()
	view, stream := in.View, in.stream()
	if in.modelled() {
		view = placeholders(in.Spec)
	}
	if stream != nil && view.Bytes() <= int64(len(positions))*sampleBytes {
		view, stream = download(stream, view, alignedBytes(int(view.Bytes()))), nil
	}
	for i, position := range positions {
		if position < 0 || position >= in.Len() {
			panic(errs.Errorf(name, errs.ErrIndex, "position %d is out of range for shape %v", position, in.Shape))
		}
		element := view.At(position)
		if stream != nil {
			element = download(stream, element, alignedBytes(element.DType.Size()))
		}
		values[i] = element.Scalar()
	}
	return values
}
