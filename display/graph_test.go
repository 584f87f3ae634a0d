package display_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor/symbol"
	"github.com/gox-notebook/gox/tensor/zoo"
)

func TestResNet101StaysSmall(t *testing.T) {
	n, device := newNotebook(t), storage.CPU(23)
	ex := symbol.Trace(zoo.ResNet101(1000), 1, 3, 224, 224).Bind(device, symbol.Shapes{"data": {1, 3, 224, 224}}, symbol.WithGrad())
	data := n.show(ex)
	// Its stages have 3, 4, 23 and 3 blocks, the first of each unlike the rest.
	contains(t, text(data), "parameters 170 MiB", "×2\n", "×3\n", "×22\n", "Convolution 7×7/2 · BatchNorm · relu  [1 64 112 112]  3.06 MiB")
	contains(t, readMarkup(t, html(data)), "gradients 170 MiB", "×22", "[1 1000]")
	contains(t, html(data), `alt="arena"`)
	if lines := strings.Count(text(data), "\n"); lines > 50 || len(html(data)) > 64<<10 || device.Stats().Pool != 0 {
		t.Errorf("got %d lines, %d bytes of HTML and a pool of %d", lines, len(html(data)), device.Stats().Pool)
	}
	ex.Free()
	contains(t, text(n.show(ex)), "a freed executor")
}

func TestThePlanIsDrawnWhole(t *testing.T) {
	n := newNotebook(t)
	ex := symbol.Trace(zoo.ResNet18(10), 1, 3, 32, 32).Bind(storage.CPU(0), symbol.Shapes{"data": {1, 3, 32, 32}})
	for figure := range strings.SplitSeq(ex.Plan().String(), " · ") {
		if !strings.HasSuffix(figure, " 0 B") {
			contains(t, text(n.show(ex)), figure)
		}
	}
}

func TestGraphWithoutShapes(t *testing.T) {
	n, x := newNotebook(t), symbol.Var("data")
	dense := func(name string, in *symbol.Symbol) *symbol.Symbol {
		return symbol.Apply("FullyConnected", name, symbol.Attrs{"num_hidden": "4"}, in)
	}
	hidden := symbol.Apply("Activation", "", symbol.Attrs{"act_type": "tanh"}, dense(hostile, x))
	data := n.show(symbol.Apply("elemwise_add", "sum", nil, hidden, dense("side", x)))
	want := `symbol sum_output (4 operators, 5 variables)
 ╭○ input data
╭┼● FullyConnected → 4 · tanh
│╰○ FullyConnected → 4
╰─● elemwise_add`
	if text(data) != want {
		t.Errorf("got\n%s\nwant\n%s", text(data), want)
	}
	contains(t, readMarkup(t, html(data)), `"><script>&x</script>`)

	// Nothing repeats here, since each node reads the one at half its position.
	nodes := []*symbol.Symbol{x}
	for i := range 3000 {
		nodes = append(nodes, symbol.Apply("elemwise_add", fmt.Sprint("n", i), nil, nodes[i], nodes[i/2]))
	}
	data = n.show(nodes[3000])
	if contains(t, text(data), "more rows"); strings.Count(text(data), "\n") > 100 {
		t.Errorf("got\n%s", text(data))
	}
}

func TestOnlyLayersThatAreAlikeRepeat(t *testing.T) {
	n, net := newNotebook(t), symbol.Var("data")
	for _, filters := range []string{"8", "16", "32", "32", "32", "32", "64"} {
		net = symbol.Apply("Convolution", "", symbol.Attrs{"kernel": "(3, 3)", "stride": "(11, 11)", "num_filter": filters}, net)
	}
	contains(t, text(n.show(net)), "3×3/11 → 8\n", "→ 16\n", "→ 32  │ ×4\n", "→ 64")
}
