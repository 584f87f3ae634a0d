package mxnet

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/graph"
)

// JSON returns the graph as MXNet 1.9.1 writes it, a node to a line.
func JSON(g *graph.Graph) []byte {
	indexes, variables := make(map[*ir.Node]int, len(g.Nodes)), make(map[string]int, len(g.Variables))
	entry := func(e *ir.Value) string {
		index := indexes[e.Node]
		if graph.IsVariable(e.Node) {
			index = variables[e.Node.Name]
		}
		return "[" + itoa(index) + ", " + itoa(e.Index) + ", 0]"
	}
	nodes, arguments, rows := make([]string, len(g.Nodes)), []int{}, []int{0}
	for i, n := range g.Nodes {
		if indexes[n] = i; graph.IsVariable(n) {
			variables[n.Name], arguments = i, append(arguments, i)
		}
		operator, attrs := Describe(n)
		pairs := join(slices.Sorted(maps.Keys(attrs)), func(key string) string { return quote(key) + ": " + quote(attrs[key]) })
		if pairs != "" {
			pairs = `, "attrs": {` + pairs + "}"
		}
		nodes[i] = `{"op": ` + quote(operator) + `, "name": ` + quote(n.Name) + pairs + `, "inputs": [` + join(n.In, entry) + "]}"
		rows = append(rows, rows[i]+len(n.Out))
	}
	return fmt.Appendf(nil, "{\n  \"nodes\": [\n    %s\n  ],\n  \"arg_nodes\": [%s],\n  \"node_row_ptr\": [%s],\n  \"heads\": [%s],\n"+
		"  \"attrs\": {\"mxnet_version\": [\"int\", 10901]}\n}\n", strings.Join(nodes, ",\n    "), join(arguments, itoa), join(rows, itoa), join(g.Outputs, entry))
}

func join[T any](list []T, format func(T) string) string {
	return strings.Join(lists.Map(list, format), ", ")
}

func quote(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return `"` + s + `"`
	}
	quoted, _ := json.Marshal(s) // a string cannot fail
	return string(quoted)
}
