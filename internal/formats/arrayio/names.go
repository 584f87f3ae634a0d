package arrayio

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/suggest"
)

// Named adds an array's name, if it has one, to an error.
func Named(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("array %q: %w", name, err)
}

// Names returns the name of each array.
func Names(arrays []Array) []string {
	return lists.Map(arrays, func(a Array) string { return a.Name })
}

// Select returns the arrays with the given names, or all of them for nil, in the file's order.
func Select(arrays []Array, names []string) ([]Array, error) {
	known, wanted := slices.Sorted(slices.Values(Names(arrays))), map[string]bool{}
	for _, name := range names {
		if _, wanted[name] = slices.BinarySearch(known, name); !wanted[name] {
			return nil, NoSuch("array", name, Names(arrays))
		}
	}
	return slices.DeleteFunc(slices.Clone(arrays), func(a Array) bool { return names != nil && !wanted[a.Name] }), nil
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
	quoted := lists.Map(names[:min(len(names), most)], func(name string) string { return fmt.Sprintf("%.60q", name) })
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}
