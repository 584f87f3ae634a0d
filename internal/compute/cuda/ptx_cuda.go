//go:build cuda

package cuda

import "embed"

//go:embed ptx
var ptxFiles embed.FS
