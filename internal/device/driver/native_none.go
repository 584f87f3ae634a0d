//go:build !cuda

package driver

import (
	"errors"
	"strconv"
	"unsafe"
)

var errNoSupport = errors.New("this build of gox has no GPU support; on Linux, make one with `scripts/cuda go install ./cmd/gox` in its source folder (docs/gpu.md)")

func load() error                  { return errNoSupport }
func loadBLAS(string) (int, error) { return 0, errNoSupport }

// Since load fails, nothing below is reached.

// A Module is compiled PTX.
type Module struct{}

// A Function is a kernel of a Module.
type Function struct{}

type (
	context    struct{}
	event      struct{}
	blasHandle struct{}
)

func (s status) describe() string { return "error " + strconv.Itoa(int(s)) }

func initialise() (int, status)   { return 0, noDevice }
func version() int                { return 0 }
func describe(int) (Card, status) { return Card{}, noDevice }

func (*context) open(int) status                                           { return noDevice }
func (*context) memory() (free, total int64, s status)                     { return 0, 0, noDevice }
func (*context) alloc(int64) (Ptr, status)                                 { return 0, noDevice }
func (*context) free(Ptr) status                                           { return noDevice }
func (*context) wait() status                                              { return noDevice }
func (*context) upload(Ptr, []byte) status                                 { return noDevice }
func (*context) download([]byte, Ptr) status                               { return noDevice }
func (*context) fill(Ptr, byte, int64) status                              { return noDevice }
func (*context) copy(_, _ Ptr, _ int64) status                             { return noDevice }
func (*context) copyPeer(Ptr, *context, Ptr, int64) status                 { return noDevice }
func (*context) reach(*context)                                            {}
func (*context) mark() (event, status)                                     { return event{}, noDevice }
func (*context) await(event) status                                        { return noDevice }
func (*context) drop(event)                                                {}
func (*context) load(string) (Module, status)                              { return Module{}, noDevice }
func (*context) function(Module, string) (Function, status)                { return Function{}, noDevice }
func (*context) launch(Function, Dim, Dim, unsafe.Pointer, uintptr) status { return noDevice }
func (*context) startBLAS() (blasHandle, bool)                             { return blasHandle{}, false }
func (*context) gemm(blasHandle, *Gemm) blasStatus                         { return blasInvalidValue }
