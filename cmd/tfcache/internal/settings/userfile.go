package settings

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// UserFile returns the path of the user's own config file, or "" if there is no home.
func UserFile() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "tfcache", "config.hcl")
}

// mayExist counts a link to nothing, and a file in a folder that cannot be read,
// since rules in it would be lost in silence. A home that cannot be entered is
// another user's, as is common in containers.
func mayExist(path string) bool {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrPermission) {
		_, err = os.Lstat(filepath.Dir(path))
	}
	return err == nil
}
