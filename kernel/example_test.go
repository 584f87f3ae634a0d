package kernel_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gox-notebook/gox/kernel"
)

// This registers the running program for one Jupyter environment. Jupyter then
// starts it with the arguments "kernel -f FILE", and it should call Run with FILE.
func Example() {
	prefix, err := os.MkdirTemp("", "environment")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(prefix)

	dir, err := kernel.Install(prefix, kernel.Options{})
	if err != nil {
		log.Fatal(err)
	}
	within, _ := filepath.Rel(prefix, dir)
	fmt.Println(filepath.ToSlash(within))
	// Output: share/jupyter/kernels/gox
}
