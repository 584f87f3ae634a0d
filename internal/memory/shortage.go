package memory

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/pool"
)

// Explain is a pool.Explainer: it names the top holders and a next step.
func (in *Inspector) Explain(err *pool.OutOfMemoryError, site callctx.Site) {
	const mostHolders = 5
	buffers := in.buffersOn(err.Device)
	all := holdings(buffers)
	var holders []Holder
	for _, h := range all {
		holders = append(holders, in.describe(h))
	}
	for _, h := range abridge(holders, mostHolders, "holder") {
		err.Holders = append(err.Holders, pool.Holder{Name: h.Name, Bytes: h.Bytes, Detail: join(h.contents, h.origin, h.note)})
	}
	if source, ok := in.Source(site.Cell); ok {
		err.Advice = in.adviseReplacing(err, buffers, AssignmentsAt(source, site.Line))
	}
	if err.Advice == "" {
		err.Advice = advise(err, all)
	}
}

// Reconsider changes an error's advice if one of the assignments is the cause.
func (in *Inspector) Reconsider(err *pool.OutOfMemoryError, assignments []Assignment) {
	if advice := in.adviseReplacing(err, in.buffersOn(err.Device), assignments); advice != "" {
		err.Advice = advice
	}
}

func (in *Inspector) buffersOn(name string) []*buffer {
	device, err := pool.Parse(name)
	if err != nil {
		return nil
	}
	return in.survey([]*pool.Device{device}).devices[0].buffers
}

// shortfall is the least that must go for the request to fit.
func shortfall(err *pool.OutOfMemoryError) int64 { return err.Live + err.Requested - err.Limit }

// matters reports whether so many bytes are enough, and more than a trifle.
func matters(err *pool.OutOfMemoryError, bytes int64) bool {
	return bytes > 0 && bytes >= shortfall(err) && bytes >= err.Live/10
}

func (in *Inspector) adviseReplacing(err *pool.OutOfMemoryError, buffers []*buffer, assignments []Assignment) string {
	for _, a := range assignments {
		old := holding{name: a.Name}
		for _, b := range buffers {
			if slices.ContainsFunc(b.uses, func(u use) bool { return u.variable == a.Name }) {
				old.add(b)
			}
		}
		if !matters(err, old.bytes) {
			continue
		}
		advice := fmt.Sprintf("%s still holds its old value (%s) while the new one is made", a.Name, size(old.bytes))
		if a.UsesOld {
			return advice + ", which needs it; an in-place op, such as AddInPlace, makes no second copy" + orRaise(err)
		}
		return advice + "; let go of it first, with " + in.lettingGo(&old)
	}
	return ""
}

// lettingGo prefers an assignment of nil, after which the name can still be assigned to.
func (in *Inspector) lettingGo(h *holding) string {
	names := append([]string{h.name}, h.sharers()...)
	nilable := []reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan}
	for _, v := range in.Variables() {
		if slices.Contains(names, v.Name) && !slices.Contains(nilable, v.Value.Kind()) {
			return h.deletion()
		}
	}
	statement := strings.Join(names, ", ") + " = nil" + strings.Repeat(", nil", len(names)-1)
	if len(names) > 1 {
		statement += " (they share it)"
	}
	return statement
}

// deletion is the magic that frees a variable's buffers.
func (h *holding) deletion() string {
	others := h.sharers()
	if len(others) == 0 {
		return "%del " + h.name
	}
	return "%del " + h.name + " " + strings.Join(others, " ") + " (they share it)"
}

func orRaise(err *pool.OutOfMemoryError) string {
	if !err.Capped {
		return ""
	}
	if err.Device == pool.Default().String() {
		return ", or raise the limit with %mem limit SIZE"
	}
	return ", or raise the limit with %mem limit " + err.Device + " SIZE"
}

func advise(err *pool.OutOfMemoryError, all []*holding) string {
	var unnamed, named int64
	var largest *holding
	for _, h := range all {
		if h.name == "" {
			unnamed += h.bytes
			continue
		}
		if pinned, _ := h.views(); matters(err, pinned.bytes) {
			return fmt.Sprintf("in %s, %s", h.name, h.viewNote())
		}
		if named += h.bytes; largest == nil {
			largest = h
		}
	}
	var advice string
	// A context takes up to about a gibibyte; a rest beyond that is other processes'.
	switch rest := err.Used - err.Pool; {
	case err.OnGPU() && !err.Capped && rest > min(1<<30, err.Total/4) && rest >= shortfall(err):
		advice = fmt.Sprintf("%s of the card is held outside this pool; nvidia-smi lists the processes that use it", size(rest))
		if largest != nil && largest.bytes >= shortfall(err) {
			advice += fmt.Sprintf("; or free %s with %s", size(largest.bytes), largest.deletion())
		}
	case err.OnGPU() && err.Pool+err.Requested < err.Limit-err.Limit/20:
		advice = "the driver counts enough memory as free, but would not give it; free some tensors, or try again"
	case err.Requested > err.Limit:
		advice = "this is more than the limit by itself, so freeing cannot help; use a smaller shape or dtype"
	case shortfall(err) < -err.Limit/20:
		advice = "live and the request would fit, but the rest of the pool is slack or lies between live buffers; " +
			"free some of the smaller tensors"
		if device, _ := pool.Parse(err.Device); device != nil && device.PoolType() != pool.Types()[0] {
			advice = "live and the request would fit, but not as the " + device.PoolType() + " pool rounds them; try %mem pool bestfit"
		}
	case unnamed > named:
		advice = fmt.Sprintf("no variable holds %s of it, but running code does; use a smaller batch, "+
			"or tensor.Checkpoint inside Grad", size(unnamed))
	case largest == nil:
		advice = "use a smaller shape or dtype"
	case largest.bytes >= shortfall(err):
		advice = fmt.Sprintf("free %s with %s", size(largest.bytes), largest.deletion())
	default:
		advice = fmt.Sprintf("free at least %s, starting with %s", size(shortfall(err)), largest.deletion())
	}
	return advice + orRaise(err)
}
