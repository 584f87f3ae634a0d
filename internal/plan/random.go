package plan

import (
	"reflect"
	"sync"

	"github.com/gox-notebook/gox/internal/op"
)

// A random op has its stream as an attribute. A program replaces that on each
// run, or it would draw the same numbers every time.

var streamFields sync.Map // of each record's type: the path to its stream, or nil

func streamField(o op.Op) []int {
	t := reflect.TypeOf(o)
	if path, ok := streamFields.Load(t); ok {
		return path.([]int)
	}
	path := findStream(t)
	streamFields.Store(t, path)
	return path
}

func findStream(t reflect.Type) []int {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for i := range t.NumField() {
		if t.Field(i).Type == reflect.TypeFor[op.Stream]() {
			return []int{i}
		}
		if rest := findStream(t.Field(i).Type); rest != nil {
			return append([]int{i}, rest...)
		}
	}
	return nil
}

func isRandom(o op.Op) bool { return streamField(o) != nil }

func withStream(o op.Op, stream op.Stream) op.Op {
	copied := reflect.New(reflect.TypeOf(o)).Elem()
	copied.Set(reflect.ValueOf(o))
	copied.FieldByIndex(streamField(o)).Set(reflect.ValueOf(stream))
	return copied.Interface().(op.Op)
}
