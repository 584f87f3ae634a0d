//go:build ignore

// The functions that a converted program may get a copy of. They keep to Go 1.21,
// since a script can ask for that.

package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/cluster"
)

// These are used only by the statements that stand for magics.
var _, _, _, _ = errors.New, debug.FreeOSMemory, display.Show, tensor.WaitAll

// try runs code that is expected to fail, and prints why.
func try(code func()) {
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Fprintln(os.Stderr, cause)
		}
	}()
	code()
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// exit leaves the job first, or the other ranks would take this one to have failed.
func exit(status int) {
	if world, _ := cluster.Join(); status == 0 {
		world.Close()
	}
	os.Exit(status)
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.2f MiB", float64(bytes)/(1<<20)) }

// printMemory sweeps, then prints each device's figures.
func printMemory() {
	storage.Collect()
	for _, device := range storage.Devices() {
		s := device.Stats()
		fmt.Printf("%v  live %s · cached %s · pool %s · peak %s │ used %s\n",
			device, mebibytes(s.Live), mebibytes(s.Cached), mebibytes(s.Pool), mebibytes(s.Peak), mebibytes(s.Used))
	}
}

// emptyCaches sweeps, then hands each device's cached memory back to the system.
func emptyCaches() {
	storage.Collect()
	for _, device := range storage.Devices() {
		returned := device.EmptyCache()
		s := device.Stats()
		fmt.Printf("%v  returned %s · pool %s │ used %s\n", device, mebibytes(returned), mebibytes(s.Pool), mebibytes(s.Used))
	}
}

// printGrowth runs code once to warm up, and then says what each further run leaves behind.
func printGrowth(runs int, code func()) {
	measure := func() (tensors, heap int64) {
		storage.Collect()
		for _, device := range storage.Devices() {
			tensors += device.Stats().Live
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return tensors, int64(stats.HeapAlloc)
	}
	code()
	tensorsBefore, heapBefore := measure()
	for i := 0; i < runs; i++ {
		code()
	}
	tensors, heap := measure()
	fmt.Printf("in %d runs: tensors %+d B per run, Go heap %+d B per run\n", runs, (tensors-tensorsBefore)/int64(runs), (heap-heapBefore)/int64(runs))
}

// timeRuns times code in several runs of some loops; with 0 loops, of enough to last 0.2 s.
func timeRuns(runs, loops int, code func()) {
	run := func() time.Duration {
		tensor.WaitAll()
		start := time.Now()
		for i := 0; i < loops; i++ {
			code()
		}
		tensor.WaitAll()
		return time.Since(start)
	}
	if loops == 0 {
		for loops = 1; run() < 200*time.Millisecond && loops < 1e9; {
			loops *= 2
		}
	}
	var sum, squares float64
	for i := 0; i < runs; i++ {
		each := float64(run()) / float64(loops)
		sum, squares = sum+each, squares+each*each
	}
	mean := sum / float64(runs)
	spread := math.Sqrt(math.Max(0, squares/float64(runs)-mean*mean))
	fmt.Printf("%v ± %v per loop (mean ± std. dev. of %d runs, %d loops each)\n", time.Duration(mean), time.Duration(spread), runs, loops)
}

// execute runs a program, and panics if it fails.
func execute(name string, args ...string) {
	command := exec.Command(name, args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	must(command.Run())
}

// shell runs a command in the system's own, and panics if it fails.
func shell(command string) {
	cmd := exec.Command("/bin/sh", "-c", command)
	if runtime.GOOS == "windows" { // cmd.exe does not undo Go's quoting, and the field exists only there
		cmd = exec.Command("cmd.exe")
		cmd.SysProcAttr = new(syscall.SysProcAttr)
		reflect.ValueOf(cmd.SysProcAttr).Elem().FieldByName("CmdLine").SetString(`cmd.exe /S /C "` + command + `"`)
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	must(cmd.Run())
}

// expandPath puts the home directory and the environment's values into a path.
func expandPath(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		path = filepath.Join(home, path[1:])
	}
	return regexp.MustCompile(`\$\{\w+\}|\$\w+`).ReplaceAllStringFunc(path, func(reference string) string {
		if value, ok := os.LookupEnv(strings.Trim(reference, "${}")); ok {
			return value
		} else if reference[1] == '{' {
			panic(reference + " is not set in the environment")
		}
		return reference
	})
}

// changeDirectory goes to a folder, and prints it.
func changeDirectory(dir string) {
	previous, _ := os.Getwd()
	must(os.Chdir(dir))
	current, err := os.Getwd()
	must(errors.Join(err, os.Setenv("OLDPWD", previous), os.Setenv("PWD", current)))
	fmt.Println(current)
}

// printVariable prints one of the environment's.
func printVariable(name string) {
	value, ok := os.LookupEnv(name)
	if !ok {
		panic(name + " is not set")
	}
	fmt.Println(value)
}

// writeFile writes or appends, as mode says.
func writeFile(path string, mode int, content string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	must(err)
	n, err := file.WriteString(content)
	must(errors.Join(err, file.Close()))
	unit := "bytes"
	if n == 1 {
		unit = "byte"
	}
	fmt.Println("wrote", n, unit, "to", path)
}

// setArguments replaces the program's, and puts the flags back to their defaults.
func setArguments(args ...string) {
	flag.Visit(func(f *flag.Flag) {
		if _, plain := f.Value.(flag.Getter); plain {
			must(f.Value.Set(f.DefValue))
		}
	})
	os.Args = append(os.Args[:1:1], args...)
}

// withCommandLine runs code as if a program had just been started with these arguments.
func withCommandLine(args []string, code func()) {
	defer func(args []string, flags *flag.FlagSet) { os.Args, flag.CommandLine = args, flags }(os.Args, flag.CommandLine)
	os.Args, flag.CommandLine = args, flag.NewFlagSet(args[0], flag.ExitOnError)
	code()
}
