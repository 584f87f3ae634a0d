//go:build cuda

package selfcheck

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

func stream(t *testing.T) *cuda.Stream {
	if os.Getenv("GOX_TEST_GPU") != "double" {
		t.Skip("this needs the driver double: see docs/gpu.md")
	}
	t.Setenv("GOX_CACHE", t.TempDir())
	gpu, err := pool.GPU(0)
	if err != nil {
		t.Fatal(err)
	}
	return cuda.StreamOf(gpu)
}

func TestEveryKernelPassesOnTheDouble(t *testing.T) {
	s, launched := stream(t), map[string]bool{}
	for _, f := range cuda.Families {
		t.Run(f.Name, func(t *testing.T) {
			trial, err := s.Check(f, false)
			if err != nil || !trial.Used {
				t.Errorf("got %v, after %d results from %d kernels", err, trial.Compared, len(trial.Kernels))
			}
			for name := range trial.Kernels {
				launched[name] = true
			}
		})
	}
	source, err := os.ReadFile(filepath.Join("..", "cuda", "kernels_gen.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range regexp.MustCompile(`kernel\{"\w+", "(\w+)"`).FindAllStringSubmatch(string(source), -1) {
		if !launched[k[1]] {
			t.Errorf("no case launches %s", k[1])
		}
	}
}

func TestAWrongResultOnTheDoubleFailsItsFamily(t *testing.T) {
	s := stream(t)
	wrong := map[string]string{
		"cublas": "cublasLtMatmul cuGraphExecChildGraphNodeSetParams", "cudnn": "cudnnBackendExecute", "graphs": "cuGraphExecKernelNodeSetParams put",
		"check": "check", "attention_split": "join_parts", "chain": "chain_doubles", "recurrent": "cell_grad_f32", "floats4": "floats4_f32",
		"update_batches": "update_floats", "linalg": "factor",
	}
	for _, f := range cuda.Families {
		for name := range strings.FieldsSeq(wrong[f.Name]) {
			t.Setenv("GOX_DOUBLE_WRONG", name)
			if _, err := s.Check(f, false); err == nil {
				t.Errorf("%s passed with a wrong %s", f.Name, name)
			}
			t.Setenv("GOX_DOUBLE_WRONG", "")
			if _, err := s.Check(f, false); err != nil {
				t.Errorf("%s failed once it was mended: %v", f.Name, err)
			}
		}
	}
}
