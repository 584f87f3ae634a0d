package cuda

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// No kernel is launched, and no fast way taken, until its family has passed on that GPU. A family
// is tried on a Trial, under no call context, so whatever first needed it sees only a delay.

// Examine compares a family with the CPU, and returns the first difference. Package selfcheck sets it.
var Examine func(t *Trial) error

// A verdict has a nil fault if the family passed.
type verdict struct{ fault error }

type trust struct {
	verdicts [mostFamilies]atomic.Pointer[verdict]

	mu     sync.Mutex // held throughout a trial, and those that it leads to
	trying [mostFamilies]bool
	afresh bool // nothing that is remembered counts
}

// uses reports whether to take a fast way.
func (s *Stream) uses(f *Family) bool {
	switch t := s.trial; {
	case f.Absent(s) != nil:
		return false
	case t == nil:
		return s.faultOf(f) == nil
	case f == t.Family:
		t.Used = t.Used || !f.isLibrary()
		return true
	default: // a library's call can go wrong in a graph alone
		return f == graphsFamily && t.Family.isLibrary() && t.of.verdictOn(f).fault == nil
	}
}

// took notes whether a library has taken a call, and returns that.
func (s *Stream) took(taken bool) bool {
	if taken && s.trial != nil {
		s.trial.Used = true
	}
	return taken
}

// admit panics unless a kernel may be launched.
func (s *Stream) admit(k *kernel) {
	f := familyOf(k.module)
	if s.trial != nil {
		s.trial.admit(f, k)
	} else if fault := s.faultOf(f); fault != nil {
		panic(s.device.Failure(fmt.Errorf("%s cannot run: the kernels %q failed their check against the CPU: %w. %s", f.Does, f.Name, fault, advice)))
	}
}

const advice = `Please report it, with the output of "gox devices --check"`

func (s *Stream) faultOf(f *Family) error {
	if v := s.trust.verdicts[f.number].Load(); v != nil {
		return v.fault
	} else if !s.gpu.ChecksKernels() {
		return nil
	}
	return ask(s, func() (*verdict, error) { return s.alone(func() *verdict { return s.verdictOn(f) }) }).fault
}

// An obstacle is an error of the driver's that keeps a trial from a verdict.
type obstacle struct{ error }

func (s *Stream) alone(try func() *verdict) (v *verdict, err error) {
	s.trust.mu.Lock()
	defer s.trust.mu.Unlock()
	defer func() {
		if r := recover(); r != nil {
			o, ok := r.(obstacle)
			if !ok {
				panic(r)
			}
			err = o.error
		}
	}()
	return try(), nil
}

// verdictOn returns the verdict of this process, or else a remembered one, or else a new one. It is called within alone.
func (s *Stream) verdictOn(f *Family) *verdict {
	v := s.trust.verdicts[f.number].Load()
	if v != nil {
		return v
	} else if s.trust.trying[f.number] { // two families use each other
		return &verdict{}
	}
	if v = s.memoOf(f).read(); v == nil || s.trust.afresh {
		v = s.try(&Trial{Family: f})
	}
	if v.fault != nil && f.Instead != "" {
		fmt.Fprintf(os.Stderr, "warning: on %v, %s failed their check against the CPU, so %s take their place: %v. %s\n", s.device, f.Does, f.Instead, v.fault, advice)
	}
	s.trust.verdicts[f.number].Store(v)
	return v
}

// try runs a trial, and remembers what is sure to hold in another process.
func (s *Stream) try(t *Trial) *verdict {
	defer callctx.Bind(nil).Restore()
	f := t.Family
	if err := s.gpu.Wait(); err != nil { // earlier work is not the family's fault
		panic(obstacle{err})
	}
	s.trust.trying[f.number] = true
	defer func() { s.trust.trying[f.number] = false }()
	fault := t.run(s)
	_, ofDriver := errors.AsType[*driver.Error](fault)
	_, ofAnother := errors.AsType[borrowedFault](fault)
	switch lost := s.gpu.Lost() != nil; {
	case lost && f.Instead != "":
		s.memoOf(f).write(fault)
		panic(obstacle{fmt.Errorf("the check of %s faulted, so after a restart %s take their place: %w", f.Does, f.Instead, fault)})
	case lost, driver.IsOutOfMemory(fault), ofDriver && f.Instead == "":
		panic(obstacle{fault})
	case !ofDriver && !ofAnother:
		s.memoOf(f).write(fault)
	}
	return &verdict{fault}
}

// Check tries a family, whatever is remembered of it, and returns the trial and its fault.
func (s *Stream) Check(f *Family, long bool) (*Trial, error) {
	t := &Trial{Family: f, Long: long}
	v, err := s.alone(func() *verdict {
		s.trust.afresh = true
		return s.try(t)
	})
	if err != nil {
		return t, err
	}
	s.trust.verdicts[f.number].Store(v)
	return t, v.fault
}

// RunsChains reports whether every GPU that is open does. A dry run goes by what is known.
func RunsChains() bool {
	runs := true
	for _, device := range pool.Devices() {
		if device.Driver() != nil && !device.Modelled() && !device.Lost() {
			StreamOf(device).uses(chainFamily)
		}
	}
	streams.Range(func(_, s any) bool {
		v := s.(*Stream).trust.verdicts[chainFamily.number].Load()
		runs = v == nil || v.fault == nil
		return runs
	})
	return runs
}
