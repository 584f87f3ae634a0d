package main

import (
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/internal/shell/session"
)

func TestGraphCases(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("they run full-sized networks, thousands of times")
	}
	for _, engine := range session.Engines() {
		for _, name := range []string{"oom", "serve", "tojson", "rebind"} {
			if name == "tojson" && engine != session.Engines()[0] {
				continue // its long loop is all in compiled code
			}
			t.Run(engine+"/"+name, func(t *testing.T) {
				var stderr strings.Builder
				cmd := exec.Command("gox", "--engine", engine, testenv.Shared(t, "cases", "memory", name+".gox"), testenv.Shared(t, "data"))
				cmd.Stderr = &stderr
				out, err := cmd.Output()
				if err != nil || !strings.HasSuffix("\n"+string(out), "\nok\n") {
					t.Errorf("got %v, with output:\n%s\n%s", err, out, &stderr)
				}
			})
		}
	}
}
