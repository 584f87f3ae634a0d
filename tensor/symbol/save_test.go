package symbol_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

func TestAFailedSaveReplacesNeitherFile(t *testing.T) {
	t.Chdir(t.TempDir())
	layer := nn.NewLinear(2, 2)
	m, err := symbol.NewModel(symbol.Trace(layer, 1, 2), symbol.Weights(layer))
	if err = errors.Join(err, os.WriteFile("m.json", []byte("old"), 0o666), os.WriteFile("m.params", []byte("old"), 0o666)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ graph, weights, atFault string }{
		{"none/m.json", "m.params", "none/m.json"},
		{".", "m.params", "."},
		{"m.json", "none/m.params", "none/m.params"},
		{"m.json", "m.txt", "m.txt"},
		{"m.params", "./m.params", "./m.params"},
	} {
		err := m.Save(c.graph, c.weights)
		if failure, ok := errors.AsType[*fs.PathError](err); !ok || failure.Path != c.atFault {
			t.Errorf("%v: got %v", c, err)
		}
		graph, _ := os.ReadFile("m.json")
		weights, _ := os.ReadFile("m.params")
		if entries, _ := os.ReadDir("."); string(graph) != "old" || string(weights) != "old" || len(entries) != 2 {
			t.Fatalf("%v: the folder has %v, with %q and %q", c, entries, graph, weights)
		}
	}
}
