// Package captured remembers which parameters a model reaches only through its funcs.
// A file may lack them, and an optimiser, which has only the tensors, must know which.
//
// Invariant: it keeps no tensor alive.
package captured

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/gox-notebook/gox/tensor"
)

var names sync.Map // by weak.Pointer[tensor.Tensor]

// Note records such a parameter's name.
func Note(t *tensor.Tensor, name string) {
	key := weak.Make(t)
	if _, known := names.Swap(key, name); !known {
		runtime.AddCleanup(t, func(key weak.Pointer[tensor.Tensor]) { names.Delete(key) }, key)
	}
}

// Name returns what Note was last given for t.
func Name(t *tensor.Tensor) (string, bool) {
	value, ok := names.Load(weak.Make(t))
	name, _ := value.(string)
	return name, ok
}

// Warn tells the user of those, if any, that a file has nothing for.
func Warn(path, what string, lacking []string) {
	if len(lacking) > 0 {
		fmt.Fprintf(os.Stderr, "warning: %s has no %s for the layers that the model's funcs capture, so nothing was loaded for %s\n", path, what, strings.Join(lacking, ", "))
	}
}
