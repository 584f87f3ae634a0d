// Package atomicfile replaces files in one step.
//
// Invariants:
//   - If anything fails or panics, the old files are whole and no other is left.
//   - A process that is killed leaves no draft where the file system can make files
//     without a name. Elsewhere, a later write to the folder removes it.
package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// A File is a path, and what is to be there.
type File struct {
	Path  string
	Mode  fs.FileMode // if the file is new; 0 means 0o666
	Write func(io.Writer) error
}

// Bytes returns a File.Write for content that is already in memory.
func Bytes(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

// Write gives the file at path the content that write produces. It keeps the
// file's permissions, refuses if they forbid writing, and follows a symbolic link.
// What is not a regular file, such as /dev/stdout, is written in place.
func Write(path string, write func(io.Writer) error) error {
	_, err := WriteAll(File{Path: path, Write: write})
	return err
}

// WriteBytes is Write for content that is already in memory.
func WriteBytes(path string, content []byte) error { return Write(path, Bytes(content)) }

// Check returns the error with which Write would fail to begin, if any. It changes nothing.
func Check(path string) error {
	began := errors.New("began")
	if err := Write(path, func(io.Writer) error { return began }); !errors.Is(err, began) {
		return err
	}
	return nil
}

// MakeFolder makes a folder and its parents, for files that are about to be written.
func MakeFolder(path string) error {
	if callctx.Dry() != nil {
		return nil
	}
	return os.MkdirAll(path, 0o777)
}

// WriteAll is Write for files that belong together: it replaces all or none, and
// returns the path at fault. A large file goes last, since the old content of the
// others is held in memory, to be put back.
func WriteAll(files ...File) (failed string, err error) {
	if callctx.Skip("writing a file") {
		return "", nil
	}
	var drafts []*draft
	defer func() {
		for _, d := range drafts {
			d.discard()
		}
	}()
	for _, f := range files {
		d, err := begin(f)
		if err != nil {
			return f.Path, err
		}
		drafts = append(drafts, d)
		if slices.ContainsFunc(drafts[:len(drafts)-1], d.replacesTheSameAs) {
			return f.Path, errors.New("two files cannot have one path")
		}
	}
	for i, d := range drafts {
		if err := d.fill(files[i].Write); err != nil {
			return files[i].Path, err
		}
	}
	return commit(files, drafts)
}

func commit(files []File, drafts []*draft) (failed string, err error) {
	d := drafts[0]
	undo := func() error { return nil }
	if len(drafts) > 1 && d.target != "" {
		switch old, err := os.ReadFile(d.target); {
		case err == nil:
			undo = func() error { return WriteBytes(d.target, old) }
		case errors.Is(err, fs.ErrNotExist):
			undo = func() error { return os.Remove(d.target) }
		default:
			return files[0].Path, err
		}
	}
	if err := d.publish(); err != nil {
		return files[0].Path, err
	}
	if len(drafts) == 1 {
		return "", nil
	}
	if failed, err = commit(files[1:], drafts[1:]); err != nil {
		if stuck := undo(); stuck != nil {
			err = fmt.Errorf("%w; and the old %s could not be put back: %w", err, files[0].Path, stuck)
		}
	}
	return failed, err
}

func begin(f File) (*draft, error) {
	old, err := os.Stat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case !old.Mode().IsRegular():
		file, err := os.OpenFile(f.Path, os.O_WRONLY, 0)
		return &draft{file: file}, err
	default: // renaming would ask only the folder's leave
		f.Mode = old.Mode().Perm()
		if file, err := os.OpenFile(f.Path, os.O_WRONLY, 0); err == nil {
			file.Close()
		} else if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	d, err := newDraft(resolve(f.Path), cmp.Or(f.Mode, 0o666))
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, &fs.PathError{Op: "create", Path: f.Path, Err: failure.Err}
	}
	if err == nil && old != nil {
		if err = d.file.Chmod(old.Mode().Perm()); err != nil {
			d.discard()
		}
	}
	return d, err
}

// resolve follows symbolic links, also to a file that is yet to be made. Stat has
// ruled out a loop.
func resolve(path string) string {
	folder, name := filepath.Split(path)
	if folder, err := filepath.EvalSymlinks(cmp.Or(folder, ".")); err == nil {
		path = filepath.Join(folder, name)
	}
	link, err := os.Readlink(path)
	if err != nil {
		return path
	}
	if !filepath.IsAbs(link) {
		link = filepath.Dir(path) + string(filepath.Separator) + link // Join would cancel a ".." against a link
	}
	return resolve(link)
}
