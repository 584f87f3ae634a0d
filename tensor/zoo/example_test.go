package zoo_test

import (
	"fmt"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/zoo"
)

// This gives a network a new last layer, as for fine-tuning.
func Example() {
	net := zoo.ResNet18(1000)
	net.FC = nn.NewLinear(512, 5)
	fmt.Println(net.Forward(tensor.Rand(2, 3, 64, 64)).Shape())
	// Output: [2 5]
}
