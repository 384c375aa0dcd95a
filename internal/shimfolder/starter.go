package shimfolder

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Form is the kind of file that a shim is.
type Form int

// The forms.
const (
	// Link leads to tfcache by a name that an upgrade keeps.
	Link Form = iota
	// Script finds tfcache on PATH at each start, for a tfcache that has no such name.
	Script
	// Copy is for Windows, which has no such scripts and often no links. See [Successor].
	Copy
)

// script runs "tfcache PATH-OF-THE-SHIM ARGS...". It starts no shell, as some
// drop variables such as TF_VAR_a-b from the environment.
const script = "#!/usr/bin/env tfcache\n"

// Starter says how a shim starts tfcache.
type Starter struct {
	Form Form
	// Program is tfcache's name, with any links in it left unresolved.
	Program string
	// Self is the file of the running tfcache.
	Self string
}

// NewStarter chooses the form that is most likely to outlast an upgrade. Package
// managers put each version in a folder of its own, and keep a link or a proxy on PATH.
func NewStarter() (Starter, error) {
	self, err := os.Executable()
	if err != nil {
		return Starter{}, fmt.Errorf("finding this program: %w", err)
	}
	onPath, _ := exec.LookPath("tfcache")
	started, _ := exec.LookPath(os.Args[0])
	if started != "" {
		started, _ = filepath.Abs(started)
	}
	return chooseStarter(runtime.GOOS, self, started, onPath), nil
}

func chooseStarter(system, self, started, onPath string) Starter {
	// A folder like 1.4.0 or v2, or one of Nix's, does not outlast an upgrade.
	versioned := regexp.MustCompile(`\d\.\d|[/\\]v\d+[/\\]|^/nix/store/`).MatchString
	s := Starter{Form: Link, Program: self, Self: self}
	if sameFile(started, self) {
		s.Program = started
	}
	if filepath.IsAbs(onPath) && (versioned(s.Program) || sameFile(onPath, self)) {
		s.Program = onPath
		if versioned(onPath) || !sameFile(onPath, self) {
			s.Form = Script
		}
	}
	if system == "windows" {
		s.Form = Copy
	}
	return s
}

func (s Starter) write(path string) error {
	switch s.Form {
	case Link:
		return os.Symlink(s.Program, path)
	case Script:
		return os.WriteFile(path, []byte(script), 0o755)
	}
	original, err := os.Stat(s.Self)
	if err != nil {
		return err
	}
	if err := modulearchive.CopyFile(s.Self, path, 0o755); err != nil {
		return err
	}
	return os.Chtimes(path, time.Time{}, original.ModTime())
}

// made reports whether the file at path is what write would put there.
func (s Starter) made(path string) bool {
	if target, err := os.Readlink(path); err == nil {
		return target == s.Program
	}
	text, _ := userfile.ReadRegular(path, userfile.Settings)
	return string(text) == script
}

// Successor returns the tfcache to which the shim at path must hand its command
// over, or "". It has one if it is a copy, and tfcache has been upgraded since.
func Successor(path string) string {
	record, _ := Read(filepath.Dir(path))
	own, err := os.Lstat(path)
	if err != nil || !record.lists(path) || !own.Mode().IsRegular() || own.Size() == int64(len(script)) {
		return ""
	}
	for _, name := range []string{record.Program, "tfcache"} {
		program, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if current, err := os.Stat(program); err == nil && current.Size() == own.Size() && current.ModTime().Equal(own.ModTime()) {
			return ""
		}
		return program
	}
	return ""
}
