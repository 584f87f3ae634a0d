package waits

import (
	"reflect"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// Select is reflect.Select with no default case.
func Select(cases []reflect.SelectCase) (chosen int, value reflect.Value, ok bool) {
	ctx := callctx.Current()
	interrupt := reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}
	chosen, value, ok = reflect.Select(append(cases, interrupt))
	if chosen == len(cases) {
		ctx.Unwind()
	}
	return chosen, value, ok
}
