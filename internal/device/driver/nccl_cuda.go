//go:build cuda

package driver

/*
#include <stdlib.h>
#include "native.h"
*/
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"
)

// A Comm is a GPU's place among those of the other ranks. It has a stream of its own, so that
// the GPU goes on computing. One goroutine at a time may use it.
type Comm struct {
	gpu    *GPU
	handle C.uintptr_t
	stream cu.Stream
}

func loadNCCL(name string) (int, error) {
	var version C.int
	err := loading(name, func(name *C.char) *C.char { return C.gox_load_nccl(name, &version) })
	return int(version), err
}

func ncclFailure(reason *C.char, doing string) error {
	if reason == nil {
		return nil
	}
	return fmt.Errorf("NCCL failed while %s: %s; NCCL_DEBUG=WARN says more, and GOX_NCCL=off does without it", doing, C.GoString(reason))
}

// NewCommID is for one rank to call, after NCCLLibrary.
func NewCommID() (id CommID, err error) {
	err = ncclFailure(C.gox_nccl_id((*C.char)(unsafe.Pointer(&id))), "starting")
	return id, err
}

// call makes one of NCCL's with the context current.
func (c *Comm) call(doing string, f func() *C.char) error {
	var reason *C.char
	err := c.gpu.do(doing, func() error {
		reason = f()
		return nil
	})
	return cmp.Or(err, ncclFailure(reason, doing))
}

// Connect waits for all ranks to call it, each on a card of its own.
func (g *GPU) Connect(id CommID, rank, size int) (*Comm, error) {
	const doing = "connecting the GPUs"
	c := &Comm{gpu: g}
	var handle C.uintptr_t
	err := c.call(doing, func() *C.char {
		return C.gox_nccl_connect(&handle, (*C.char)(unsafe.Pointer(&id)), C.int(rank), C.int(size))
	})
	if err != nil {
		return nil, err
	}
	c.handle = handle
	c.stream, err = ask(g, doing, func() (cu.Stream, error) { return cu.MakeStream(cu.NonBlocking) })
	return c, err
}

const exchanging = "exchanging tensors"

// Queue has the steps run together, after the work queued on the GPU so far. Their memory must
// not be used or reused until Rejoin.
func (c *Comm) Queue(steps []CommStep) error {
	if err := c.gpu.follow(c.stream, c.gpu, c.gpu.stream, exchanging); err != nil {
		return err
	}
	native := make([]C.gox_step, len(steps))
	for i, s := range steps {
		native[i] = C.gox_step{kind: C.int(s.Kind), element: C.int(s.Type), peer: C.int(s.Peer), at: C.uintptr_t(s.At), count: C.size_t(s.Count)}
	}
	return c.call(exchanging, func() *C.char {
		return C.gox_nccl_queue(c.handle, raw[C.CUstream](c.stream), unsafe.SliceData(native), C.int(len(native)))
	})
}

// Rejoin makes the GPU's later work wait for the steps queued so far.
func (c *Comm) Rejoin() error { return c.gpu.follow(c.gpu.stream, c.gpu, c.stream, exchanging) }

// Close waits for the steps, and leaves. c may be nil.
func (c *Comm) Close() {
	if c != nil {
		c.gpu.run(func() error {
			defer C.gox_nccl_close(c.handle)
			return c.stream.Synchronize()
		})
	}
}
