package session

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// runApart is t.Run in a process of its own, unless -run already names subtests.
// Run-time types are never collected, so each session leaves the collector more
// to trace, and after hundreds a test that sweeps often takes forty times as long.
func runApart(t *testing.T, name string, test func(*testing.T)) {
	if strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		t.Run(name, test)
		return
	}
	t.Run(name, func(t *testing.T) {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run="+pattern, fmt.Sprint("-test.short=", testing.Short()))
		cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
		switch out, err := cmd.CombinedOutput(); {
		case err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()+" "):
			t.Skipf("%s", out)
		case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
			t.Errorf("%v:\n%s", err, out)
		}
	})
}
