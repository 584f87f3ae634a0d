//go:build !unix

package prebind

import "os"

func listenFor([]string) map[endpoint]*os.File { return nil }
