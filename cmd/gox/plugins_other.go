//go:build !cgo || !(linux || darwin || freebsd)

package main

var openPlugin func(file string) ([][3]any, error)
