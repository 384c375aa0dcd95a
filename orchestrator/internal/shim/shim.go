// Package shim makes programs named tofu and terraform that are this program
// under another name, and leads a command, Terragrunt included, to start them
// in place of the real clients.
//
// A shim is a link, not a script: a shell would cost a process, and would drop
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
}

// Recognise returns the shim that was started as arg0, or nil if it is none.
func Recognise(arg0 string, env client.Env) (*Shim, error) {
	name := programName(arg0)
	if !isClientName(name) {
		return nil, nil
	}
	dirs := []string{filepath.Dir(arg0)}
	if filepath.Base(arg0) == arg0 {
		dirs = append(filepath.SplitList(env.Get("PATH")), env.Get(folderVariable))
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
			return &Shim{target, m.Journal, m.Settings}, nil
		}
	}
	return nil, nil
}

// WithoutShims returns a PATH without its folders of shims.
func WithoutShims(path string) string {
	dirs := filepath.SplitList(path)
	if !slices.ContainsFunc(dirs, holdsShims) {
		return path
	}
	return strings.Join(slices.DeleteFunc(dirs, holdsShims), string(os.PathListSeparator))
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
