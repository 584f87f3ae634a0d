package stored

import (
	"fmt"
	"strings"

	"github.com/gox-notebook/gox/internal/base/suggest"
)

// Named adds an array's name, if it has one, to an error.
func Named(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("array %q: %w", name, err)
}

// NoSuch is the error for a name that is not among a file's arrays or columns.
func NoSuch(kind, name string, names []string) error {
	if near := suggest.Nearest(name, names); near != "" {
		return fmt.Errorf("there is no %s named %q; did you mean %q?", kind, name, near)
	}
	return fmt.Errorf("there is no %s named %q; the file has %s", kind, name, List(names))
}

// List quotes the first few names for a message.
func List(names []string) string {
	const most = 8
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}
