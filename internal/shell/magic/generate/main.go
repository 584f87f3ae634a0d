// Command generate writes the manual's page on magics to the file that it is given.
package main

import (
	"log"
	"os"

	"github.com/gox-notebook/gox/internal/shell/magic"
)

func main() {
	if err := os.WriteFile(os.Args[1], []byte(magic.Manual()), 0o666); err != nil {
		log.Fatal(err)
	}
}
