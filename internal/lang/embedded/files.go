package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/module"
)

// Files holds the content of files, by their slash-separated names.
type Files map[string]string

// Read reads the files that v's patterns match in a folder. An error is a types.Error.
func (v *Variable) Read(dir string) error {
	for _, p := range v.patterns {
		if err := v.Files.add(os.DirFS(dir), p.text); err != nil {
			return errorAt(v.fset, p.pos, "pattern %s: %v", p.text, err)
		}
	}
	return nil
}

func (files Files) add(folder fs.FS, pattern string) error {
	glob, all := strings.CutPrefix(pattern, "all:")
	matches, err := fs.Glob(folder, glob)
	if err != nil || glob == "." || !fs.ValidPath(glob) {
		return errors.New("invalid pattern syntax")
	} else if len(matches) == 0 {
		return errors.New("no matching files found")
	}
	for _, match := range matches {
		names, err := expand(folder, match, all)
		if err != nil {
			return err
		}
		for _, name := range names {
			content, err := fs.ReadFile(folder, name)
			if err != nil {
				return err
			}
			files[name] = string(content)
		}
	}
	return nil
}

// expand returns the files that a match stands for. The go command takes only
// what it could publish in a module.
func expand(folder fs.FS, match string, all bool) (names []string, err error) {
	info, err := fs.Lstat(folder, match)
	if err != nil {
		return nil, err
	}
	what := "file"
	if info.IsDir() {
		what = "directory"
	}
	if why := checkPath(folder, match); why != "" {
		return nil, fmt.Errorf("cannot embed %s %s: %s", what, match, why)
	} else if info.Mode().IsRegular() {
		return []string{match}, nil
	} else if !info.IsDir() {
		return nil, fmt.Errorf("cannot embed irregular file %s", match)
	}
	err = fs.WalkDir(folder, match, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == match {
			return err
		}
		hidden, bad := strings.IndexByte("._", entry.Name()[0]) >= 0, !validName(entry.Name())
		switch left := hidden && !all || bad; {
		case entry.IsDir() && (left || isModule(folder, name)):
			return fs.SkipDir
		case bad && !hidden:
			return fmt.Errorf("cannot embed file %s: invalid name %s", name, entry.Name())
		case !left && entry.Type().IsRegular():
			names = append(names, name)
		}
		return nil
	})
	if err == nil && names == nil {
		err = fmt.Errorf("cannot embed directory %s: contains no embeddable files", match)
	}
	return names, err
}

// checkPath says what is wrong with a match or a folder above it, if anything.
func checkPath(folder fs.FS, match string) (why string) {
	for name := match; name != "."; name = path.Dir(name) {
		info, err := fs.Lstat(folder, name)
		switch base := path.Base(name); {
		case isModule(folder, name):
			return "in different module"
		case name != match && err == nil && !info.IsDir():
			return "in non-directory " + name
		case validName(base):
		case name == match:
			return "invalid name " + base
		default:
			return "in invalid directory " + base
		}
	}
	return ""
}

func isModule(folder fs.FS, dir string) bool {
	_, err := fs.Stat(folder, dir+"/go.mod")
	return err == nil
}

func validName(name string) bool {
	return module.CheckFilePath(name) == nil && !slices.Contains([]string{".bzr", ".git", ".hg", ".svn"}, name)
}
