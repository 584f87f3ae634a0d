package convert

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// A Builder runs the go command for the system that the environment names.
type Builder struct {
	GOOS, GOARCH, CC string // as "go env" has them
	// Log gets the go command's messages, and notes.
	Log io.Writer `json:"-"`
}

// NewBuilder asks the go command about its target.
func NewBuilder(log io.Writer) (*Builder, error) {
	if _, err := exec.LookPath("go"); err != nil {
		return nil, errors.New("building needs the go command, of Go 1.26 or later, and there is none on the PATH")
	}
	b := &Builder{Log: log}
	ask := exec.Command("go", "env", "-json", "GOOS", "GOARCH", "CC")
	ask.Stderr = log
	answer, err := ask.Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	return b, json.Unmarshal(answer, b)
}

// Build compiles a program against gox's own library and the current directory's module, and changes neither.
func (b *Builder) Build(ctx context.Context, p *Program, output string) error {
	output, err := filepath.Abs(output)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "gox-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	files := map[string][]byte{"main/main.go": p.Source}
	for name, content := range p.Embedded {
		if !strings.Contains(name, "/") && slices.Contains([]string{".go", ".s", ".c"}, path.Ext(name)) {
			return fmt.Errorf("go:embed names %s, which would be compiled as part of the program; move it into a folder", name)
		}
		files["main/"+name] = []byte(content)
	}
	w := &site{ctx: ctx, dir: scratch, log: b.Log}
	if err := w.write(files); err != nil {
		return err
	}
	// Only a program that needs the library gets it, since its requirements can raise the user's.
	needsLibrary, tags := p.UsesGox, []string(nil)
	if !needsLibrary {
		var packages string
		if err = w.use(""); err == nil {
			packages, err = w.goCommand("list", "-e", "-mod=readonly", "-deps", "./main")
		}
		if needsLibrary = strings.Contains(packages, ownsource.Module+"/"); err != nil {
			return err
		}
	}
	if needsLibrary {
		library, err := ownsource.Dir()
		if err == nil {
			err = w.use(library)
		}
		if err != nil {
			return err
		}
		switch w.env, err = b.forGPU(library); {
		case err == nil:
			tags = []string{"cuda"}
		case p.UsesGPU:
			fmt.Fprintf(b.Log, "gox: warning: the program will fail if it comes to ask for a GPU: %v\n", err)
		case hasGPUSupport():
			fmt.Fprintf(b.Log, "gox: building without GPU support: %v\n", err)
		}
	}
	_, err = w.goCommand("build", "-trimpath", "-mod=readonly", "-buildvcs=false", "-tags="+strings.Join(modules.NewBuild(tags).Tags, ","), "-o", output, "./main")
	return err
}

// A site is the folder in which a program is built.
type site struct {
	ctx   context.Context
	dir   string
	env   []string
	flags []string // for each go command
	log   io.Writer
}

func (s *site) write(files map[string][]byte) error {
	for name, content := range files {
		name = filepath.Join(s.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, content, 0o666)); err != nil {
			return err
		}
	}
	return nil
}

// use makes the folder a workspace, with gox's library unless that is "".
func (s *site) use(library string) error {
	build := modules.NewBuild(nil)
	vendored, err := s.vendored(build, library)
	if err != nil {
		return err
	}
	files, err := workspace(build.Root, library, vendored)
	if err == nil {
		err = s.addVendored(files, vendored)
	}
	if err == nil {
		err = s.write(files)
	}
	if err == nil {
		_, err = s.goCommand("work use") // raises the version of Go to what the modules need
	}
	return err
}

func (s *site) goCommand(verb string, args ...string) (string, error) {
	command := exec.CommandContext(s.ctx, "go", slices.Concat(strings.Fields(verb), s.flags, args)...)
	command.Dir, command.Stderr = s.dir, s.log
	command.Env = slices.Concat(command.Environ(), s.env, []string{"GOWORK=" + filepath.Join(s.dir, "go.work"), "GO111MODULE=on"})
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", verb, cmp.Or(context.Cause(s.ctx), err))
	}
	return string(output), nil
}

// workspace returns the files of a module for the program, and of a go.work that has that, the
// user's modules and gox's library. That takes the place of any other gox that they name.
func workspace(root modules.Root, library string, vendored []modules.Vendored) (map[string][]byte, error) {
	const language = "go 1.26\n"
	work, dir := &modfile.WorkFile{}, root.Dir
	files := map[string][]byte{}
	if root.GoWork != "" {
		text, err := os.ReadFile(root.GoWork)
		if err == nil {
			work, err = modfile.ParseWork(root.GoWork, text, nil)
		}
		if err != nil {
			return nil, err
		}
		dir = filepath.Dir(root.GoWork)
		if files["go.work.sum"], err = os.ReadFile(root.GoWork + ".sum"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	} else if root.GoMod != "" {
		work.Use = []*modfile.Use{{Path: dir}}
	}
	locate := func(name string) string {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		return name
	}
	text, name := language+"use .\n", "gox-program"
	if library != "" {
		text += "use " + modfile.AutoQuote(library) + "\n"
	}
	for _, use := range work.Use {
		goMod := filepath.Join(locate(use.Path), "go.mod")
		content, err := os.ReadFile(goMod)
		if err != nil {
			return nil, err
		}
		module := modfile.ModulePath(content)
		if module != ownsource.Module || library == "" {
			text += "use " + modfile.AutoQuote(locate(use.Path)) + "\n"
		}
		if goMod == root.GoMod && module != ownsource.Module {
			name = module + "/" + name // so that it may import the module's internal packages
		}
	}
	for _, r := range work.Replace {
		target := r.New.Path
		if r.New.Version == "" {
			target = modfile.AutoQuote(locate(target))
		}
		if r.Old.Path != ownsource.Module && !slices.ContainsFunc(vendored, func(v modules.Vendored) bool { return v.Path == r.Old.Path }) {
			text += fmt.Sprintln("replace", r.Old.Path, r.Old.Version, "=>", target, r.New.Version)
		}
	}
	files["go.work"], files["go.mod"] = []byte(text), []byte("module "+name+"\n"+language)
	return files, nil
}

func hasGPUSupport() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool {
		return s.Key == "-tags" && slices.Contains(strings.Split(s.Value, ","), "cuda")
	})
}

// forGPU returns the environment in which the library builds with GPU support, or why it cannot.
func (b *Builder) forGPU(library string) ([]string, error) {
	switch {
	case !hasGPUSupport():
		return nil, errors.New("this gox was built without GPU support")
	case b.GOOS != "linux":
		return nil, errors.New("GPUs need Linux")
	case os.Getenv("CGO_ENABLED") == "0":
		return nil, errors.New("CGO_ENABLED is 0")
	case b.GOARCH != runtime.GOARCH && os.Getenv("CC") == "":
		return nil, fmt.Errorf("that needs CC to name a C compiler for %s", b.GOARCH)
	}
	if _, err := exec.LookPath(strings.Fields(b.CC + " cc")[0]); err != nil {
		return nil, fmt.Errorf("that needs a C compiler: %w", err)
	}
	// As scripts/cuda looks for them.
	cache, _ := ownsource.Cache()
	homes := []string{os.Getenv("CUDA_PATH"), filepath.Join(cache, "cuda12"), "/usr/local/cuda", "/opt/cuda", os.Getenv("CONDA_PREFIX"), "/usr"}
	if home := os.Getenv("CUDA_HOME"); home != "" {
		homes = []string{home}
	}
	for _, home := range slices.DeleteFunc(homes, func(home string) bool { return home == "" }) {
		targets, _ := filepath.Glob(filepath.Join(home, "targets", "*", "include"))
		for _, folder := range append([]string{filepath.Join(home, "include")}, targets...) {
			if _, err := os.Stat(filepath.Join(folder, "cuda.h")); err == nil {
				own := filepath.Join(library, "internal", "device", "driver", "include")
				return []string{"CGO_ENABLED=1", fmt.Sprintf("CGO_CPPFLAGS='-I%s' '-I%s' %s", own, folder, os.Getenv("CGO_CPPFLAGS"))}, nil
			}
		}
	}
	return nil, errors.New("that needs cuda.h, of CUDA 12 or 13; set CUDA_HOME to a toolkit that has it")
}
