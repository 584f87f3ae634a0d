//go:build go1.27

package bind

import (
	"math/rand/v2"
	"reflect"

	"github.com/goplus/ixgo"
)

// Go 1.27 gave Rand a generic method, so ixgo leaves it out and would interpret it.
// The compiled type has all the others.
func init() {
	ixgo.RegisterPackage(&ixgo.Package{
		Path:       "math/rand/v2",
		NamedTypes: map[string]reflect.Type{"Rand": reflect.TypeFor[rand.Rand]()},
		Funcs:      map[string]reflect.Value{"New": reflect.ValueOf(rand.New)},
	})
}
