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

// Physical resolves the links in as much of a path as exists.
func Physical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(Physical(dir), filepath.Base(path))
	}
	return path
}
