package walk

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"unsafe"
)

func deepCopy[T any](value *T) *T {
	c := Copier{
		Pointer: func(reflect.Type, unsafe.Pointer, reflect.Type) (unsafe.Pointer, bool) { return nil, false },
		Func:    func(reflect.Type, func()) ([]any, func([]any) unsafe.Pointer) { return nil, nil },
		Reserve: func(float64) {},
	}
	values := []any{value}
	c.Copy(values)
	return values[0].(*T)
}

type tangle struct {
	nodes   []*tangleNode
	numbers [][]int
	inner   []*int
}

type tangleNode struct {
	n      int
	pair   [2]int
	next   any
	byNode map[*tangleNode]*int
}

// newTangle returns the same one for the same seed.
func newTangle(seed uint64) *tangle {
	r, t, array := rand.New(rand.NewPCG(seed, 0)), new(tangle), make([]int, 20)
	for range 1 + r.IntN(8) {
		from := r.IntN(19)
		to := from + 1 + r.IntN(20-from)
		t.nodes, t.numbers = append(t.nodes, new(tangleNode)), append(t.numbers, array[from:to:to])
	}
	for _, n := range t.nodes {
		other := t.nodes[r.IntN(len(t.nodes))]
		n.next, n.byNode = []any{other, *other, []*tangleNode{other}}[r.IntN(3)], map[*tangleNode]*int{other: &other.n}
		t.inner, t.numbers = append(t.inner, &other.pair[1], &array[r.IntN(20)]), append(t.numbers, other.pair[:])
	}
	return t
}

// shake writes by every way that it has, and describes what each way then leads to.
func (t *tangle) shake() (seen []int) {
	for range 2 {
		for _, p := range t.inner {
			*p++
			seen = append(seen, *p)
		}
		for _, list := range t.numbers {
			list[len(list)-1] += list[0] + 1
			seen = append(seen, list...)
		}
		for _, n := range t.nodes {
			if next, ok := n.next.(*tangleNode); ok {
				next.n += 3
			}
			for _, key := range t.nodes {
				if p := n.byNode[key]; p != nil {
					*p += 5
				}
			}
			seen = append(seen, n.n)
		}
	}
	return seen
}

func TestACopyIsApartAndKeepsWhatWasShared(t *testing.T) {
	for seed := range uint64(300) {
		original, want := newTangle(seed), newTangle(seed).shake()
		if got := deepCopy(original).shake(); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: the copy gave %v, want %v", seed, got, want)
		}
		if got := original.shake(); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: the original then gave %v, want %v", seed, got, want)
		}
	}
}

func TestACopyOfAChannelHasItsBuffer(t *testing.T) {
	c := make(chan *int, 3)
	for i := range 5 { // so that the ring has wrapped
		if c <- &i; i < 2 {
			<-c
		}
	}
	close(c)
	var got []int
	for p := range *deepCopy(&c) {
		got, *p = append(got, *p), -1
	}
	if left := len(c); fmt.Sprint(got, left, *<-c) != "[2 3 4] 3 2" {
		t.Errorf("got %v, and %d were left", got, left)
	}
}
