package session

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// notebookCells depend on each other in every way that declarations can.
var notebookCells = []string{
	`const width = 2`,
	`type Cell struct{ n int; pad [width]int }`,
	`func (c Cell) Value() int { return c.n + width }`,
	`func (c Cell) Double() int { return 2 * c.Value() }`,
	`type Valuer interface{ Value() int }`,
	`type Row struct{ Cell; next Valuer }`,
	`func (r Row) String() string { return fmt.Sprint("row", r.Double()) }`,
	`type Holder[V Valuer] struct{ v V }`,
	`func (h Holder[V]) Total() int { return h.v.Value() + 1 }`,
	`func newCell(n int) Cell { return Cell{n: n} }`,
	`first := newCell(1)`,
	`func peek[T any](T) int { return first.Value() }`,
	`var row = Row{first, first}`,
	`holder := Holder[Row]{row}`,
	`func sum() int { return holder.Total() + peek(0) }`,
	`type Same = Cell`,
	`func (s Same) Negated() int { return -s.n }`,
}

const notebookResult = `fmt.Println(row, row.next.Value(), sum(), first.Negated(), any(row) == any(Row{first, first}))`

// edits are what a user might try on the way, whether or not it compiles.
var edits = []string{
	`const width = 3`, `width := "w"`, `type Cell struct{ m int }`, `type Cell int`, `type Cell struct{ n, Value int }`, `type Cell = int`,
	`func (c *Cell) Value() int { return 8 }`, `func (c Cell) Value() string { return "" }`, `func (c Cell) Extra() {}`,
	`type Valuer any`, `type Row []Cell`, `type Holder struct{}`, `type Holder[V any] []V`, `func (h Holder[V]) Total() string { return "" }`,
	`func newCell() {}`, `newCell := 1`, `first := "first"`, `func first() {}`, `func peek() {}`, `var row int`, `holder := 2; panic(1)`,
	`type Same = Row`, `type Same struct{}`, `%del Cell`, `%del Cell.Value`, `%del first`, `%del Holder`, `%del Holder.Total`, `%del width`, `%del Same`,
}

func TestRunningANotebookAgainUndoesAnyEdits(t *testing.T) {
	seeds := 25
	if testing.Short() {
		seeds = 8
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			n, r := newNotebook(t, Options{NoMemoryLine: true}), rand.New(rand.NewPCG(seed, 1))
			var tried []string
			runAll := func() {
				for _, code := range notebookCells {
					if failure := n.Execute(Cell{Code: code}, printer{}); failure != nil {
						t.Fatalf("after %q, %q fails: %v", tried, code, failure)
					}
				}
				if got := n.run(notebookResult); !strings.HasSuffix("\n"+got, "\nrow6 3 7 -1 true\n") {
					t.Fatalf("after %q the result is %s", tried, got)
				}
			}
			runAll()
			for range 1 + r.IntN(6) {
				from := [][]string{edits, edits, notebookCells}[r.IntN(3)]
				code := from[r.IntN(len(from))]
				tried = append(tried, code)
				if failure := n.Execute(Cell{Code: code}, printer{}); failure != nil && !strings.HasPrefix(failure.Message, "cell ") ||
					failure != nil && strings.Contains(failure.Message, "interpreter") {
					t.Fatalf("%q ends in a fault of ours: %v", tried, failure)
				}
			}
			runAll()
		})
	}
}
