//go:build cuda

package gputest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs testdata/*.txtar on the gox that $GOX names, or on one that it builds.
// On a card in exclusive-process mode it must run alone, with -parallel 1.
func TestScripts(t *testing.T) {
	needCard(t, 0)
	bin := t.TempDir()
	if gox := os.Getenv("GOX"); gox != "" {
		if err := os.Symlink(gox, filepath.Join(bin, "gox")); err != nil {
			t.Fatal(err)
		}
	} else if output, err := exec.Command("go", "build", "-o", bin, "../../../cmd/gox").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testscript.Run(t, testscript.Params{
		Dir:       "testdata",
		Condition: func(name string) (bool, error) { return name == "double" && OnDouble(), nil },
		Setup: func(env *testscript.Env) error {
			for _, pair := range os.Environ() {
				// HOME has the driver's cache of compiled PTX.
				for _, prefix := range []string{"LD_LIBRARY_PATH=", "CUDA_", "GOX_CUBLAS=", "GOX_CUDNN=", "GOX_DOUBLE_EXCLUSIVE=", "GOX_GPU_CHECK=", "GOX_TEST_GPU=", "HOME="} {
					if strings.HasPrefix(pair, prefix) {
						env.Vars = append(env.Vars, pair)
					}
				}
			}
			env.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
			return nil
		},
	})
}
