//go:build cuda

package gputest

import (
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
)

func TestAProfileHasTheCardsTime(t *testing.T) {
	const rounds = 2100 // so that the times are read more than once
	x := tensor.On(fresh(t, 0)).Ones(16)
	defer x.Free()
	profile.Take(true, func() {
		for range rounds {
			x.Tanh().Free()
			x.MulInPlace(1)
		}
	}, func(r profile.Result) {
		if len(r.Spans) != 2*rounds || len(r.Totals) != 2 {
			t.Fatalf("got %d spans and the totals %v", len(r.Spans), r.Totals)
		}
		var end time.Duration
		for i, s := range r.Spans {
			// The double's clock gives each kernel a millisecond.
			if s.Start < end || s.Length <= 0 || OnDouble() && s.Length != time.Millisecond || (s.Name == "Tanh") != (i%2 == 0) {
				t.Fatalf("span %d is %+v, after one that ended at %v", i, s, end)
			}
			end = s.Start + s.Length
		}
	})
	if OnDouble() && Calls("cuEventElapsedTime") < 2*rounds {
		t.Error("the driver was not asked")
	}
}

// A keeper keeps a value that its result does not need, so a Hybrid computes that only when it has to.
type keeper struct{ W, kept *tensor.Tensor }

func (k *keeper) Forward(x *tensor.Tensor) *tensor.Tensor {
	k.kept = x.Add(k.W)
	return k.W.Mul(2)
}

func TestAProfiledStepComputesWhatIsOwedFirst(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	k := &keeper{W: on.Ones(1)}
	symbol.Hybridize(k).Forward(on.Ones(1))
	params := []*tensor.Tensor{k.W}
	profile.Take(false, func() { optim.NewSGD(params, 1).Step([]*tensor.Tensor{on.Ones(1)}) }, func(profile.Result) {})
	if kept, w := k.kept.Item(), k.W.Item(); kept != 2 || w != 0 {
		t.Errorf("got %v from the old weight, and %v for the new; want 2 and 0", kept, w)
	}
}
