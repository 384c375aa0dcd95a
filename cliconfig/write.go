package cliconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Written says what [Config.Write] did.
type Written struct {
	Path    string
	Changed bool
	// Backup holds the file as it was. It is "" if there was none, or no change.
	Backup string
	// Notes are consequences that the user should know of.
	Notes []string
}

// Write makes the user's own configuration use a server. It edits the file
// that has the provider_installation block, or else the main file, and keeps
// all else in it. What an earlier Write added is replaced. c itself goes on
// describing the files as they were.
func (c *Config) Write(server Server) (Written, error) {
	if err := server.check(); err != nil {
		return Written{}, err
	}
	target, err := c.writable()
	if err != nil {
		return Written{}, err
	}
	result := Written{Path: target.path}
	var rules []rule
	if c.installation != nil {
		rules = withoutTfcacheRules(c.installation.rules)
		if !slices.ContainsFunc(rules, func(r rule) bool {
			return r.block == directBlock && len(server.servedPart(r)) > 0 || server.isMirror(r)
		}) {
			result.Notes = append(result.Notes, "no direct rule covers the server's registries, so it comes after your own rules, which are still consulted first")
		}
	} else {
		rules = c.impliedRules(c.paths.impliedMirrors())
		result.Notes = append(result.Notes, "with a provider_installation block the client no longer searches terraform.d/plugins folders; those in your home that hold providers are listed in it")
	}

	text, err := c.edit(target, server, server.replaceDirect(rules))
	if err == nil {
		_, err = parseFile(target.path, text, c.paths.terraform)
	}
	if err != nil {
		return Written{}, remedy.Add(fmt.Errorf("cannot add the server to %s, which is unchanged: %w", target.path, err), "run without --write and add it by hand")
	}
	result.Changed = !bytes.Equal(text, target.text)
	if result.Changed {
		result.Backup, err = replace(target.path, target.text, text)
	}
	return result, err
}

// writable is the file to edit. It may not exist yet.
func (c *Config) writable() (*file, error) {
	if c.installation != nil {
		return c.installation.file, nil
	}
	if len(c.files) > 0 && c.files[0].main {
		return c.files[0], nil
	}
	path, _ := c.paths.mainFile()
	if path == "" {
		return nil, remedy.Add(errors.New("there is no home folder to hold the CLI config"), "set TF_CLI_CONFIG_FILE")
	}
	return &file{path: c.resolve(path)}, nil
}

func (c *Config) edit(target *file, server Server, rules []rule) ([]byte, error) {
	var hostBlocks []string
	for _, host := range server.moduleHosts() {
		for _, f := range c.files {
			if _, has := f.settings.hosts[host]; has && (f != target || !slices.ContainsFunc(f.tfcacheHosts, isBlockFor(host))) {
				return nil, fmt.Errorf("%s already has a host block for %s", f.path, host)
			}
		}
		hostBlocks = append(hostBlocks, server.printHost(host))
	}
	if !isJSON(target.text) {
		return editHCL(target, rules, hostBlocks), nil
	}
	if len(hostBlocks) > 0 {
		return nil, errors.New("host blocks are written only to HCL files")
	}
	return editJSON(target.text, rules)
}

// replace keeps a copy of the file, then swaps its text in one step. A link
// stays a link: such a file is often kept in a dotfiles repository.
func replace(path string, old, text []byte) (backup string, err error) {
	target, mode := path, fs.FileMode(0o600)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Lstat(path); err == nil {
			return "", remedy.Add(fmt.Errorf("%s is a link to nothing", path), "mend or remove it")
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", remedy.Add(fmt.Errorf("%s is not a file", path), "point TF_CLI_CONFIG_FILE at one, or unset it")
	default:
		if target, err = filepath.EvalSymlinks(path); err != nil {
			return "", err
		}
		mode, backup = info.Mode().Perm(), backupName(path, old)
		if err := atomicfile.Write(backup, old, 0o600); err != nil {
			return "", err
		}
	}
	if err := atomicfile.Write(target, text, mode); err != nil {
		return "", err
	}
	return backup, os.Chmod(target, mode) // whatever the umask
}

// backupName returns a free name, or that of an older backup with the same bytes.
func backupName(path string, text []byte) string {
	name := path + ".backup"
	for n := 2; ; n++ {
		if kept, err := userfile.ReadRegular(name, userfile.Settings); !exists(name) || err == nil && bytes.Equal(kept, text) {
			return name
		}
		name = fmt.Sprintf("%s.backup%d", path, n)
	}
}
