package library

import (
	"crypto/hkdf"
	"crypto/pbkdf2"
	"database/sql"
	"database/sql/driver"
	"hash"
	"hash/maphash"
	"iter"
	"reflect"
	"runtime"
	"sort"
	"sync"
	"unique"
	"unsafe"
	"weak"

	"github.com/gox-notebook/gox/internal/base/walk"
)

// SupportPath is what the files in generics/ import: each generic function
// of the standard library, compiled once for a type that can stand for any.
const SupportPath = "gox/support"

// Support returns the bindings of that package.
var Support = sync.OnceValue(func() *Package {
	funcs := map[string]reflect.Value{}
	for name, f := range map[string]any{
		"Pull":            pull,
		"CloneMap":        CloneMap,
		"Sort":            sortOrdered,
		"AddCleanup":      addCleanup,
		"MakeWeak":        func(p unsafe.Pointer) any { return weak.Make((*byte)(p)) },
		"WeakValue":       func(w any) unsafe.Pointer { return unsafe.Pointer(w.(weak.Pointer[byte]).Value()) },
		"MakeUnique":      func(v any) any { return unique.Make(v) },
		"UniqueValue":     func(h any) any { return h.(unique.Handle[any]).Value() },
		"Comparable":      maphash.Comparable[any],
		"WriteComparable": maphash.WriteComparable[any],
		"HKDFExpand":      hkdf.Expand[hash.Hash],
		"HKDFExtract":     hkdf.Extract[hash.Hash],
		"HKDFKey":         hkdf.Key[hash.Hash],
		"PBKDF2Key":       pbkdf2.Key[hash.Hash],
		"ScanSQL":         scanSQL,
		"SQLValue":        func(v any) (driver.Value, error) { return sql.Null[any]{V: v, Valid: true}.Value() },
	} {
		funcs[name] = reflect.ValueOf(f)
	}
	return &Package{Name: "support", Path: SupportPath, Funcs: funcs}
})

// pull is iter.Pull for a sequence whose values travel in the caller's variables.
func pull(sequence func(yield func() bool)) (next func() bool, stop func()) {
	advance, stop := iter.Pull(func(yield func(struct{}) bool) {
		sequence(func() bool { return yield(struct{}{}) })
	})
	return func() bool { _, ok := advance(); return ok }, stop
}

func addCleanup(p unsafe.Pointer, f func()) runtime.Cleanup {
	return runtime.AddCleanup((*byte)(p), func(f func()) { f() }, f)
}

// CloneMap is maps.Clone for a map of any type that is not nil.
func CloneMap(m any) any { return walk.Part{Value: reflect.ValueOf(m)}.Clone().Interface() }

// sortOrdered is slices.Sort for a slice of any ordered type.
func sortOrdered(slice any) {
	v := reflect.ValueOf(slice)
	sort.Slice(slice, func(i, j int) bool { return walk.Compare(v.Index(i), v.Index(j)) < 0 })
}

// scanSQL stores a column's value in *destination, as sql.Null's Scan does.
// database/sql promises to keep it linkable (go.dev/issue/67401).
//
//go:linkname scanSQL database/sql.convertAssign
func scanSQL(destination, column any) error
