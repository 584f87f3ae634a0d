//go:build noixgo

package session

import (
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/yaegi"
	"github.com/gox-notebook/gox/internal/lang/engine/yaegi/bind"
)

var engines = []engineChoice{
	{"yaegi", func(host engine.Host) engine.Engine { return yaegi.New(host, bind.Catalog{}) }},
}
