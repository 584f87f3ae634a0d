package tensorio_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "sizes.csv")
	sizes := tensor.From([][]float32{{1, 2}, {3, 4.5}})
	if err := tensorio.Save(path, sizes, tensorio.Columns("width", "height")); err != nil {
		log.Fatal(err)
	}
	heights, err := tensorio.Load(path, tensorio.Columns("height"))
	fmt.Println(heights.Float32s(), err)
	// Output: [2 4.5] <nil>
}
