//go:build cuda

package main

import (
	"fmt"
	"log"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A translation turns PTX, as NVRTC writes it, into C++ for the driver double. A
// register becomes a variable, and an instruction a macro of double/ptx.h.
type translation struct {
	strings.Builder
	registers   map[string]string // their types
	sharedBytes int
	sites       int
}

var (
	comment     = regexp.MustCompile(`//.*|\.(version|target|address_size|pragma) .*`)
	statement   = regexp.MustCompile(`(\.visible )?\.(entry|func) [^;{]*[;{]|[{}]|\$\w+:|[^\s;][^;]*;`)
	function    = regexp.MustCompile(`\.(entry|func) +(?:\(.*?\) )?(\w+)`)
	parameter   = regexp.MustCompile(`\.param [^,)]* (\w+)`)
	variable    = regexp.MustCompile(`^\.(\w+) (?:\.align (\d+) )?\.\w(\d+)\s+(\w+)(?:\[(\d+)\])?( = .*)?;$`)
	instruction = regexp.MustCompile(`(?s)^(?:@(!?)(%\w+) )?([a-z][\w.]*)(.*);$`)
	operand     = regexp.MustCompile(`\[.*?\]|[-%$\w.]+`)
	halves      = regexp.MustCompile(`\b(mma\.|ldmatrix\.|cp\.async\.|prmt\.|cvt[\w.]*\.b?f16)`)
	typeName    = regexp.MustCompile(`^(pred|[bsuf]\d+)$`)
)

func translate(ptx string) string {
	t := translation{registers: map[string]string{}}
	for _, s := range statement.FindAllString(comment.ReplaceAllString(ptx, ""), -1) {
		if s == "{" || s == "}" || s[0] == '$' {
			t.line("%s;", s)
		} else if m := function.FindStringSubmatch(s); m != nil {
			t.function(m[1] == "entry", m[2], s)
		} else if fields := strings.Fields(s); fields[0] == ".reg" {
			t.declare(fields[1][1:], fields[2:])
		} else if m := variable.FindStringSubmatch(s); m != nil {
			t.variable(m[1], m[4], m[6], number(m[2]), number(m[3])/8, number(m[5]))
		} else if m := instruction.FindStringSubmatch(s); m != nil {
			if m[2] != "" {
				t.line("if (%s%s)", m[1], identifier(m[2]))
			}
			t.instruction(strings.Split(m[3], "."), m[4])
		} else {
			log.Fatalf("the driver double cannot translate %q", s)
		}
	}
	return fmt.Sprintf("SHARED_MEMORY(%d)\n%s", t.sharedBytes, t.String())
}

func (t *translation) line(format string, args ...any) { fmt.Fprintf(t, format+"\n", args...) }

// number takes digits, or nothing for 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func identifier(register string) string { return strings.ReplaceAll(register, "%", "_") }

// function passes each parameter, and the result before them, by its address.
func (t *translation) function(entry bool, name, header string) {
	var parameters []string
	for _, m := range parameter.FindAllStringSubmatch(header, -1) {
		parameters = append(parameters, "void* "+m[1])
	}
	kind := "static void "
	if entry {
		kind = "EXPORT void kernel_"
	}
	t.line("%s%s(%s) %s", kind, name, strings.Join(parameters, ", "), header[len(header)-1:])
}

// declare takes names such as %temp, and ranges such as %r<52>.
func (t *translation) declare(typ string, names []string) {
	for _, name := range names {
		prefix, count, isRange := strings.Cut(strings.TrimRight(name, ">,;"), "<")
		for i := range max(number(count), 1) {
			if name = prefix; isRange {
				name += strconv.Itoa(i)
			}
			t.registers[name] = typ
			t.line("%s %s;", typ, identifier(name))
		}
	}
}

func (t *translation) variable(space, name, value string, alignment, size, count int) {
	alignment, count = max(alignment, size), max(count, 1)
	if space == "shared" { // its addresses have 32 bits, so they are offsets
		offset := (t.sharedBytes + alignment - 1) / alignment * alignment
		t.sharedBytes = offset + size*count
		t.line("enum { %s = %d };", name, offset)
		return
	}
	if value != "" {
		value = "{" + strings.Trim(value, " ={}") + "}"
	}
	t.line("alignas(%d) u%d %s[%d]%s;", alignment, 8*size, name, count, value)
}

func (t *translation) instruction(parts []string, rest string) {
	in := operand.FindAllString(rest, -1)
	switch name, firstType := parts[0], slices.IndexFunc(parts, typeName.MatchString); {
	case name == "ret":
		t.line("return;")
	case name == "bra":
		t.line("goto %s;", in[0])
	case name == "call":
		t.line("%s(%s);", in[1], strings.Join(slices.Concat(in[:1], in[2:]), ", "))
	case halves.MatchString(strings.Join(parts, ".")):
		t.onBits(parts, in)
	case name == "ld" || name == "st":
		t.move(parts, in)
	case name == "mov" && strings.Contains(rest, "},"):
		whole, half := t.read(in[2], parts[1]), halfOf[parts[1]]
		t.line("%s, %s;", t.write(in[0], half, half+"("+whole+")"), t.write(in[1], half, half+"("+whole+" >> "+half[1:]+")"))
	case name == "mov" && strings.Contains(rest, "}"):
		t.compute("pack", parts[1], halfOf[parts[1]], in)
	case firstType < 0: // a barrier
		t.line("ptx_%s(%s);", strings.Join(parts, "_"), strings.Join(append(in, t.site()), ", "))
	default:
		t.compute(strings.Join(parts[:firstType], "_"), parts[firstType], parts[len(parts)-1], in)
	}
}

// onBits translates an instruction of double/ptx_halves.h, whose macro takes a site, and arrays of its results and its sources.
func (t *translation) onBits(parts, operands []string) {
	results, source := 1, "u32"
	switch parts[0] {
	case "mma":
		results = 4
	case "ldmatrix":
		results, source = 4, "u64"
	case "cp":
		results, source = 0, "u64"
	}
	var sources []string
	for _, o := range operands[results:] {
		if o[0] == '[' {
			sources = append(sources, t.address(o))
		} else {
			sources = append(sources, t.read(o, source))
		}
	}
	t.line("{ u32 d[4]; %s a[] = {%s}; ptx_%s(%s, d, a);", source, strings.Join(sources, ", "), strings.Join(parts, "_"), t.site())
	for i, o := range operands[:results] {
		t.line("%s;", t.write(o, "u32", fmt.Sprintf("d[%d]", i)))
	}
	t.line("}")
}

// halfOf has the type of each of two registers that a mov joins or splits.
var halfOf = map[string]string{"b64": "b32", "b32": "b16"}

// site numbers an instruction at which threads wait for each other.
func (t *translation) site() string {
	t.sites++
	return strconv.Itoa(t.sites)
}

// move translates a load or a store, of one element or of a vector.
func (t *translation) move(parts, operands []string) {
	at := slices.IndexFunc(operands, func(s string) bool { return s[0] == '[' })
	typ, space, place := parts[len(parts)-1], parts[1], operands[at]
	if space == "volatile" {
		space = parts[2]
	}
	operands = slices.Delete(operands, at, at+1)
	t.line("{ %s* at = (%[1]s*)%s_%s(%s, %d * sizeof *at);", typ, parts[0], space, t.address(place), len(operands))
	for i, o := range operands {
		if element := fmt.Sprintf("at[%d]", i); parts[0] == "ld" {
			t.line("%s;", t.write(o, typ, element))
		} else {
			t.line("%s = %s;", element, t.read(o, typ))
		}
	}
	t.line("}")
}

func (t *translation) address(place string) string {
	base, offset, _ := strings.Cut(strings.Trim(place, "[]"), "+")
	return fmt.Sprintf("u64(%s) + %d", identifier(base), number(offset))
}

// compute translates an instruction whose first operand is its result. result and
// source are the types that it names, which differ in a conversion.
func (t *translation) compute(name, result, source string, operands []string) {
	sources := slices.Repeat([]string{source}, len(operands)-1)
	switch {
	case name == "selp":
		sources[2] = "pred"
	case name == "shl" || name == "shr":
		sources[1] = "u32"
	case strings.HasPrefix(name, "setp"):
		result = "pred"
	case strings.HasPrefix(name, "shfl"): // its second result is passed first
		operands, sources = append(operands, t.site()), append([]string{""}, sources...)
	}
	args := []string{result}
	for i, typ := range sources {
		args = append(args, t.read(operands[1+i], typ))
	}
	t.line("%s;", t.write(operands[0], result, fmt.Sprintf("ptx_%s(%s)", name, strings.Join(args, ", "))))
}

// reinterprets reports whether just one of two types is a float's.
func reinterprets(a, b string) bool { return (a[0] == 'f') != (b[0] == 'f') }

// read returns an operand as a value of the type or, with no type, as a variable.
func (t *translation) read(o, typ string) string {
	declared, isRegister := t.registers[o]
	switch {
	case typ == "":
		return identifier(o)
	case o[0] == '[':
		return t.address(o)
	case isRegister && reinterprets(declared, typ):
		return fmt.Sprintf("BITS(%s, %s)", typ, identifier(o))
	case isRegister || o[0] == '%':
		return fmt.Sprintf("%s(%s)", typ, identifier(o))
	case strings.HasPrefix(o, "0f"):
		return fmt.Sprintf("BITS(%s, 0x%su)", typ, o[2:])
	case strings.HasPrefix(o, "0d"):
		return fmt.Sprintf("BITS(%s, 0x%sull)", typ, o[2:])
	case o[0] == '-' || o[0] >= '0' && o[0] <= '9':
		return fmt.Sprintf("%s(%sull)", typ, o)
	}
	return fmt.Sprintf("%s(u64(%s))", typ, o)
}

func (t *translation) write(register, typ, value string) string {
	if declared := t.registers[register]; reinterprets(declared, typ) {
		value = fmt.Sprintf("BITS(%s, %s)", declared, value)
	}
	return identifier(register) + " = " + value
}
