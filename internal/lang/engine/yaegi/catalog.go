package yaegi

import (
	"embed"

	"github.com/gox-notebook/gox/internal/lang/engine/library"
)

// generics has the standard packages that are all generic. They leave sorting
// to compiled code.
//
//go:embed generics/*.go.txt
var generics embed.FS

// A catalog is the compiled packages and those.
type catalog struct {
	library.Catalog
	found map[string]*library.Package
}

func (c *catalog) Lookup(path string) *library.Package {
	if c.found[path] == nil {
		if source, err := generics.ReadFile("generics/" + path + ".go.txt"); err == nil {
			c.found[path] = &library.Package{Name: path, Path: path, Source: string(source)}
		} else {
			c.found[path] = c.Catalog.Lookup(path)
		}
	}
	return c.found[path]
}
