//go:build !noixgo

package session

import (
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/ixgo"
	"github.com/gox-notebook/gox/internal/lang/engine/ixgo/bind"
	"github.com/gox-notebook/gox/internal/lang/engine/yaegi"
)

// They share ixgo's bindings, so that the second adds little to the build.
var engines = []engineChoice{
	{"ixgo", func(host engine.Host) engine.Engine { return ixgo.New(host) }},
	{"yaegi", func(host engine.Host) engine.Engine { return yaegi.New(host, bind.Catalog{}) }},
}
