// Package shimfolder knows the folders that "tfcache shims install" fills: which
// of their files are tfcache's, and how to put those there and take them away.
//
// Such a folder may be one like ~/.local/bin, which holds other programs too.
// So whatever looks for a client on PATH must ask [IsShim] of what it finds.
package shimfolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// RecordName is the file that says which of a folder's files are shims.
const RecordName = ".tfcache-installed-shims.json"

// Record is what an install wrote.
type Record struct {
	// Program is the tfcache that the shims start, by the name most likely to outlast an upgrade.
	Program string
	// Files holds the shims by file name.
	Files map[string]File
}

// File tells a shim from whatever may have replaced it.
type File struct {
	Link   string `json:",omitempty"` // the target of a link
	Size   int64  `json:",omitempty"` // of a script or a copy
	SHA256 string `json:",omitempty"`
}

// Names returns the file names of the shims on this system.
func Names() []string {
	if runtime.GOOS == "windows" {
		return []string{"terraform.exe", "tofu.exe"}
	}
	return []string{"terraform", "tofu"}
}

// nameOf returns a file's name as a record has it. Windows also starts tofu.exe as tofu.EXE.
func nameOf(path string) string {
	if runtime.GOOS == "windows" {
		return strings.ToLower(filepath.Base(path))
	}
	return filepath.Base(path)
}

// Default returns the folder to use if the user names none. It is outside the
// cache, which may be deleted.
func Default() (string, error) {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "tfcache", "shims"), nil
	}
	base, below := os.UserHomeDir, ".local/share/tfcache/shims"
	if runtime.GOOS == "windows" {
		base, below = os.UserCacheDir, "tfcache-shims" // that is %LocalAppData%
	}
	dir, err := base()
	if err != nil {
		return "", remedy.Add(fmt.Errorf("cannot place the shims: %w", err), "name a folder")
	}
	return filepath.Abs(filepath.Join(dir, below))
}

// Read returns a folder's record. The error is [fs.ErrNotExist] if it has none.
func Read(dir string) (record Record, err error) {
	path := filepath.Join(dir, RecordName)
	text, err := userfile.ReadRegular(path, userfile.Settings)
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		err = remedy.Add(fmt.Errorf("cannot read %s: %w", path, userfile.Cause(err)), `delete it, and run "tfcache shims install" again`)
	}
	return record, err
}

// lists reports whether the file at path looks like the shim that was recorded.
// It reads no file, as it runs before every command.
func (r Record) lists(path string) bool {
	recorded, listed := r.Files[nameOf(path)]
	if !listed {
		return false
	}
	if target, err := os.Readlink(path); err == nil {
		return target == recorded.Link
	}
	info, err := os.Lstat(path)
	return err == nil && recorded.Link == "" && info.Size() == recorded.Size
}

// IsShim reports whether a program with a client's name would start tfcache.
func IsShim(path string) bool {
	if record, _ := Read(filepath.Dir(path)); record.lists(path) {
		return true
	}
	// The user may have made a link to a shim, or to tfcache.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	record, _ := Read(filepath.Dir(target))
	self, _ := os.Executable()
	return record.lists(target) || sameFile(target, self)
}

// HoldsOnlyShims reports whether a folder can be taken off PATH with no loss.
func HoldsOnlyShims(dir string) bool {
	record, err := Read(dir)
	if err != nil {
		return false
	}
	entries, err := os.ReadDir(dir)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.Name()[0] != '.' && !record.lists(filepath.Join(dir, entry.Name()))
	})
}

// Installed returns the folders with a record: those on a PATH, and then the default one.
func Installed(path string) (dirs []string) {
	usual, _ := Default()
	for _, dir := range append(filepath.SplitList(path), usual) {
		_, err := os.Lstat(filepath.Join(dir, RecordName))
		if err == nil && filepath.IsAbs(dir) && !slices.ContainsFunc(dirs, func(other string) bool { return sameFile(dir, other) }) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
