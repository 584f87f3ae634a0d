package repl_test

import (
	"fmt"

	"github.com/gox-notebook/gox/repl"
)

func Example() {
	status := repl.RunCode("tensor.Arange(5).Sum().Item()", repl.Options{NoMemoryLine: true})
	fmt.Println("status", status)
	// Output:
	// 10
	// status 0
}
