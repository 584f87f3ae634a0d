//go:build !cuda

package cuda

import "embed"

var ptxFiles embed.FS
