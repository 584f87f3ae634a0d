package cuda

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gox-notebook/gox/internal/device/driver"
)

// A Trial is one check of a family. Its stream queues work on the same GPU as the real one, but has
// its own findings, takes no fast way but the family's, and never touches the pool.
type Trial struct {
	Family *Family
	Long   bool
	Stream *Stream

	Compared int             // results, which Examine counts
	Kernels  map[string]bool // those of the family that were launched
	Used     bool            // some op took the family's way, which a library may decline

	of     *Stream
	picky  bool
	memory Ptr
	bytes  int64
}

// A borrowedFault is that of another family, without which the trial cannot go on.
type borrowedFault struct{ error }

var errElsewhere = errors.New("another family has that kernel")

func (t *Trial) run(of *Stream) (fault error) {
	t.of, t.Kernels = of, map[string]bool{}
	t.Stream = &Stream{device: of.device, gpu: of.gpu, modules: of.modules, trial: t}
	defer func() {
		r := recover()
		_ = of.gpu.Wait() // the GPU is lost if any of these fails
		for _, at := range []Ptr{t.memory, t.Stream.faults.at} {
			if at != 0 {
				_ = of.gpu.Free(at)
			}
		}
		if t.Family == pinnedFamily {
			of.gpu.FreeStages()
		}
		if _, ofAnother := r.(obstacle); ofAnother {
			panic(r)
		} else if err, ok := r.(error); ok {
			fault = err
		} else if r != nil {
			panic(r)
		}
		fault = cmp.Or(fault, of.gpu.Lost())
	}()
	return Examine(t)
}

func (t *Trial) admit(f *Family, k *kernel) {
	switch {
	case f == t.Family:
		t.Kernels[k.name], t.Used = true, true
	case t.picky && f.Name != "copy" && f.Name != "check":
		panic(errElsewhere)
	default:
		if fault := t.of.verdictOn(f).fault; fault != nil {
			panic(borrowedFault{fmt.Errorf("they need the kernels %q, which failed: %s", f.Name, fault.Error())})
		}
	}
}

// IfOwn calls f, but abandons it at the first kernel that another family computes with.
func (t *Trial) IfOwn(f func()) {
	t.picky = true
	defer func() {
		t.picky = false
		if r := recover(); r != nil && r != any(errElsewhere) {
			panic(r)
		}
	}()
	f()
}

// Memory returns so many bytes, which last until the next call. They start as image does, and go on with every bit set.
func (t *Trial) Memory(image []byte, bytes int64) Ptr {
	s := t.Stream
	if bytes > t.bytes {
		if old := t.memory; old != 0 {
			t.memory = 0
			s.must(func() error { return cmp.Or(s.gpu.Wait(), s.gpu.Free(old)) })
		}
		t.bytes = max(bytes, driver.ScratchBytes)
		s.reserve(&t.memory, t.bytes)
	}
	s.must(func() error { return s.gpu.Fill(t.memory, 0xff, bytes) })
	s.Upload(t.memory, image)
	return t.memory
}

// Forget destroys the graphs of a routine that the trial has replayed.
func (t *Trial) Forget(r *Routine) { t.Stream.gpu.Forget(r) }
