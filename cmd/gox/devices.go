package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"time"

	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

func devices(args []string) error {
	flags := newFlagSet()
	check := flags.Bool("check", false, "")
	if err := parseFlagsOnly(flags, args); err != nil {
		return err
	}
	var out io.Writer = os.Stdout
	if *check {
		out = anonymous{out}
		_ = version(nil)
	}
	cpu, threads := storage.CPU(0), textfmt.Plural(parallel.Threads(), "thread")
	fmt.Fprintf(out, "%s  %s · %s kernels · %s · %s\n", cpu, runtime.GOARCH, isa.Name(), threads, pool.FormatBytes(cpu.Stats().Total))
	printGPUs(out)
	if *check {
		return checkGPUs(out)
	}
	return nil
}

func printGPUs(out io.Writer) {
	count, err := driver.Count()
	if err != nil {
		fmt.Fprintln(out, "gpu    none:", err)
		return
	}
	for index := range count {
		card, err := driver.Describe(index)
		if err == nil {
			err = card.Usable()
		}
		if err != nil {
			fmt.Fprintf(out, "gpu:%d  unusable: %v\n", index, err)
			continue
		}
		fmt.Fprintf(out, "gpu:%d  %s · compute capability %d.%d · %d multiprocessors · %s\n",
			index, card.Name, card.Major, card.Minor, card.Multiprocessors, pool.FormatBytes(card.Total))
		switch page, unused, err := driver.CheckPages(index); {
		case err != nil:
			fmt.Fprintln(out, "       cannot be opened now:", err)
		case unused != nil:
			fmt.Fprintln(out, "       pool of whole segments, without virtual memory:", unused)
		default:
			fmt.Fprintf(out, "       pool on virtual memory, in pages of %s; checked on the card\n", pool.FormatBytes(page))
		}
	}
	if library, err := driver.NVMLLibrary(); err != nil {
		fmt.Fprintln(out, "nvml   none, so reports name no processes:", err)
	} else {
		fmt.Fprintln(out, "nvml  ", library)
	}
	if library, err := driver.BLASLibrary(); err != nil {
		fmt.Fprintln(out, "cublas none, so matrix products run on gox's own kernels:", err)
	} else {
		fmt.Fprintln(out, "cublas", library)
	}
	if library, err := driver.DNNLibrary(); err != nil {
		fmt.Fprintln(out, "cudnn  none, so convolutions run on gox's own kernels:", err)
	} else {
		fmt.Fprintln(out, "cudnn ", library)
	}
	float32s := "float32 is exact; GOX_GPU_TF32=on lets the libraries use TF32"
	if driver.TF32() {
		float32s = "the libraries may use TF32 for float32, since GOX_GPU_TF32 is on"
	}
	fmt.Fprintf(out, "cuda   %s · %s\n", driver.Version(), float32s)
}

// anonymous leaves the folders out of each path in a line, since they may name the user.
type anonymous struct{ io.Writer }

var folders = regexp.MustCompile(`(^|[ "=(])/[^:;"\n]*/`)

func (a anonymous) Write(line []byte) (int, error) {
	_, err := a.Writer.Write(folders.ReplaceAll(line, []byte("$1…/")))
	return len(line), err
}

// checkGPUs runs the long form of the self-check on each.
func checkGPUs(out io.Writer) error {
	count, err := driver.Count()
	if err != nil {
		return errors.New("there is no GPU to check")
	}
	fmt.Fprintf(out, "driver %s · kernels %s\n", driver.Release(), cuda.Build())
	for _, name := range []string{"GOX_GPU_CHECK", "GOX_GPU_GRAPHS", "GOX_GPU_PINNED", "GOX_GPU_VMM", "NVIDIA_TF32_OVERRIDE"} {
		if value := os.Getenv(name); value != "" {
			fmt.Fprintf(out, "set    %s=%s\n", name, value)
		}
	}
	failures := 0
	for index := range count {
		fmt.Fprintf(out, "\ngpu:%d against the CPU\n", index)
		failures += checkGPU(out, index)
	}
	if failures > 0 {
		return fmt.Errorf("%s failed", textfmt.Plural(failures, "check"))
	}
	fmt.Fprintln(out, "\nEvery check passed.")
	return nil
}

func checkGPU(out io.Writer, index int) (failures int) {
	gpu, err := pool.GPU(index)
	if err != nil {
		fmt.Fprintln(out, "  FAILED ", err)
		return 1
	}
	stream := cuda.StreamOf(gpu)
	for _, f := range cuda.Families {
		row := func(outcome string, detail any) { fmt.Fprintf(out, "  %-7s %-16s %v\n", outcome, f.Name, detail) }
		if err := f.Absent(stream); err != nil {
			row("unused", err)
			continue
		} else if gpu.Lost() {
			row("not run", "the GPU has faulted")
			continue
		}
		start := time.Now()
		if trial, err := stream.Check(f, true); err != nil {
			row("FAILED", fmt.Sprint(f.Does, ": ", err))
			failures++
		} else if !trial.Used {
			row("unused", "it declined every call")
		} else {
			row("ok", fmt.Sprintf("%s: %d results in %.2f s", f.Does, trial.Compared, time.Since(start).Seconds()))
		}
	}
	return failures
}
