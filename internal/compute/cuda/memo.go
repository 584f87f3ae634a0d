package cuda

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/usercache"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// A memo is the path of the file that remembers a verdict, or empty. Its name is a digest of all that
// the verdict depends on. It holds a checksum and then the fault, so a damaged one is as good as none.
type memo string

func (s *Stream) memoOf(f *Family) memo {
	dir, err := usercache.Dir()
	if err != nil {
		return ""
	}
	key := fmt.Sprintln(s.gpu.Card, driver.Version(), driver.Release(), Build())
	if f.isLibrary() {
		blas, _ := driver.BLASLibrary()
		key += fmt.Sprintln(blas, driver.TF32(), os.Getenv("NVIDIA_TF32_OVERRIDE"), s.gpu.Graphs())
	}
	if f == dnnFamily {
		dnn, _ := driver.DNNLibrary()
		key += dnn.String()
	}
	return memo(filepath.Join(dir, "gpu-checks", digest(key), f.Name))
}

func digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

func (m memo) content(fault string) string {
	return digest(filepath.Base(filepath.Dir(string(m)))+filepath.Base(string(m))+fault) + "\n" + fault
}

func (m memo) read() *verdict {
	content, _ := os.ReadFile(string(m))
	switch _, fault, _ := strings.Cut(string(content), "\n"); {
	case string(content) != m.content(fault):
		return nil
	case fault != "":
		return &verdict{errors.New(fault)}
	}
	return &verdict{}
}

func (m memo) write(fault error) {
	text := ""
	if fault != nil {
		text = fault.Error()
	}
	if m != "" && os.MkdirAll(filepath.Dir(string(m)), 0o777) == nil {
		_ = os.WriteFile(string(m), []byte(m.content(text)), 0o666) // or else the next process checks again
	}
}

// Build returns a digest of the kernels, and of the version of the code that launches them.
var Build = sync.OnceValue(func() string {
	sum := sha256.New()
	files, _ := fs.Glob(ptxFiles, "ptx/*")
	for _, name := range files {
		content, _ := ptxFiles.ReadFile(name)
		sum.Write(content)
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if module.Path == "github.com/gox-notebook/gox" {
				sum.Write([]byte(module.Version))
			}
		}
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})
