//go:build !nosource

package gox

import (
	"embed"

	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// A pattern cannot leave tests out, so the large folders list the other endings
// that a Go file can have. TestTheSourceIsWhole says when one is lacking.
//
//go:embed go.mod go.sum LICENSE doc.go source*.go
//go:embed cmd/gox/*.go display/*.go storage/*.go internal/*/*.go tensor/internal/*/*.go
//go:embed kernel/*.go kernel/*.svg kernel/internal/*/*.go repl/*.go repl/internal/*/*.go
//go:embed tensor/*[^t].go tensor/*[^s]t.go tensor/*[^e]st.go tensor/*/*[^t].go tensor/*/*[^s]t.go
//go:embed internal/*/*/*[^t].go internal/*/*/*[^s]t.go internal/*/*/*[^e]st.go internal/*/*/*[^t]est.go
//go:embed internal/*/*/*/*[^t].go internal/*/*/*/*[^s]t.go internal/*/*/*/*[^e]st.go
//go:embed internal/compute/cpu/*/*.s internal/lang/engine/*/*.[sh] internal/lang/engine/library/generics
//go:embed internal/formats/tokenizer/*.txt internal/shell/docindex/*.zip
var files embed.FS

func init() { ownsource.Add(files) }
