//go:build cuda

package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define CALL(name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)

// translate sets *output to the PTX or, if it returns other than 0, to the reason.
// *log gets the compiler's remarks.
static int translate(char* path, char* source, char* name, char** options, int count, char** output, char** log) {
	void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!library) {
		*output = strdup(dlerror());
		return -1;
	}
	void* program;
	size_t size;
	int status = CALL(nvrtcCreateProgram, &program, source, name, 0, NULL, NULL);
	if (status != 0) return status;
	status = CALL(nvrtcCompileProgram, program, count, options);
	if (CALL(nvrtcGetProgramLogSize, program, &size) == 0) CALL(nvrtcGetProgramLog, program, *log = calloc(size + 1, 1));
	if (status == 0) status = CALL(nvrtcGetPTXSize, program, &size);
	if (status == 0) status = CALL(nvrtcGetPTX, program, *output = calloc(size + 1, 1));
	CALL(nvrtcDestroyProgram, &program);
	return status;
}
*/
import "C"

import (
	"fmt"
	"os"
)

// compile returns a module's PTX. A warning is an error.
func compile(t tools, m module) (string, error) {
	nvrtcOptions := m.options()
	var strings []*C.char // never freed, since the program is soon over
	var output, log *C.char
	for _, s := range append([]string{t.nvrtc(), string(must(os.ReadFile(m.path()))), m.name + ".cu"}, nvrtcOptions...) {
		strings = append(strings, C.CString(s))
	}
	status := C.translate(strings[0], strings[1], strings[2], &strings[3], C.int(len(nvrtcOptions)), &output, &log)
	if status < 0 {
		return "", fmt.Errorf("loading NVRTC: %s", C.GoString(output))
	}
	if remarks := C.GoString(log); status != 0 || remarks != "" {
		return "", fmt.Errorf("%s: NVRTC's status is %d\n%s", m.path(), status, remarks)
	}
	return m.heading() + C.GoString(output), nil
}
