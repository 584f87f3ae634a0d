package npy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/formats/arrayio"
)

// dictItem matches a key and its value: a string, a tuple, a word, or a list and all
// that follows it. Python 2 writes u before a string, and L after a number.
var dictItem = regexp.MustCompile(`(?s)^u?['"]([^'"]*)['"]\s*:\s*u?('[^']*'|"[^"]*"|\([^)]*\)|\w+|\[.*)\s*(?:,\s*|$)`)

func damaged(format string, args ...any) error {
	return fmt.Errorf("the .npy header is damaged: "+format, args...)
}

// parseHeader reads a Python dict.
func parseHeader(text string) (a arrayio.Array, err error) {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") {
		return a, damaged("got %.20q, want a dict in braces", text)
	}
	seen := map[string]bool{}
	for rest := strings.TrimSpace(text[1 : len(text)-1]); rest != ""; {
		match := dictItem.FindStringSubmatch(rest)
		if match == nil {
			return a, damaged("got %.20q, want a key and its value", rest)
		}
		key, value := match[1], match[2]
		switch {
		case seen[key]:
			err = damaged("it has the key %q twice", key)
		case key == "descr" && value[0] == '[':
			err = unsupportedError("a tensor cannot have a structured dtype; save each field as an array of its own")
		case key == "descr" && (value[0] == '\'' || value[0] == '"'):
			a.DType, a.BigEndian, err = parseDescr(value[1 : len(value)-1])
		case key == "fortran_order" && (value == "True" || value == "False"):
			a.Fortran = value == "True"
		case key == "shape" && value[0] == '(':
			a.Shape, err = parseShape(value[1 : len(value)-1])
		default:
			err = damaged("the key %.40q is unknown, or cannot be %.20q", key, value)
		}
		if err != nil {
			return a, err
		}
		seen[key], rest = true, rest[len(match[0]):]
	}
	for _, key := range []string{"descr", "fortran_order", "shape"} {
		if !seen[key] {
			return a, damaged("it lacks the key %q", key)
		}
	}
	return a, nil
}

func parseShape(text string) ([]int, error) {
	shape := []int{}
	for strings.TrimSpace(text) != "" {
		size, rest, _ := strings.Cut(text, ",")
		n, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(size), "L"), 10, 63)
		if err != nil {
			return nil, damaged("got %.24q, want the length of an axis", text)
		}
		shape, text = append(shape, int(n)), rest
	}
	return shape, nil
}
