package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"log"
	"os"
	"strings"
)

// writeDispatch writes, for each x86 function, one named ...Vector that calls its
// best form and reports whether there is one. The NEON forms are written first.
func writeDispatch(pkg string) {
	neonForms, err := os.ReadFile("neon_arm64.go")
	if err != nil {
		log.Fatal(err)
	}
	text := "package " + pkg + "\n\nimport \"github.com/gox-notebook/gox/internal/compute/cpu/isa\"\n"
	for _, d := range declarations {
		name, sets := strings.TrimSuffix(d.name, instructionSet()), []string{"AVX512", "AVX2"}
		if strings.Contains(string(neonForms), "func "+name+"NEON(") {
			sets = append(sets, "NEON")
		}
		text += fmt.Sprintf("\nfunc %sVector%s bool {\nswitch {\n", name, d.signature)
		for _, set := range sets {
			text += fmt.Sprintf("case isa.%s:\n%s%[1]s(%[3]s)\n", set, name, strings.Join(parameterNames(d.signature), ", "))
		}
		text += "default:\nreturn false\n}\nreturn true\n}\n"
	}
	writeSource("dispatch.go", text)
}

func parameterNames(signature string) (names []string) {
	parsed, err := parser.ParseExpr("func" + signature)
	if err != nil {
		log.Fatal(err)
	}
	for _, field := range parsed.(*ast.FuncType).Params.List {
		for _, name := range field.Names {
			names = append(names, name.Name)
		}
	}
	return names
}
