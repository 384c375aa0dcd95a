package shim

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// Set is the shims of one command. They live in one folder, which the caller removes.
type Set struct {
	Journal Journal
	// Installable names the clients that get a shim even if they are not on PATH.
	Installable []string

	dir, self string
	settings  json.RawMessage
	folders   int
}

// NewSet prepares to make shims in dir, each of which is handed the settings.
func NewSet(dir string, settings json.RawMessage) (*Set, error) {
	if strings.ContainsRune(dir, os.PathListSeparator) {
		return nil, remedy.Add(fmt.Errorf("%s cannot go on PATH, as it holds a %q", dir, os.PathListSeparator), "set TMPDIR to another folder")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program: %w", err)
	}
	s := &Set{Journal: Journal(filepath.Join(dir, "journal")), dir: dir, self: self, settings: settings}
	return s, os.WriteFile(string(s.Journal), nil, 0o600)
}

// Command returns the command that runs args with shims in place of the clients.
// A chosen client, if any, replaces the one of the same name, and Terragrunt runs it.
func (s *Set) Command(args []string, env client.Env, dir string, chosen *client.Client) (*exec.Cmd, error) {
	path, clients := WithoutShims(env.Get("PATH")), map[string]string{}
	for _, name := range []string{"tofu", "terraform"} {
		// A client that is not installed gets no shim, so that programs which
		// look for one and then the other choose as they always do.
		found, err := process.LookPath(name, path, dir)
		if err == nil && !shimfolder.IsShim(found) || len(client.OnPath(name, path)) > 0 || slices.Contains(s.Installable, name) {
			clients[name] = name
		}
	}
	if chosen != nil {
		clients[chosen.Name()] = chosen.Path
	}
	first, err := s.folder(clients)
	if err != nil {
		return nil, err
	}
	redirector := &redirector{set: s, path: path, dir: dir}
	env = redirector.terragruntEnv(env)
	if chosen != nil && !namesTerragruntClient(env) {
		env = env.With(terragruntClientVariable, filepath.Join(first, executable(chosen.Name())))
	}
	args = slices.Clone(args)
	switch {
	case IsClient(args[0]):
		args[0] = redirector.redirect(args[0])
	case IsTerragrunt(args[0]):
		redirector.terragruntFlags(args[1:])
	}
	if redirector.err != nil {
		return nil, redirector.err
	}
	if len(clients) == 0 && s.folders == 1 {
		return nil, client.ErrNotInstalled
	}

	path = first + string(os.PathListSeparator) + path
	program, err := process.LookPath(args[0], path, dir)
	if err != nil {
		return nil, err
	}
	return &exec.Cmd{Path: program, Args: args, Dir: dir, Env: env.Without(trailVariable).With("PATH", path).With(folderVariable, first)}, nil
}

// redirector puts a shim in front of a client that is named by its path, and so
// would bypass the shims on PATH.
type redirector struct {
	set       *Set
	path, dir string
	err       error
}

// redirect returns a name that starts the same client through a shim. One that
// starts nothing is returned as it is, to fail as it would have.
func (r *redirector) redirect(program string) string {
	target, err := process.LookPath(program, r.path, r.dir)
	if err != nil || isClientName(program) {
		return program
	}
	// Inside another exec, the program may be one of that one's shims.
	if outer, _ := Recognise(target, nil); outer != nil {
		target = outer.Client
	}
	name := programName(program)
	if !isClientName(name) {
		name = "tofu"
	}
	folder, err := r.set.folder(map[string]string{name: target})
	r.err = errors.Join(r.err, err)
	return filepath.Join(folder, executable(name))
}

func (s *Set) folder(clients map[string]string) (string, error) {
	s.folders++
	dir := filepath.Join(s.dir, fmt.Sprint("shims", s.folders))
	raw, err := json.Marshal(manifest{clients, s.Journal, s.settings})
	if err == nil {
		err = errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, manifestName), raw, 0o600))
	}
	for name := range clients {
		if err == nil {
			err = link(s.self, filepath.Join(dir, executable(name)))
		}
	}
	if err != nil {
		return "", fmt.Errorf("making the shims: %w", err)
	}
	return dir, nil
}

func executable(name string) string {
	if runtime.GOOS == "windows" {
		return name + ".exe"
	}
	return name
}

// link gives a program a second name. Where there are no symbolic links that is
// a copy, since Windows cannot delete a hard link to a program that is running.
func link(program, name string) error {
	if os.Symlink(program, name) == nil {
		return nil
	}
	return modulearchive.CopyFile(program, name, 0o700)
}
