// Package atomicfile replaces a file in one step.
//
// Invariant: if anything fails or panics, the old file is whole and no other is left.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write gives the file at path the content that write produces. It keeps the
// file's permissions, refuses if they forbid writing, and follows a symbolic link.
// What is not a regular file, such as /dev/stdout, is written in place.
func Write(path string, write func(*os.File) error) error {
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return write(file)
	}
	if old != nil { // renaming would ask only the folder's leave
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			file.Close()
		} else if errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	target := path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	temporary := filepath.Join(filepath.Dir(target), ".gox-"+rand.Text())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: "create", Path: path, Err: failure.Err}
	}
	defer os.Remove(temporary)
	defer file.Close()
	if old != nil {
		if err := file.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, target)
}

// Check returns the error with which Write would fail to begin, if any. It changes nothing.
func Check(path string) error {
	began := errors.New("began")
	if err := Write(path, func(*os.File) error { return began }); !errors.Is(err, began) {
		return err
	}
	return nil
}

// WriteBytes is Write for content that is already in memory.
func WriteBytes(path string, content []byte) error {
	return Write(path, func(file *os.File) error {
		_, err := file.Write(content)
		return err
	})
}
