//go:build !linux

package compiled

func unmapPages(string) {}
