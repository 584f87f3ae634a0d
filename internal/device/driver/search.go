package driver

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// pythonPrefixes returns where Python may have packages: the active environments, those of
// the interpreters on the PATH, and the user's. A relative path would name whatever
// folder gox was started in, and a library is code, so none is taken.
func pythonPrefixes() (prefixes []string) {
	add := func(prefix string) {
		if filepath.IsAbs(prefix) && !slices.Contains(prefixes, filepath.Clean(prefix)) {
			prefixes = append(prefixes, filepath.Clean(prefix))
		}
	}
	add(os.Getenv("VIRTUAL_ENV"))
	add(os.Getenv("CONDA_PREFIX"))
	for _, name := range []string{"python3", "python"} {
		python, target := onPath(name)
		if python == "" {
			continue
		}
		prefix := filepath.Dir(filepath.Dir(python))
		add(prefix)
		if filepath.Base(filepath.Dir(python)) == "shims" { // pyenv's
			for _, version := range within(prefix, "versions/*") {
				add(version)
			}
		}
		// A virtual environment may share the packages of the Python that it links to.
		base := filepath.Dir(filepath.Dir(target))
		add(base)
		add(filepath.Join(base, "local")) // where pip installs for a system's Python
	}
	if base := os.Getenv("PYTHONUSERBASE"); base != "" {
		add(base)
	} else {
		add(filepath.Join(os.Getenv("HOME"), ".local"))
	}
	return prefixes
}

// onPath returns the first file with a name in the PATH's absolute folders, and where its links lead.
func onPath(name string) (path, target string) {
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		path = filepath.Join(folder, name)
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(folder) {
			return path, target
		}
	}
	return "", ""
}

// within is filepath.Glob under a folder whose name is no pattern.
func within(folder, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(folder), pattern)
	for i, path := range paths {
		paths[i] = filepath.Join(folder, path)
	}
	return paths
}

// candidates returns what to ask the loader for, in order: the names themselves, and then
// the files of those names that conda or NVIDIA's wheels have installed. The wheels for
// CUDA 12 have a folder each, and most of those for 13 share one.
func candidates(names ...string) []string {
	all := slices.Clone(names)
	for _, prefix := range pythonPrefixes() {
		for _, name := range names {
			for _, folder := range []string{"lib*/python3*/*-packages/nvidia/*/lib/", "lib/"} {
				all = append(all, within(prefix, folder+name)...)
			}
		}
	}
	return all
}
