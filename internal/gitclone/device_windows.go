package gitclone

import "path/filepath"

// deviceOf names the file system that holds dir.
func deviceOf(dir string) string { return filepath.VolumeName(dir) }
