package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/symbol"
)

type graphFile struct {
	Nodes []struct {
		Op     string            `json:"op"`
		Name   string            `json:"name"`
		Attrs  map[string]string `json:"attrs"`
		Inputs [][]int           `json:"inputs"`
	} `json:"nodes"`
	Heads [][]int `json:"heads"`
}

// TestDamagedGraphs gives every operator that a trace can write wrong attributes and
// inputs. A file can say anything, and must get a result or an op's error.
func TestDamagedGraphs(t *testing.T) {
	if gputest.Enabled() {
		t.Skip("it does not depend on the device")
	}
	paths, _ := filepath.Glob("testdata/*.jsonl")
	seen := map[string]bool{}
	for _, path := range paths {
		for _, c := range readCases(t, path) {
			inputs, declared := c.declare(storage.CPU(1))
			var file graphFile
			_ = tensor.Try(func() { file = decode[graphFile](symbol.TraceFunc(c.bind(storage.CPU(1)), nil, declared...).JSON()) })
			for i := range file.Nodes {
				n := &file.Nodes[i]
				keys := slices.Sorted(maps.Keys(n.Attrs))
				kind := fmt.Sprint(n.Op, keys)
				if n.Op == "null" || seen[kind] {
					continue
				}
				seen[kind] = true
				for _, key := range keys {
					old := n.Attrs[key]
					for _, n.Attrs[key] = range strings.Fields("None 0 -1 -70 70 9223372036854775807 (0,) (-70,70) (1,1,1) True nan bool") {
						runDamaged(t, file, inputs, fmt.Sprint(n.Op, n.Attrs))
					}
					n.Attrs[key] = old
				}
				old := n.Inputs
				for count := range len(old) + 2 {
					n.Inputs = slices.Concat(old, [][]int{{0, 0}})[:count]
					runDamaged(t, file, inputs, fmt.Sprint(n.Op, " with ", count, " inputs"))
				}
				n.Inputs = old
			}
			freeAll(inputs)
		}
	}
	if len(seen) < 100 {
		t.Errorf("only %d kinds of node were tried", len(seen))
	}
}

func runDamaged(t *testing.T, file graphFile, inputs tensors, what string) {
	defer func() {
		if value := recover(); value != nil {
			t.Errorf("%s: panic: %.200v", what, value)
		}
	}()
	text, _ := json.Marshal(file)
	s, err := symbol.Parse(text)
	if err != nil {
		return
	}
	_ = tensor.Try(func() {
		ex := s.Bind(storage.CPU(1), nil)
		defer ex.Free()
		if ex.Plan().Total() < 1<<22 {
			freeAll(ex.Forward(inputs...))
		}
	})
}
