package symbol_test

import (
	"fmt"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// This traces a module, and learns what its weights take before they are used.
func Example() {
	net := nn.Sequential{nn.NewLinear(4, 8), nn.ReLU{}, nn.NewLinear(8, 2)}
	s := symbol.Trace(net, 1, 4)
	fmt.Println(s.Arguments())

	ex := s.Bind(storage.CPU(0), symbol.Shapes{"data": {1, 4}}, symbol.Args(symbol.Weights(net)))
	defer ex.Free()
	fmt.Println(ex.Plan().Parameters, "bytes")
	fmt.Println(ex.Forward(tensor.Ones(1, 4))[0].Shape())
	// Output:
	// [data 0.weight 0.bias 2.weight 2.bias]
	// 232 bytes
	// [1 2]
}

func ExampleHybridize() {
	net := nn.Sequential{nn.NewLinear(4, 8), nn.ReLU{}, nn.NewLinear(8, 2)}
	fast := symbol.Hybridize(net)
	x := tensor.Rand(3, 4)
	fmt.Println(fast.Forward(x).AllClose(net.Forward(x), 1e-5, 1e-6))
	// Output: true
}
