//go:build cuda && !nosource

package gox

import (
	"embed"

	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

//go:embed internal/compute/cuda/ptx internal/device/driver/*.[ch] internal/device/driver/include internal/device/driver/link
var cudaFiles embed.FS

func init() { ownsource.Add(cudaFiles) }
