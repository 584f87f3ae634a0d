//go:build cuda

package driver

/*
#include "native.h"

// These are macros, which cgo cannot call.
static CUresult elapsed_time(float* milliseconds, CUevent from, CUevent to) { return cuEventElapsedTime(milliseconds, from, to); }
static CUresult destroy_event(CUevent event) { return cuEventDestroy(event); }
*/
import "C"

import "time"

const timing = "timing work on the GPU"

func (g *GPU) makeTimedEvent() (e event, err error) {
	err = g.aside(timing, func() C.CUresult { return C.cuEventCreate(&e, C.CU_EVENT_DEFAULT) })
	return e, err
}

func (g *GPU) record(e event) error {
	return g.call(timing, func() C.CUresult { return C.cuEventRecord(e, raw[C.CUstream](g.stream)) })
}

func (g *GPU) elapsed(from, to event) (time.Duration, error) {
	var milliseconds C.float
	err := g.aside(timing, func() C.CUresult { return C.elapsed_time(&milliseconds, from, to) })
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (g *GPU) destroyEvent(e event) {
	_ = g.aside("destroying an event", func() C.CUresult { return C.destroy_event(e) }) // nothing more can be done for it
}
