package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"debug/buildinfo"
	"errors"
	"io"
	"io/fs"
	"path"
	"testing/fstest"
	"time"
)

// commitTime dates an archive's files, so that building again changes no byte.
func commitTime(info *buildinfo.BuildInfo) time.Time {
	for _, setting := range info.Settings {
		if when, err := time.Parse(time.RFC3339, setting.Value); setting.Key == "vcs.time" && err == nil {
			return when
		}
	}
	return time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC) // the earliest that a zip file can hold
}

// inFolder puts files in a folder, and dates them and the folders above them.
func inFolder(folder string, when time.Time, files fstest.MapFS) fs.FS {
	tree := fstest.MapFS{}
	for name, file := range files {
		name = path.Join(folder, name)
		tree[name] = &fstest.MapFile{Data: file.Data, Mode: file.Mode, ModTime: when}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			tree[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: when}
		}
	}
	return tree
}

func packTar(out io.Writer, tree fs.FS) error {
	compressed := gzip.NewWriter(out)
	w := tar.NewWriter(compressed)
	return errors.Join(w.AddFS(tree), w.Close(), compressed.Close())
}

func packZip(out io.Writer, tree fs.FS) error {
	w := zip.NewWriter(out)
	return errors.Join(w.AddFS(tree), w.Close())
}
