// Package sandbox keeps a dry run from changing anything. It guards against accidents, not attacks.
//
// Invariants:
//   - The run's variables are copies, made before it starts, down to what closures capture.
//     A tensor's copy is on a model of its device, and an open file's leads nowhere or only reads.
//   - Every call that interpreted code makes of compiled code is vetted. One that could write
//     a file, start a process, use the network or change the process is skipped or refused.
package sandbox

import (
	"fmt"
	"go/token"
	"io"
	"math"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

// A Sandbox is the world of one dry run.
type Sandbox struct {
	Run *callctx.DryRun
	// Channels is set if a variable has one, whose copy no goroutine or timer of the session's serves.
	Channels bool

	shadow    *engine.Shadow
	overrides map[unsafe.Pointer]string
	verdicts  sync.Map // by a function's code
	slept     atomic.Int64

	mu    sync.Mutex
	files []*os.File
}

// Options say what a sandbox is made of.
type Options struct {
	Scope cell.Fork
	Model *pool.Model
	// Racing says that goroutines of the session's are running.
	Racing bool
	// Found is told of each tensor's copy, and of the innermost struct of this project's that holds it, or nil.
	Found func(t *core.Tensor, within reflect.Type)
}

// New copies the scope's variables, and starts the model.
func New(o Options) (s *Sandbox, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			s.closeFiles()
			s, err = nil, fmt.Errorf("cannot copy the variables: %v", failure)
		}
	}()
	s = &Sandbox{Run: &callctx.DryRun{Devices: o.Model}, overrides: map[unsafe.Pointer]string{}}
	for name, f := range o.Scope.Engine.Overrides() {
		s.overrides[rtype.Data(f)] = name
	}
	c := &copying{Options: o, sandbox: s, twins: map[unsafe.Pointer]unsafe.Pointer{}}
	copier := walk.Copier{Pointer: c.pointer, Func: c.function, Reserve: engine.CheckAllocation, Racing: o.Racing}
	s.shadow = engine.NewShadow(o.Scope.Slots(), copier.Copy)
	s.shadow.Vet, s.Run.Variables, s.Channels = s.vet, s.shadow, s.Channels || copier.Channels
	o.Model.Start()
	return s, nil
}

// Context returns ctx as part of the run, with random draws of its own.
func (s *Sandbox) Context(ctx *callctx.Context) *callctx.Context {
	return core.WithDraws(ctx.WithDry(s.Run), core.NextDraw())
}

// Close is for when the last of the run's goroutines has ended.
func (s *Sandbox) Close() {
	s.shadow.Close()
	s.Run.Devices.(*pool.Model).Close()
	s.closeFiles()
}

func (s *Sandbox) closeFiles() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.files {
		f.Close()
	}
}

// open opens a file that is closed with the sandbox.
func (s *Sandbox) open(name string, flag int) (*os.File, error) {
	f, err := os.OpenFile(name, flag, 0)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.files = append(s.files, f)
	}
	return f, err
}

// nowhere returns a file that is empty and stays so.
func (s *Sandbox) nowhere() (*os.File, error) { return s.open(os.DevNull, os.O_RDWR) }

// fileLike returns a file that reads on from where f is, if f is only for reading, and otherwise nowhere.
func (s *Sandbox) fileLike(f *os.File) *os.File {
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		if _, err := f.Write(nil); err != nil {
			at, _ := f.Seek(0, io.SeekCurrent)
			if again, err := s.open(f.Name(), os.O_RDONLY); err == nil {
				_, _ = again.Seek(at, io.SeekStart) // a regular file can
				return again
			}
		}
	}
	null, _ := s.nowhere() // a nil file only gives errors
	return null
}

type copying struct {
	Options
	sandbox *Sandbox
	twins   map[unsafe.Pointer]unsafe.Pointer
}

var module = strings.TrimSuffix(reflect.TypeFor[Sandbox]().PkgPath(), "internal/lang/sandbox")

// unchanging are the packages whose values are constant, or are machinery that is safe from
// any goroutine and keeps nothing that a cell can see. Some are known by their addresses.
var unchanging = []string{
	"internal/abi", "embed", "go/types",
	module + "internal/base", module + "internal/compute", module + "internal/device", module + "internal/formats",
	module + "internal/graph", module + "internal/lang", module + "internal/shell", module + "tensor/internal/ranks", module + "tensor/cluster",
}

func within(path string, packages ...string) bool {
	for _, p := range packages {
		if rest, ok := strings.CutPrefix(path, p); ok && (rest == "" || rest[0] == '/') {
			return true
		}
	}
	return false
}

func (c *copying) pointer(to reflect.Type, p unsafe.Pointer, holder reflect.Type) (unsafe.Pointer, bool) {
	once := func(twin func() unsafe.Pointer) unsafe.Pointer {
		if c.twins[p] == nil {
			c.twins[p] = twin()
		}
		return c.twins[p]
	}
	switch to {
	case reflect.TypeFor[tensor.Error](): // which a cell can set
		return nil, false
	case reflect.TypeFor[tensor.Tensor](), reflect.TypeFor[core.Tensor]():
		twin := once(func() unsafe.Pointer { return unsafe.Pointer((*core.Tensor)(p).Twin(c.Model)) })
		c.Found((*core.Tensor)(twin), holder)
		return twin, true
	case reflect.TypeFor[storage.Device](), reflect.TypeFor[pool.Device]():
		if d := (*pool.Device)(p); d.Valid() {
			p = unsafe.Pointer(c.Model.Of(d))
		}
		return p, true
	case reflect.TypeFor[os.File]():
		return once(func() unsafe.Pointer { return unsafe.Pointer(c.sandbox.fileLike((*os.File)(p))) }), true
	case reflect.TypeFor[time.Timer]():
		c.sandbox.Channels = true
		return unsafe.Pointer(time.NewTimer(math.MaxInt64)), true
	case reflect.TypeFor[time.Ticker]():
		c.sandbox.Channels = true
		return unsafe.Pointer(time.NewTicker(math.MaxInt64)), true
	case reflect.TypeFor[time.Location]():
		return p, true
	}
	switch path := to.PkgPath(); path + "." + to.Name() {
	case "net.netFD", "os.file", "os.root", "os.Process", "internal/poll.FD":
		return nil, true
	case "errors.errorString", "runtime.Func": // so that it is still io.EOF
		return p, true
	default:
		return p, to.Kind() == reflect.Struct && (within(path, unchanging...) || within(path, "runtime", "reflect") && !token.IsExported(to.Name()))
	}
}

func (c *copying) function(t reflect.Type, f func()) ([]any, func([]any) unsafe.Pointer) {
	if held, remake := c.Scope.Engine.Reopen(f); remake != nil {
		return held, remake
	}
	type body = func([]reflect.Value) []reflect.Value
	makeFunc := func(b body) unsafe.Pointer { return rtype.Data(reflect.MakeFunc(t, b).Interface()) }
	refusing := func(why string) func([]any) unsafe.Pointer {
		return func([]any) unsafe.Pointer {
			return makeFunc(func([]reflect.Value) []reflect.Value {
				callctx.Refuse(why)
				panic(callctx.ErrInterrupted)
			})
		}
	}
	value := rtype.Data(f)
	switch made, name := engine.MadeFrom(value), nameAt(*(*uintptr)(value)); {
	case c.sandbox.overrides[value] != "":
		return nil, func([]any) unsafe.Pointer { return value }
	case made != nil:
		return []any{rtype.Pointer(made, body(nil))}, func(held []any) unsafe.Pointer { return makeFunc(held[0].(body)) }
	case strings.HasPrefix(name, "iter.Pull"):
		return nil, refusing("it would move an iterator from iter.Pull on, which cannot be copied")
	case !walk.CanOpen(f):
		return nil, refusing("it would call " + name + ", whose state cannot be copied")
	}
	return nil, nil
}
