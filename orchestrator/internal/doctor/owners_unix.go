//go:build unix

package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/usertext"
)

// checkOwners looks for a cache that two users have used. It comes before the
// cache is opened, since opening another user's would itself leave files there.
func (e *examination) checkOwners() (usable bool) {
	me, data := os.Geteuid(), filepath.Dir(filepath.Join(e.CacheDir, layout.Local))
	if owner := ownerOf(e.CacheDir); me == 0 && owner != me {
		e.add(Warning, fmt.Sprintf("%s belongs to %s, who is locked out of whatever root adds to it", e.CacheDir, nameOf(owner)),
			"give root a --cache-dir of its own; if it has run here already, run "+e.chownLine(owner))
		return false
	}
	closed := ""
	_ = filepath.WalkDir(data, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		needs := uint32(unix.R_OK)
		if entry.IsDir() {
			needs |= unix.W_OK | unix.X_OK
		}
		if ownerOf(path) != me && errors.Is(unix.Access(path, needs), fs.ErrPermission) {
			closed = path
			return fs.SkipAll
		}
		return nil
	})
	if closed == "" {
		return true
	}
	fix := separateCaches
	if ownerOf(e.CacheDir) == me {
		fix = "run " + e.chownLine(me) + ", and " + fix
	}
	e.add(Problem, fmt.Sprintf("%s has used this cache, and you are locked out of %s", nameOf(ownerOf(closed)), closed), fix)
	return false
}

func (e *examination) chownLine(owner int) string {
	return usertext.ShellLine("sudo", "chown", "-R", strconv.Itoa(owner), e.CacheDir)
}

// ownerOf takes a file that has just gone for this user's own.
func ownerOf(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return os.Geteuid()
	}
	return int(info.Sys().(*syscall.Stat_t).Uid)
}

func nameOf(uid int) string {
	if found, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return found.Username
	}
	return fmt.Sprint("user ", uid)
}

// checkExecution asks the system whether it would run a program in an empty
// folder on the cache's file system.
func (e *examination) checkExecution(dir string) {
	program := filepath.Join(dir, "program")
	if e.Link == link.Copy || os.WriteFile(program, nil, 0o700) != nil || unix.Access(program, unix.X_OK) == nil {
		return
	}
	e.add(Problem, fmt.Sprintf("no provider can run from %s, as its file system is mounted noexec or keeps no execute bit", e.CacheDir),
		"move the cache with --cache-dir, or use --link copy")
}
