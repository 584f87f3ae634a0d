package ir

import (
	"reflect"
	"sync"

	"github.com/gox-notebook/gox/internal/compute/op"
)

// Draws are the random streams of one run of a graph, by number. A gradient or a
// recomputation applies the same op again, and so draws alike.
type Draws []op.Stream

// Number returns o with the next number in place of its stream, if it has one.
func (g *Graph) Number(o op.Op) op.Op {
	stream, ok := streamOf(o)
	if !ok {
		return o
	}
	g.Draws = append(g.Draws, stream)
	return withStream(o, op.Stream{Number: uint64(len(g.Draws) - 1)})
}

// For returns o with its stream in place of its number.
func (d Draws) For(o op.Op) op.Op {
	if len(d) > 0 {
		if stream, ok := streamOf(o); ok {
			return withStream(o, d[stream.Number])
		}
	}
	return o
}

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

func streamOf(o op.Op) (op.Stream, bool) {
	if path := streamField(o); path != nil {
		return reflect.ValueOf(o).FieldByIndex(path).Interface().(op.Stream), true
	}
	return op.Stream{}, false
}

func withStream(o op.Op, stream op.Stream) op.Op {
	copied := reflect.New(reflect.TypeOf(o)).Elem()
	copied.Set(reflect.ValueOf(o))
	copied.FieldByIndex(streamField(o)).Set(reflect.ValueOf(stream))
	return copied.Interface().(op.Op)
}
