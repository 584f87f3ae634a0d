//go:build noixgo

package session

import (
	"slices"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/bind"
	"github.com/gox-notebook/gox/internal/lang/engine/yaegi"
)

var engines = []engineChoice{
	{"yaegi", func(host engine.Host) engine.Engine { return yaegi.New(host, slices.Concat(bind.Standard, bind.Extra)) }},
}
