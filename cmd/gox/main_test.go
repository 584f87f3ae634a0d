package main

import (
	"errors"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/internal/shell/session"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"gox": main})
}

func TestCommandLine(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"status": wantStatus},
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
	})
}

// wantStatus is "status N PROGRAM ARG...": exec, expecting that exit status.
func wantStatus(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func TestReleaseCase(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it takes 4 GB, and measures the resident set")
	}
	path := testenv.Shared(t, "cases", "memory", "release.gox")
	for _, engine := range session.Engines() {
		var stderr strings.Builder
		cmd := exec.Command("gox", "--engine", engine, path)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		lines := strings.Split(strings.TrimSpace(string(out)), "\n")
		if err != nil || lines[len(lines)-1] != "ok" || !strings.Contains(stderr.String(), "cpu:0  live 3.73 GiB (+3.73 GiB)") {
			t.Errorf("%s: got %v, with output:\n%s\n%s", engine, err, out, &stderr)
		}
	}
}
