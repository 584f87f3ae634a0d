//go:build cuda

package driver

/*
#include "native.h"

static CUresult upload(CUdeviceptr to, const void* from, size_t bytes, CUstream stream, CUevent done) {
  CUresult result = cuMemcpyHtoDAsync(to, from, bytes, stream);
  return result ? result : cuEventRecord(done, stream);
}

static CUresult move_after(CUevent landed, CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream, CUevent done) {
  CUresult result = cuStreamWaitEvent(stream, landed, 0);
  if (!result) result = cuMemcpyDtoDAsync(to, from, bytes, stream);
  return result ? result : cuEventRecord(done, stream);
}

// This is a macro, which cgo cannot call.
static void free_twin(CUdeviceptr at) { cuMemFree(at); }
*/
import "C"

import "unsafe"

type event = C.CUevent

// makeStage keeps nothing if it fails.
func (g *GPU) makeStage(s *stage) error {
	var host unsafe.Pointer
	var events [2]event
	err := g.aside("pinning host memory", func() C.CUresult {
		result := C.cuMemHostAlloc(&host, stageBytes, 0)
		if result == C.CUDA_SUCCESS {
			s.host = unsafe.Slice((*byte)(host), stageBytes)
		}
		for i := 0; i < len(events) && result == C.CUDA_SUCCESS; i++ {
			result = C.cuEventCreate(&events[i], C.CU_EVENT_DISABLE_TIMING)
		}
		return result
	})
	if s.landed, s.done = events[0], events[1]; err != nil {
		g.destroyStage(s)
	}
	return err
}

// destroyStage is for one that no queued work uses.
func (g *GPU) destroyStage(s *stage) {
	for _, e := range [...]event{s.landed, s.done} {
		if e != nil {
			g.destroyEvent(e)
		}
	}
	g.run(func() error { // nothing more can be done for what the driver will not take back
		if s.twin != 0 {
			C.free_twin(C.CUdeviceptr(s.twin))
		}
		if s.host != nil {
			C.cuMemFreeHost(unsafe.Pointer(&s.host[0]))
		}
		return nil
	})
}

func (g *GPU) queueUpload(s *stage, dst Ptr, offset, bytes int, byTwin bool) error {
	to, from, size, main := C.CUdeviceptr(dst), unsafe.Pointer(&s.host[offset]), C.size_t(bytes), raw[C.CUstream](g.stream)
	return g.call("copying to the GPU", func() C.CUresult {
		if !byTwin {
			return C.upload(to, from, size, main, s.done)
		}
		twin := C.CUdeviceptr(s.twin + Ptr(offset))
		if result := C.upload(twin, from, size, raw[C.CUstream](g.stages.side), s.landed); result != C.CUDA_SUCCESS {
			return result
		}
		return C.move_after(s.landed, to, twin, size, main, s.done)
	})
}

func (g *GPU) hasHappened(e event) bool {
	return g.aside("asking about queued work", func() C.CUresult { return C.cuEventQuery(e) }) == nil
}

func (g *GPU) isBusy() bool {
	return g.aside("asking about queued work", func() C.CUresult { return C.cuStreamQuery(raw[C.CUstream](g.stream)) }) != nil
}

func (g *GPU) await(e event) error {
	return g.aside("waiting for an earlier copy to the GPU", func() C.CUresult { return C.cuEventSynchronize(e) })
}

// finish waits for a side stream, which may be zero.
func (g *GPU) finish(side stream) error {
	if side == (stream{}) {
		return nil
	}
	return g.check(g.run(side.Synchronize), "waiting for queued work")
}
