//go:build cgo && (linux || darwin || freebsd)

package main

import "plugin"

// openPlugin is here because a program that imports package plugin takes longer to link.
var openPlugin = func(file string) ([][3]any, error) {
	p, err := plugin.Open(file)
	if err != nil {
		return nil, err
	}
	packages, err := p.Lookup("Packages")
	if err != nil {
		return nil, err
	}
	return *packages.(*[][3]any), nil
}
