// Package isa decides, once, which instruction set the CPU kernels use.
//
// Setting GOX_ISA=portable in the environment turns the assembly off.
package isa

import (
	"os"
	"runtime"

	"golang.org/x/sys/cpu"
)

// AVX2 reports whether kernels run AVX2 and FMA assembly. Only tests write it,
// through isatest, and only while no kernel is running.
var AVX2 = runtime.GOARCH == "amd64" && cpu.X86.HasAVX2 && cpu.X86.HasFMA && os.Getenv("GOX_ISA") != "portable"

// Name names the instruction set in use.
func Name() string {
	if AVX2 {
		return "AVX2+FMA"
	}
	return "portable"
}
