package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/types"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gox-notebook/gox/internal/base/errs"
)

const kernelFolder = "../cuda/kernels/"

// dtypes has the dtypes of a kernel, by the end of its name.
var dtypes = map[string][]string{"u8": {"Bool", "Uint8"}, "i32": {"Int32"}, "i64": {"Int64"}, "h16": {"Float16", "BFloat16"}, "f16": {"Float16"}, "bf16": {"BFloat16"}, "f32": {"Float32"}, "f64": {"Float64"}}

var (
	kernel        = regexp.MustCompile(`(?m)^(?:KERNEL|REDUCTION)\((\w+?)(?:_([a-z]+\d+))?,`)
	argumentsType = regexp.MustCompile(`KERNEL\(\w+, (\w+Args),`)
)

// writeKernels gives package cuda a variable for each kernel, the structs that
// kernels take, and the element-wise expressions.
func writeKernels(files []*ast.File) {
	var o output
	o.line("package cuda\n\nimport %q\n", compute+"/array")
	var source string
	families := map[string]string{}
	for _, path := range errs.Must(filepath.Glob(kernelFolder + "*")) {
		text := string(errs.Must(os.ReadFile(path)))
		source += text
		for _, m := range kernel.FindAllStringSubmatch(text, -1) {
			value := fmt.Sprintf("&kernel{%q, %q}", strings.TrimSuffix(filepath.Base(path), ".cu"), strings.Trim(m[1]+"_"+m[2], "_"))
			if m[2] == "" {
				o.line("var %sKernel = %s", camel(m[1]), value)
			}
			for _, dtype := range dtypes[m[2]] {
				families[camel(m[1])] += fmt.Sprintf("array.%s: %s,\n", dtype, value)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		o.line("\nvar %sKernels = byDType{\n%s}", name, families[name])
	}
	s := structs{&o, source, map[string]bool{}}
	for _, m := range argumentsType.FindAllStringSubmatch(source, -1) {
		s.goType(m[1])
	}
	writeExpressions(&o, files)
	o.save("../cuda/kernels_gen.go")
}

var wordStart = regexp.MustCompile(`_\w`)

func camel(name string) string {
	return wordStart.ReplaceAllStringFunc(name, func(s string) string { return strings.ToUpper(s[1:]) })
}

// unexported makes sgdArgs of SGDArgs.
func unexported(name string) string {
	first := max(1, strings.IndexFunc(name, unicode.IsLower)-1)
	return strings.ToLower(name[:first]) + name[first:]
}

// structs translates C++ structs, whose layout is the same in Go.
type structs struct {
	*output
	source  string
	written map[string]bool
}

var (
	scalars    = map[string]string{"u8": "uint8", "i32": "int32", "u32": "uint32", "i64": "int64", "u64": "uint64", "float": "float32", "double": "float64"}
	remark     = regexp.MustCompile(`//.*`)
	fields     = regexp.MustCompile(`^(?:const )?([\w<>]+)(\*? .*);$`)
	declarator = regexp.MustCompile(`^(\*?) ?(\w+)(\[\w+\])?$`)
)

// goType returns the name of a type in Go, and declares it if it is a struct. That
// has its fields before its methods, and may be a template of one number.
func (s structs) goType(name string) string {
	base, argument, _ := strings.Cut(strings.TrimSuffix(name, ">"), "<")
	goName := unexported(base) + argument
	if scalars[name] != "" || s.written[name] {
		return cmp.Or(scalars[name], goName)
	}
	s.written[name] = true
	m := regexp.MustCompile(`(?ms)^(?:template <int (\w+)> )?struct ` + base + ` \{$(.*?)^(\};|[^\n]*DEVICE)`).FindStringSubmatch(s.source)
	if m == nil {
		log.Fatalf("the kernels have no struct %s", name)
	}
	var body output
	for line := range strings.Lines(remark.ReplaceAllString(m[2], "")) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		parts := mustMatch(fields, line)
		for one := range strings.SplitSeq(parts[2], ",") {
			d, typ := mustMatch(declarator, strings.TrimSpace(one)), "Ptr"
			if d[1] == "" {
				typ = s.goType(parts[1])
			}
			body.line("%s %s%s", camel(d[2]), strings.Replace(d[3], "["+m[1]+"]", "["+argument+"]", 1), typ)
		}
	}
	s.line("\ntype %s struct {\n%s}", goName, &body)
	return goName
}

func mustMatch(pattern *regexp.Regexp, text string) []string {
	m := pattern.FindStringSubmatch(text)
	if m == nil {
		log.Fatalf("a kernel's struct has %q, which Go cannot mirror", text)
	}
	return m
}

// modules has the kernel that evaluates each field of a cuda.Func.
var modules = map[string]string{"Floats": "floats", "Doubles": "doubles", "Integers": "integers", "Bools": "integers", "Compare": "compare"}

var thirdOperand = regexp.MustCompile(`\b[rs]\b`)

// writeExpressions numbers the cases of the element-wise kernels, in Go and in C++.
func writeExpressions(o *output, files []*ast.File) {
	lists := map[string][]string{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.KeyValueExpr); ok && modules[types.ExprString(field.Key)] != "" {
				module, text := modules[types.ExprString(field.Key)], errs.Must(strconv.Unquote(types.ExprString(field.Value)))
				if module == "floats" && thirdOperand.MatchString(text) {
					module = "floats4"
				}
				lists[module] = append(lists[module], text)
			}
		}
	}
	for _, module := range slices.Sorted(maps.Keys(lists)) {
		var header output
		header.line(`#define FUNCTIONS(F) \`)
		o.line("\nvar %sCases = cases{&%[1]sKernels, []string{", module)
		for i, text := range slices.Compact(slices.Sorted(slices.Values(lists[module]))) {
			header.line(`  F(%d, %s) \`, i, text)
			o.line("%q,", text)
		}
		o.line("}}")
		header.line("  // the end")
		header.save(kernelFolder + module + "_gen.h")
	}
}
