package session

import (
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// Busy implements foresight.Host.
func (e *execution) Busy() bool { return len(e.Goroutines()) > 0 }

// RunDry implements foresight.Host.
func (e *execution) RunDry(ctx *callctx.Context, f, ended func()) error {
	run, gs := ctx.Dry(), &e.session.goroutines
	own := func() []*goroutine { return gs.matching(func(g *goroutine) bool { return g.context.Dry() == run }) }
	defer callctx.Bind(ctx).Restore()
	failure := e.session.protect(func() error { f(); return nil })
	if failure != nil && failure.Name == OutOfMemory {
		noteFailure(run, ctx.Site(), failure)
	}

	// Goroutines that the code leaves behind are part of its figures, for as long as they compute.
	const pause, patience = 20 * time.Millisecond, time.Second
	for steps, start := int64(-1), time.Now(); failure == nil && !run.Over() && !e.context.Interrupted() && steps != run.Steps(); {
		steps = run.Steps()
		if left := gs.wait(own(), time.Now().Add(pause)); len(left) == 0 {
			break
		} else if time.Since(start) > patience {
			run.Add(callctx.Note{Kind: callctx.Guessed, Site: left[0].site, Text: "a goroutine was still at work"})
			break
		}
	}
	run.End()
	if len(gs.stop(own(), time.Now().Add(stopWithin))) == 0 && len(own()) == 0 {
		ended()
	} else {
		go func() {
			for len(own()) > 0 {
				gs.stop(own(), time.Now().Add(time.Second))
			}
			ended()
		}()
	}
	if failure == nil || failure.Name == Interrupted || failure.Name == OutOfMemory || failure.Name == Exit && failure.Status == 0 {
		return nil
	}
	return failure
}

// noteFailure ends a dry run that one of its goroutines has failed in.
func noteFailure(run *callctx.DryRun, site callctx.Site, failure *Error) {
	switch failure.Name {
	case Interrupted:
		return
	case OutOfMemory:
		run.Add(callctx.Note{Kind: callctx.Exhausted, Site: site, Text: failure.Message})
	default:
		run.Add(callctx.Note{Kind: callctx.Failed, Site: site, Text: failure.Message})
	}
	run.End()
}
