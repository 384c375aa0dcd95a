// Package userpath places the paths that users write, which may be relative.
package userpath

import "path/filepath"

// From returns an absolute path as it is, and any other as it leads from dir.
// It follows no link.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
