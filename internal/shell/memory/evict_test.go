package memory

import (
	"runtime"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
)

func TestEvictOutlastsACallThatIsStuck(t *testing.T) {
	tenant := new(callctx.Tenant)
	defer callctx.Bind(callctx.Current().WithTenant(tenant)).Restore()
	made, _ := core.Produce("Load", nil, array.Spec{DType: array.Uint8, Shape: []int{100}}, func(chunk []byte) error {
		if inUse := Evict(tenant); inUse != 100 {
			t.Errorf("got %d bytes in use, want 100", inUse)
		}
		clear(chunk)
		return nil
	})
	for deadline := time.Now().Add(time.Minute); pool.Default().Ledger().Live != 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the buffer was never freed")
		}
	}
	if _, usable := made.Info(); usable {
		t.Error("its tensor can still be used")
	}
}

func TestEvictFreesWhatACallInFlightKeeps(t *testing.T) {
	tenant, spec := new(callctx.Tenant), array.Spec{DType: array.Uint8, Shape: []int{100}}
	defer callctx.Bind(callctx.Current().WithTenant(tenant)).Restore()
	x, kept := core.Empty("Test", pool.Default(), spec), make(chan *core.Tensor, 1)
	pinned := core.Pin("Test", x)
	go func() {
		defer pinned.Unpin()
		for _, usable := x.Info(); usable; _, usable = x.Info() {
			runtime.Gosched()
		}
		kept <- core.Empty("Test", pool.Default(), spec)
	}()
	inUse := Evict(tenant)
	if _, usable := (<-kept).Info(); usable || inUse != 0 || pool.Default().Ledger().Live != 0 {
		t.Errorf("usable is %v, with %d bytes in use and %+v", usable, inUse, pool.Default().Ledger())
	}
}
