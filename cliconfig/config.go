// Package cliconfig reads a user's CLI configuration and credentials as
// Terraform or OpenTofu reads them, and writes configurations that add
// tfcache to it.
package cliconfig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userpath"
)

// Options says whose view of the configuration to take.
type Options struct {
	// Terraform picks Terraform's rules in place of OpenTofu's.
	Terraform bool
	// Env is the client's environment. Nil means this process's.
	Env []string
	// WorkDir is the folder that the client starts in, before any -chdir.
	// Empty means this process's.
	WorkDir string
}

// Config is all of a user's CLI configuration files, merged. It is safe for
// concurrent use.
type Config struct {
	paths    clientPaths
	workDir  string
	files    []*file
	mistakes []error

	settings      settings
	installation  *installation // nil where the client uses its implied mirrors
	tokens        *tokens
	mirrorFolders *flight.Group[string, []tfaddr.Provider]
}

// Load reads the files that the client would read. The client prints a broken
// file's error and carries on without it; here that is an error, since a
// configuration with its mirrors or credentials missing is not the user's.
func Load(options Options) (*Config, error) {
	workDir, err := filepath.Abs(options.WorkDir)
	if err != nil {
		return nil, fmt.Errorf("finding the CLI config: %w", err)
	}
	c := &Config{paths: newClientPaths(options, runtime.GOOS), workDir: workDir}
	c.mirrorFolders = &flight.Group[string, []tfaddr.Provider]{Keep: flight.KeepAll}

	if err := c.readMain(); err != nil {
		return nil, err
	}
	if err := c.readFolder(); err != nil {
		return nil, err
	}
	if dir := c.PluginCacheDir(); dir != "" {
		if _, err := os.Stat(c.resolve(dir)); err != nil {
			c.warn(fmt.Errorf("the plugin cache folder %s cannot be opened (%w)", dir, errors.Unwrap(err)), "make it, or remove the setting")
		}
	}
	c.tokens = newTokens(c.paths, c.settings)
	return c, nil
}

// In is the same configuration for a client that starts in another folder. It
// reads no file again, and shares what the credentials helper has answered.
func (c *Config) In(workDir string) *Config {
	moved := *c
	moved.workDir = c.resolve(workDir)
	return &moved
}

func (c *Config) resolve(path string) string { return userpath.From(c.workDir, path) }

func (c *Config) readMain() error {
	path, named := c.paths.mainFile()
	if path == "" {
		return nil
	}
	err := c.read(c.resolve(path), true)
	if errors.Is(err, fs.ErrNotExist) {
		if named {
			c.warn(fmt.Errorf("the environment names the CLI config %s, which does not exist", path), "correct or unset TF_CLI_CONFIG_FILE")
		}
		return nil
	}
	return err
}

func (c *Config) readFolder() error {
	dir := c.paths.configFolder()
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fmt.Errorf("reading the CLI config folder: %w", err)
	}
	for _, entry := range entries {
		if isConfigName(entry.Name()) {
			if err := c.read(filepath.Join(dir, entry.Name()), false); err != nil {
				return err
			}
		}
	}
	return nil
}

// read merges one more file. Later files win for a host; the first wins for
// the plugin cache.
func (c *Config) read(path string, main bool) error {
	f, err := readFile(path, c.paths.terraform)
	if err != nil {
		return err
	}
	f.main = main
	if bytes.Contains(f.text, []byte("\r")) && !bytes.Contains(f.text, []byte("\n")) {
		c.warn(fmt.Errorf("the lines of the CLI config %s end in CR alone, so a comment hides the rest of it from the client", path), "save it with LF or CRLF")
	}
	if f.installation != nil {
		if c.installation != nil {
			return remedy.Add(fmt.Errorf("CLI config %s: %s has a provider_installation block too", path, c.installation.file.path), "merge them into one")
		}
		c.installation = f.installation
	}
	all, more := &c.settings, f.settings
	if all.helper != nil && more.helper != nil && all.helper.name != more.helper.name {
		return remedy.Add(fmt.Errorf("CLI config %s: another file has the credentials_helper %q", path, all.helper.name), "keep one helper")
	}
	all.helper = cmp.Or(more.helper, all.helper)
	all.pluginCacheDir = cmp.Or(all.pluginCacheDir, more.pluginCacheDir)
	all.switches = append(all.switches, more.switches...)
	all.hosts = merged(all.hosts, more.hosts)
	all.credentials = merged(all.credentials, more.credentials)
	c.files = append(c.files, f)
	return nil
}

func merged[V any](earlier, later map[svchost.Hostname]V) map[svchost.Hostname]V {
	all := map[svchost.Hostname]V{}
	maps.Copy(all, earlier)
	maps.Copy(all, later)
	return all
}

// Files lists the files that were read, in order.
func (c *Config) Files() (paths []string) {
	for _, f := range c.files {
		paths = append(paths, f.path)
	}
	return paths
}

func (c *Config) warn(mistake error, fix string) {
	c.mistakes = append(c.mistakes, remedy.Add(mistake, fix))
}

// Mistakes lists what is wrong but does not stop the client. Each gives its remedy.
func (c *Config) Mistakes() []error { return slices.Clone(c.mistakes) }

// Warnings is [Config.Mistakes] as text.
func (c *Config) Warnings() (warnings []string) {
	for _, mistake := range c.mistakes {
		warnings = append(warnings, mistake.Error())
	}
	return warnings
}

// Hosts returns the user's host blocks: for each host, its services' URLs as
// written. A relative one is relative to the host's root.
func (c *Config) Hosts() map[svchost.Hostname]map[string]string {
	hosts := map[svchost.Hostname]map[string]string{}
	for host, services := range c.settings.hosts {
		hosts[host] = maps.Clone(services)
	}
	return hosts
}

// PluginCacheDir is the client's own plugin cache folder, or "".
func (c *Config) PluginCacheDir() string {
	return cmp.Or(c.paths.getenv("TF_PLUGIN_CACHE_DIR"), os.Expand(c.settings.pluginCacheDir, c.paths.getenv))
}

// PluginCacheMayBreakLockFile reports whether the client takes packages from
// its plugin cache that the lock file does not vouch for.
func (c *Config) PluginCacheMayBreakLockFile() bool {
	value := c.paths.getenv("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE")
	return value != "" && value != "0" || slices.Contains(c.settings.switches, mayBreakSwitch)
}
