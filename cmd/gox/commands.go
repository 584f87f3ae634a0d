package main

import (
	"flag"
	"fmt"
	"runtime"

	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/kernel"
	"github.com/gox-notebook/gox/storage"
)

// commands are those that run no script. Each gets the arguments after its name.
var commands = map[string]func(args []string) error{
	"build":     build,
	"convert":   convertFile,
	"fmt":       formatFiles,
	"install":   install,
	"kernel":    runKernel,
	"devices":   devices,
	"version":   version,
	"--version": version,
	"help":      func([]string) error { return flag.ErrHelp },
}

// parseFlagsOnly reads the flags of a command that takes nothing else.
func parseFlagsOnly(flags *flag.FlagSet, args []string) error {
	if err := parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return usageErrorf("unexpected argument %q", flags.Arg(0))
	}
	return nil
}

func install(args []string) error {
	flags := newFlagSet()
	var options kernel.Options
	engineFlag(flags, &options.Engine)
	prefix := ""
	flags.Func("prefix", "", func(dir string) error {
		// An unset $CONDA_PREFIX must not turn into an install for the user.
		if prefix = dir; dir == "" {
			return usageError("want a folder")
		}
		return nil
	})
	if err := parseFlagsOnly(flags, args); err != nil {
		return err
	}
	dir, err := kernel.Install(prefix, options)
	if err == nil {
		fmt.Println("Installed the gox kernel in", dir)
	}
	return err
}

func runKernel(args []string) error {
	compiled.UseKernel()
	flags := newFlagSet()
	var options kernel.Options
	engineFlag(flags, &options.Engine)
	connectionFile := flags.String("f", "", "")
	// Other arguments are ignored: "jupyter run FILE" hands its own to the kernel.
	if err := parse(flags, args); err != nil {
		return err
	}
	if *connectionFile == "" {
		return usageError("kernel needs -f FILE, the connection file that Jupyter writes")
	}
	return kernel.Run(*connectionFile, options)
}

func devices(args []string) error {
	if err := parseFlagsOnly(newFlagSet(), args); err != nil {
		return err
	}
	cpu, threads := storage.CPU(0), textfmt.Plural(parallel.Threads(), "thread")
	fmt.Printf("%s  %s · %s kernels · %s · %s\n", cpu, runtime.GOARCH, isa.Name(), threads, pool.FormatBytes(cpu.Stats().Total))
	printGPUs()
	return nil
}

func printGPUs() {
	count, err := driver.Count()
	if err != nil {
		fmt.Println("gpu    none:", err)
		return
	}
	for index := range count {
		card, err := driver.Describe(index)
		if err == nil {
			err = card.Usable()
		}
		if err != nil {
			fmt.Printf("gpu:%d  unusable: %v\n", index, err)
			continue
		}
		fmt.Printf("gpu:%d  %s · compute capability %d.%d · %d multiprocessors · %s\n",
			index, card.Name, card.Major, card.Minor, card.Multiprocessors, pool.FormatBytes(card.Total))
		switch page, unused, err := driver.CheckPages(index); {
		case err != nil:
			fmt.Println("       cannot be opened now:", err)
		case unused != nil:
			fmt.Println("       pool of whole segments, without virtual memory:", unused)
		default:
			fmt.Printf("       pool on virtual memory, in pages of %s; checked on the card\n", pool.FormatBytes(page))
		}
	}
	if library, err := driver.NVMLLibrary(); err != nil {
		fmt.Println("nvml   none, so reports name no processes:", err)
	} else {
		fmt.Println("nvml  ", library)
	}
	if library, err := driver.BLASLibrary(); err != nil {
		fmt.Println("cublas none, so matrix products run on gox's own kernels:", err)
	} else {
		fmt.Println("cublas", library)
	}
	if library, err := driver.DNNLibrary(); err != nil {
		fmt.Println("cudnn  none, so convolutions run on gox's own kernels:", err)
	} else {
		fmt.Println("cudnn ", library)
	}
	float32s := "float32 is exact; GOX_GPU_TF32=on lets the libraries use TF32"
	if driver.TF32() {
		float32s = "the libraries may use TF32 for float32, since GOX_GPU_TF32 is on"
	}
	fmt.Printf("cuda   %s · %s\n", driver.Version(), float32s)
}

func version(args []string) error {
	if err := parseFlagsOnly(newFlagSet(), args); err != nil {
		return err
	}
	fmt.Printf("gox %s %s %s/%s\n", session.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
