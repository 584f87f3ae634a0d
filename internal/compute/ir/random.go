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
	return changeStream(o, func(stream *op.Stream) {
		g.Draws = append(g.Draws, *stream)
		*stream = op.Stream{Number: uint64(len(g.Draws) - 1)}
	})
}

// For returns o with its stream in place of its number.
func (d Draws) For(o op.Op) op.Op {
	if len(d) == 0 {
		return o
	}
	return changeStream(o, func(stream *op.Stream) { *stream = d[stream.Number] })
}

var streamFields sync.Map // of each record's type: the path to its stream, or nil

func changeStream(o op.Op, change func(*op.Stream)) op.Op {
	t := reflect.TypeOf(o)
	path, ok := streamFields.Load(t)
	if !ok {
		path, _ = streamFields.LoadOrStore(t, findStream(t))
	}
	if path.([]int) == nil {
		return o
	}
	copied := reflect.New(t).Elem()
	copied.Set(reflect.ValueOf(o))
	change(copied.FieldByIndex(path.([]int)).Addr().Interface().(*op.Stream))
	return copied.Interface().(op.Op)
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
