package parallel

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// An interrupt stops being pending when its owner unwinds. If the owner does so
// inside a task, the other tasks of that call must still see it, or the owner
// would wait for them to run to their end. These are the contexts of such calls.
var prolonged struct {
	any      atomic.Bool
	mu       sync.Mutex
	contexts []*callctx.Context
}

// Check is ctx.Check for code that may be running inside a task.
func Check(ctx *callctx.Context) {
	if interrupted(ctx) {
		ctx.Unwind()
	}
}

func interrupted(ctx *callctx.Context) bool {
	if ctx.Interrupted() {
		return true
	}
	if ctx == nil || !prolonged.any.Load() {
		return false
	}
	prolonged.mu.Lock()
	defer prolonged.mu.Unlock()
	return slices.Contains(prolonged.contexts, ctx)
}

// prolongInterrupt makes Check unwind under ctx until end is called.
func prolongInterrupt(ctx *callctx.Context) (end func()) {
	prolonged.mu.Lock()
	defer prolonged.mu.Unlock()
	prolonged.contexts = append(prolonged.contexts, ctx)
	prolonged.any.Store(true)
	return func() {
		prolonged.mu.Lock()
		defer prolonged.mu.Unlock()
		i := slices.Index(prolonged.contexts, ctx)
		prolonged.contexts = slices.Delete(prolonged.contexts, i, i+1)
		prolonged.any.Store(len(prolonged.contexts) > 0)
	}
}

func isInterrupt(panicked any) bool {
	err, ok := panicked.(error)
	return ok && errors.Is(err, callctx.ErrInterrupted)
}
