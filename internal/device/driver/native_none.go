//go:build !cuda

package driver

import (
	"errors"
	"strconv"
	"time"
)

var errNoSupport = errors.New("this build of gox has no GPU support; on Linux, make one with `scripts/cuda go install ./cmd/gox` in its source folder (docs/gpu.md)")

func load() error                                { return errNoSupport }
func loadPart(string) error                      { return errNoSupport }
func loadFamily(family, string) (Library, error) { return Library{}, errNoSupport }
func loadNCCL(string) (int, error)               { return 0, errNoSupport }
func loadNVML(string) error                      { return errNoSupport }

// Since load fails, nothing below is reached.

// A Module is compiled PTX.
type Module struct{}

// A Function is a kernel of a Module.
type Function struct{}

type context struct{ stream stream }

func (s status) describe() string { return "error " + strconv.Itoa(int(s)) }

func initialise() (int, status)   { return 0, noDevice }
func version() int                { return 0 }
func describe(int) (Card, status) { return Card{}, noDevice }

func (*GPU) open(int) error                            { return errNoSupport }
func (*GPU) Memory() (free, total int64, err error)    { return 0, 0, errNoSupport }
func (*GPU) Alloc(int64) (Ptr, error)                  { return 0, errNoSupport }
func (*GPU) Free(Ptr) error                            { return errNoSupport }
func (*GPU) Wait() error                               { return errNoSupport }
func (*GPU) Upload(Ptr, []byte) error                  { return errNoSupport }
func (*GPU) Download([]byte, Ptr) error                { return errNoSupport }
func (*GPU) Fill(Ptr, byte, int64) error               { return errNoSupport }
func (*GPU) Copy(Ptr, *GPU, Ptr, int64) error          { return errNoSupport }
func (*GPU) Load(_, _ string) (Module, error)          { return Module{}, errNoSupport }
func (*GPU) Function(Module, string) (Function, error) { return Function{}, errNoSupport }

func (*context) startLibrary(family) (uintptr, outcome)                    { return 0, declined }
func (*context) planGemm(uintptr, Gemm, terms) (uintptr, outcome)          { return 0, declined }
func (*context) planConv(uintptr, Conv, terms) (uintptr, outcome)          { return 0, declined }
func (*context) runPlan(_ family, _ stream, _, _ uintptr, _ *Call) outcome { return declined }
func (*context) forgetPlan(family, uintptr)                                {}

func (*GPU) close()                                   {}
func (*GPU) granularity() (int64, error)              { return 0, errNoSupport }
func (*GPU) reserveAddresses(_, _ int64) (Ptr, error) { return 0, errNoSupport }
func (*GPU) freeAddresses(Ptr, int64) error           { return errNoSupport }
func (*GPU) createMemory(int64) (uint64, error)       { return 0, errNoSupport }
func (*GPU) releaseMemory(uint64) error               { return errNoSupport }
func (*GPU) mapMemory(Ptr, int64, uint64) error       { return errNoSupport }
func (*GPU) unmapMemory(Ptr, int64) error             { return errNoSupport }
func (*GPU) allow(Ptr, int64, int) error              { return errNoSupport }
func (*GPU) listProcesses(bool) ([]Process, error)    { return nil, errNoSupport }

type (
	stream      struct{}
	event       struct{}
	nativeGraph struct{}
)

func (*GPU) launch(*step, []byte) error                    { return errNoSupport }
func (*GPU) makeStream(*stream) error                      { return errNoSupport }
func (*GPU) makeGraph(*nativeGraph, *steps) error          { return errNoSupport }
func (*GPU) setNodes(*nativeGraph, *steps, []int) error    { return errNoSupport }
func (*GPU) launchGraph(*nativeGraph) error                { return errNoSupport }
func (*GPU) destroyGraph(*nativeGraph)                     {}
func (*GPU) makeStage(*stage) error                        { return errNoSupport }
func (*GPU) destroyStage(*stage)                           {}
func (*GPU) queueUpload(*stage, Ptr, int, int, bool) error { return errNoSupport }
func (*GPU) hasHappened(event) bool                        { return false }
func (*GPU) isBusy() bool                                  { return false }
func (*GPU) await(event) error                             { return errNoSupport }
func (*GPU) makeTimedEvent() (event, error)                { return event{}, errNoSupport }
func (*GPU) record(event) error                            { return errNoSupport }
func (*GPU) elapsed(event, event) (time.Duration, error)   { return 0, errNoSupport }
func (*GPU) destroyEvent(event)                            {}
func (*GPU) finish(stream) error                           { return errNoSupport }

// A Comm is a GPU's place among those of the other ranks.
type Comm struct{}

func NewCommID() (CommID, error)                     { return CommID{}, errNoSupport }
func (*GPU) Connect(CommID, int, int) (*Comm, error) { return nil, errNoSupport }
func (*Comm) Queue([]CommStep) error                 { return errNoSupport }
func (*Comm) Rejoin() error                          { return errNoSupport }
func (*Comm) Close()                                 {}

// Only a build with CUDA uses these fields.
var _, _ = new(batching).side, new(stage).landed
