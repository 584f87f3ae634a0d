package main

import (
	"go/ast"
	"go/types"
	"regexp"
	"strings"
)

var floatKernel = regexp.MustCompile(`\(\w+ (\w+), \w+ floatRun\[\w+\]\)$`)

const cpuMethod = `
func (o %s) CPU(r *Run) {
	if r.Out[0].DType == array.Float32 {
		%s(o, floatRun[float32]{r})
	} else {
		%[2]s(o, floatRun[float64]{r})
	}
}`

// writeRecords names and registers each record, and writes the methods that follow from it.
func writeRecords(files []*ast.File) {
	var names, kernels, registry, methods output
	methods.line("package tensor\n\nimport %q", compute+"/op")
	var records []string
	named := map[string]bool{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch d := node.(type) {
			case *ast.FuncDecl:
				if m := floatKernel.FindStringSubmatch(types.ExprString(d.Type)); m != nil {
					kernels.line(cpuMethod, m[1], d.Name)
				}
				if d.Recv == nil {
					continue
				}
				if receiver := types.ExprString(d.Recv.List[0].Type); d.Name.Name == "Name" {
					named[receiver] = true
				} else if d.Name.Name == "Infer" && receiver != "*Inference" {
					records = append(records, receiver)
				}
			case *ast.ValueSpec:
				if kind := kindOf(d); kind != "" {
					registry.line("%s.register(%q)", d.Names[0], capital(d.Names[0].Name))
					writeMethod(&methods, kind, d.Names[0].Name, d.Doc)
				}
			}
		}
	}
	names.line("package op\n\nimport %q\n", compute+"/array")
	for _, record := range records {
		if record != "Map" && record != "Reduce" { // each Func and Reduction registers its own
			registry.line("register(%s{})", record)
		}
		if !named[record] {
			names.line("func (%s) Name() string { return %q }", record, capital(record))
		}
	}
	names.line("%s\nfunc init() {\n%s}", &kernels, &registry)
	names.save("records_gen.go")
	methods.save("../../../tensor/ops_gen.go")
}

func capital(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

var constructor = regexp.MustCompile(`^(unary|binary|ternary|&Reduction)\b`)

// kindOf returns the constructor of a variable that is a record, or "".
func kindOf(variable *ast.ValueSpec) string {
	if len(variable.Values) != 1 {
		return ""
	}
	return constructor.FindString(types.ExprString(variable.Values[0]))
}

var parameterName = regexp.MustCompile(`(\w+)[^,]*`)

// writeMethod gives Tensor a method for a record whose comment is that of one.
func writeMethod(o *output, kind, name string, comment *ast.CommentGroup) {
	if !strings.HasPrefix(comment.Text(), name+" returns ") {
		return
	}
	o.line("")
	parameters := map[string]string{"binary": "u any", "ternary": "u, v any"}[kind]
	for _, line := range comment.List {
		if given, ok := strings.CutPrefix(line.Text, "//gox:params "); ok {
			parameters = given
		} else if line.Text != "//" {
			o.line("%s", line.Text)
		}
	}
	if kind != "&Reduction" {
		o.line("func (t *Tensor) %s(%s) *Tensor { return t.with(op.%[1]s, %[3]s) }", name, parameters, parameterName.ReplaceAllString(parameters, "$1"))
		return
	}
	o.line("func (t *Tensor) %s(axes ...int) *Tensor { return t.reduce(op.%[1]s, axes, false) }", name)
	o.line("\n// %sKeep is %[1]s, but leaves the axes in, at length 1.", name)
	o.line("func (t *Tensor) %sKeep(axes ...int) *Tensor { return t.reduce(op.%[1]s, axes, true) }", name)
}
