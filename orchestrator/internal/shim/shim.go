// Package shim makes programs named tofu and terraform that are this program
// under another name, and leads a command, Terragrunt included, to start them
// in place of the real clients. It also recognises those that last, which
// package shimfolder installs.
//
// A shim is never a shell script: a shell would cost a process, and would drop
// variables such as TF_VAR_a-b from the environment.
package shim

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// manifestName is the file that marks a folder of shims, and tells them their job.
const manifestName = ".tfcache-shims.json"

// folderVariable names the first folder of shims, for a shim whose caller found
// it on one PATH and gave it another.
const folderVariable = "TFCACHE_SHIMS"

type manifest struct {
	// Clients maps each shim's name to the program that it stands for.
	Clients  map[string]string
	Journal  Journal
	Settings json.RawMessage
}

// Shim is this process, when it was started as one.
type Shim struct {
	// Client is the program to run: a path, or a name to look for on PATH.
	Client  string
	Journal Journal
	// Settings are those that were given to [NewSet].
	Settings json.RawMessage
	// Installed is set for one that "tfcache shims install" made. It has no journal and no settings.
	Installed bool
}

// Recognise returns the shim that was started as arg0, or nil if it is none.
func Recognise(arg0 string, env client.Env) (*Shim, error) {
	name := programName(arg0)
	if !isClientName(name) {
		return nil, nil
	}
	dirs := []string{filepath.Dir(arg0)}
	if filepath.Base(arg0) == arg0 {
		dirs = filepath.SplitList(env.Get("PATH"))
	}
	// Beneath exec, an installed shim acts as one of exec's, with its settings.
	if !HasTrail(env) {
		dirs = append(dirs, env.Get(folderVariable))
	}
	for _, dir := range dirs {
		if !holdsShims(dir) {
			continue
		}
		var m manifest
		raw, err := os.ReadFile(filepath.Join(dir, manifestName))
		if err == nil {
			err = json.Unmarshal(raw, &m)
		}
		if err != nil {
			return nil, remedy.Add(fmt.Errorf("reading the shims in %s: %w", dir, err), "run tfcache exec again")
		}
		if target, ok := m.Clients[name]; ok {
			return &Shim{Client: target, Journal: m.Journal, Settings: m.Settings}, nil
		}
	}
	if filepath.Base(arg0) != arg0 && shimfolder.IsShim(arg0) {
		return &Shim{Client: name, Installed: true}, nil
	}
	return nil, nil
}

// Started returns the name of the client as which a process with these arguments was
// started, or "". The arguments that it returns begin with the shim, also where an
// installed one has started tfcache as "tfcache PATH-OF-THE-SHIM ARGS...".
func Started(args []string) (name string, _ []string) {
	if len(args) > 1 && !IsClient(args[0]) && IsClient(args[1]) && shimfolder.IsShim(args[1]) {
		args = args[1:]
	}
	if !IsClient(args[0]) {
		return "", args
	}
	return programName(args[0]), args
}

// WithoutShims returns a PATH without the folders that hold nothing but shims.
func WithoutShims(path string) string {
	dirs := filepath.SplitList(path)
	onlyShims := func(dir string) bool { return holdsShims(dir) || dir != "" && shimfolder.HoldsOnlyShims(dir) }
	kept := slices.DeleteFunc(dirs, onlyShims)
	if len(kept) == len(dirs) {
		return path
	}
	return strings.Join(kept, string(os.PathListSeparator))
}

func holdsShims(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, manifestName))
	return dir != "" && err == nil
}

func programName(path string) string {
	if runtime.GOOS == "windows" {
		return strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".exe")
	}
	return filepath.Base(path)
}

// IsClient reports whether a program has a client's name.
func IsClient(program string) bool { return isClientName(programName(program)) }

func isClientName(name string) bool { return name == "tofu" || name == "terraform" }
