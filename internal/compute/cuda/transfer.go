package cuda

import (
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// staging guards the GPU's scratch memory, through which a view with gaps leaves it. That is
// outside the pool, so that a tensor can be read when the pool is full.
type staging struct{ sync.Mutex }

// Upload queues a copy from the host. src may be changed as soon as it returns.
func (s *Stream) Upload(dst Ptr, src []byte) {
	const mostInAGraph = 16 << 10
	switch {
	case s.gpu.Batching() && len(src) <= mostInAGraph:
		for len(src) > 0 {
			args := putArgs{out: dst}
			n := copy(bytesOf(&args.words), src)
			args.count, dst, src = int64(n), dst+Ptr(n), src[n:]
			launchBlocks(s, putKernel, 1, len(args.words), &args)
		}
	case s.uses(pinnedFamily):
		s.must(func() error { return s.gpu.Stage(dst, src, pool.HostHas) })
	default:
		s.must(func() error { return s.gpu.Upload(dst, src) })
	}
}

// Read waits for the queued work, and copies src's elements to the host in
// row-major order.
func (s *Stream) Read(dst []byte, src array.View) {
	s.export(src, func(offset int64, from Ptr, bytes int64) { s.Download(dst[offset:][:bytes], from) })
}

// Send queues a copy of src's elements, in row-major order, to another GPU. It
// comes in order with the work of both.
func (s *Stream) Send(to *Stream, dst Ptr, src array.View) {
	s.export(src, func(offset int64, from Ptr, bytes int64) {
		to.must(func() error {
			defer s.device.CheckLost()
			return to.gpu.Copy(dst+Ptr(offset), s.gpu, from, bytes)
		})
	})
}

// export has send copy each of the runs of memory that make up a dense copy of src.
func (s *Stream) export(src array.View, send func(offset int64, from Ptr, bytes int64)) {
	if src.IsDense() {
		send(0, Addr(&src), src.Bytes())
		return
	}
	s.staging.Lock()
	defer s.staging.Unlock()
	scratch := ask(s, s.gpu.TakeScratch)
	defer s.gpu.PutScratch(scratch)
	base := *(*unsafe.Pointer)(unsafe.Pointer(&scratch))
	size := src.DType.Size()
	for before, piece := range src.Pieces(driver.ScratchBytes / size) {
		from := Addr(&piece)
		if !piece.IsDense() {
			from = scratch
			Copy(s, array.View{Spec: piece.Spec, Strides: array.DenseStrides(piece.Shape), Base: base}, piece)
		}
		send(int64(before*size), from, piece.Bytes())
	}
}
