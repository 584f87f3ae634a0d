package cuda

import (
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// stagingBytes is the size of the buffer through which a view with gaps leaves a GPU.
const stagingBytes = 1 << 20

// staging is outside the pool, so that a tensor can be read when the pool is full.
type staging struct {
	sync.Mutex
	at Ptr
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
	s.reserve(&s.staging.at, stagingBytes)
	base := *(*unsafe.Pointer)(unsafe.Pointer(&s.staging.at))
	size := src.DType.Size()
	for before, piece := range src.Pieces(stagingBytes / size) {
		from := Addr(&piece)
		if !piece.IsDense() {
			from = s.staging.at
			Copy(s, array.View{Spec: piece.Spec, Strides: array.DenseStrides(piece.Shape), Base: base}, piece)
		}
		send(int64(before*size), from, piece.Bytes())
	}
}
