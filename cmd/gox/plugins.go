//go:build cgo && (linux || darwin || freebsd)

package main

import (
	"plugin"
	"runtime"
	"time"
)

// openPlugin is here because a program that imports package plugin takes longer to link.
var openPlugin = func(file string) ([][3]any, error) {
	runtime.KeepAlive(commonTypes)
	p, err := plugin.Open(file)
	if err != nil {
		return nil, err
	}
	packages, err := p.Lookup("Packages")
	if err != nil {
		return nil, err
	}
	return *packages.(*[][3]any), nil
}

// commonTypes are those that a package may look for in an interface. If gox lacked one, a cell
// would make it at run time, and a plugin that came later would have another of the same name.
var commonTypes = []any{
	madeOf[bool]{}, madeOf[string]{}, madeOf[any]{}, madeOf[error]{}, madeOf[struct{}]{}, madeOf[[]byte]{}, madeOf[time.Time]{}, madeOf[time.Duration]{},
	madeOf[int]{}, madeOf[int8]{}, madeOf[int16]{}, madeOf[int32]{}, madeOf[int64]{}, madeOf[float32]{}, madeOf[float64]{},
	madeOf[uint]{}, madeOf[uint8]{}, madeOf[uint16]{}, madeOf[uint32]{}, madeOf[uint64]{}, madeOf[complex64]{}, madeOf[complex128]{},
}

type madeOf[E any] struct {
	_ *[][][]E
	_ *[][]E
	_ *[]E
	_ *[]*E
	_ **E
	_ *map[string]E
	_ *map[string][]E
	_ map[string]*E
	_ map[string]map[string]E
	_ *[]map[string]E
	_ *map[any]E
	_ map[int]E
	_ map[int64]E
	_ chan E
	_ func() E
	_ func(E)
	_ func(E) error
}
