package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"testing"
	"testing/fstest"
	"time"
)

func TestArchivesKeepModesAndOneDate(t *testing.T) {
	when := time.Date(2026, time.March, 4, 5, 6, 8, 0, time.UTC)
	tree := inFolder("top", when, fstest.MapFS{"gox": {Mode: 0o755}, "docs/a.md": {Mode: 0o644}})
	var tarred, zipped bytes.Buffer
	if err := errors.Join(packTar(&tarred, tree), packZip(&zipped, tree)); err != nil {
		t.Fatal(err)
	}
	inTar, inZip := map[string]fs.FileInfo{}, map[string]fs.FileInfo{}
	plain, err := gzip.NewReader(&tarred)
	if err != nil {
		t.Fatal(err)
	}
	for r := tar.NewReader(plain); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		inTar[header.Name] = header.FileInfo()
	}
	archive, err := zip.NewReader(bytes.NewReader(zipped.Bytes()), int64(zipped.Len()))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range archive.File {
		inZip[file.Name] = file.FileInfo()
	}
	want := map[string]fs.FileMode{"top/": fs.ModeDir | 0o755, "top/docs/": fs.ModeDir | 0o755, "top/docs/a.md": 0o644, "top/gox": 0o755}
	same := func(info fs.FileInfo, mode fs.FileMode) bool {
		return info.Mode() == mode && info.ModTime().Equal(when)
	}
	for kind, got := range map[string]map[string]fs.FileInfo{"tar": inTar, "zip": inZip} {
		if !maps.EqualFunc(got, want, same) {
			t.Errorf("%s: got %v, want %v, all dated %v", kind, got, want, when)
		}
	}
}
