// Package usercache says where gox keeps what it can make again.
package usercache

import (
	"fmt"
	"os"
	"path/filepath"
)

// Dir returns $GOX_CACHE, or "gox" in the user's cache.
func Dir() (string, error) {
	if dir := os.Getenv("GOX_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for gox's cache, so set GOX_CACHE: %w", err)
	}
	return filepath.Join(dir, "gox"), nil
}
