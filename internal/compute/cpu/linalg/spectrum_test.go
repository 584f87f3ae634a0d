package linalg

import (
	"errors"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

// The factorisations themselves are tested through package tensor.

func TestAnInterruptDoesNotWaitForALongIteration(t *testing.T) {
	interrupt, release := new(callctx.Interrupt), make(chan struct{})
	defer close(release)
	interrupt.Own()
	s := Space{Ctx: callctx.New(callctx.Site{}, interrupt)}
	err, _ := isatest.PanicOf(func() {
		s.iterate(quickOrder+1, func() bool {
			interrupt.Raise()
			<-release
			return true
		})
	}).(error)
	if !errors.Is(err, callctx.ErrInterrupted) {
		t.Errorf("got %v, want the interrupt", err)
	}
}

func TestAnIterationThatPanicsAsideHasFailed(t *testing.T) {
	if new(Space).iterate(quickOrder+1, func() bool { panic("in gonum") }) {
		t.Error("it counts as converged")
	}
}
