package walk

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A Path leads from a variable to a value in it. Nil is the variable itself.
type Path struct {
	parent *Path
	step   step
	depth  int
}

// A step is a piece of text or, with none, an index.
type step struct {
	text  string
	index int
}

// Beyond marks an index that is past a slice's length but within its capacity.
const Beyond = " (past len)"

const captures = " (captures "

// Capture returns the name of the last captured variable on the path, or "".
func (p *Path) Capture() string {
	for ; p != nil; p = p.parent {
		if name, ok := strings.CutPrefix(p.step.text, captures); ok {
			return strings.TrimSuffix(name, ")")
		}
	}
	return ""
}

func (p *Path) then(s step) *Path { return &Path{p, s, p.Depth() + 1} }

// Depth is the number of steps.
func (p *Path) Depth() int {
	if p == nil {
		return 0
	}
	return p.depth
}

// String returns text such as `.layers[2].weights["a"]`. Of a very long path it
// gives only the last steps.
func (p *Path) String() string {
	const most = 16
	var steps []string
	for ; p != nil && len(steps) < most; p = p.parent {
		switch s := p.step; {
		case s.text != "":
			steps = append(steps, s.text)
		case s.index < 0:
			steps = append(steps, "["+strconv.Itoa(^s.index)+Beyond+"]")
		default:
			steps = append(steps, "["+strconv.Itoa(s.index)+"]")
		}
	}
	if p != nil {
		steps = append(steps, "…")
	}
	slices.Reverse(steps)
	return strings.Join(steps, "")
}

// keyStep names a map's element by its key, if that is a string or a whole number.
func (f *Finder) keyStep(t reflect.Type, address uintptr) step {
	const longest = 32
	text := "…"
	switch kind := t.Kind(); {
	case kind == reflect.String:
		data, length := load[uintptr](address), load[uintptr](address+word)
		var key []byte
		for i := uintptr(0); i < min(length, longest) && data != 0; i++ {
			key = append(key, load[byte](data+i))
		}
		if length > longest {
			key = append([]byte(strings.ToValidUTF8(string(key), "")), "…"...)
		}
		text = strconv.Quote(string(key))
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		var bits uint64
		for i := range t.Size() { // every system that gox runs on is little-endian
			bits |= uint64(load[byte](address+i)) << (8 * i)
		}
		if unused := 64 - 8*t.Size(); kind <= reflect.Int64 {
			text = strconv.FormatInt(int64(bits<<unused)>>unused, 10)
		} else {
			text = strconv.FormatUint(bits, 10)
		}
	case kind == reflect.Interface && t.NumMethod() == 0 && load[uintptr](address) != 0:
		descriptor := load[uintptr](address)
		if held := f.planAt(descriptor); held != nil && !isDirect(descriptor) && held.Kind() != reflect.Interface {
			return f.keyStep(held.Type, load[uintptr](address+word))
		}
	}
	return step{text: "[" + text + "]"}
}
