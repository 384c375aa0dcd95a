package cliconfig

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"
)

// clientPaths says where one client, on one system, looks for its config and plugins.
type clientPaths struct {
	terraform bool
	env       []string
	system    string // a GOOS
	home      string // on Windows, the application data folder; "" if unknown
}

func newClientPaths(options Options, system string) clientPaths {
	p := clientPaths{terraform: options.Terraform, env: options.Env, system: system}
	if p.env == nil {
		p.env = os.Environ()
	}
	p.home = p.getenv("HOME")
	if system == "windows" {
		p.home = p.getenv("APPDATA")
	} else if p.home == "" {
		if account, err := user.Current(); err == nil {
			p.home = account.HomeDir
		}
	}
	return p
}

func (p clientPaths) getenv(name string) string {
	for _, entry := range slices.Backward(p.env) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || p.system == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// defaultHost is the registry of an address that names none.
func defaultHost(terraform bool) svchost.Hostname {
	if terraform {
		return "registry.terraform.io"
	}
	return "registry.opentofu.org"
}

func (p clientPaths) namedFile() string {
	return cmp.Or(p.getenv("TF_CLI_CONFIG_FILE"), p.getenv("TERRAFORM_CONFIG"))
}

// mainFile is the main file, which need not exist, and whether the
// environment names it.
func (p clientPaths) mainFile() (path string, named bool) {
	path = p.namedFile()
	if path != "" || p.home == "" {
		return path, path != ""
	}
	own, shared := filepath.Join(p.home, ".tofurc"), filepath.Join(p.home, ".terraformrc")
	if p.system == "windows" {
		own, shared = filepath.Join(p.home, "tofu.rc"), filepath.Join(p.home, "terraform.rc")
	}
	switch xdg := p.openTofuFolder("XDG_CONFIG_HOME"); {
	case p.terraform || !exists(own) && exists(shared):
		return shared, false
	case xdg != "" && !exists(own):
		return filepath.Join(xdg, "tofurc"), false
	}
	return own, false
}

// configFolder is the folder whose .tfrc files the client reads too, or "" for none.
func (p clientPaths) configFolder() string {
	if p.namedFile() != "" || p.home == "" {
		return ""
	}
	if xdg := p.openTofuFolder("XDG_CONFIG_HOME"); xdg != "" && !exists(p.dataFolder()) {
		return xdg
	}
	return p.dataFolder()
}

func isConfigName(name string) bool {
	return strings.HasSuffix(name, ".tfrc") || strings.HasSuffix(name, ".tfrc.json")
}

func (p clientPaths) dataFolder() string {
	if p.system == "windows" {
		return filepath.Join(p.home, "terraform.d")
	}
	return filepath.Join(p.home, ".terraform.d")
}

// openTofuFolder is OpenTofu's folder below an XDG one, or "".
func (p clientPaths) openTofuFolder(variable string) string {
	if base := p.getenv(variable); base != "" && !p.terraform && p.system != "windows" {
		return filepath.Join(base, "opentofu")
	}
	return ""
}

// pluginFolders hold the credentials helper, and are implied mirrors.
func (p clientPaths) pluginFolders() (dirs []string) {
	if p.home != "" {
		dirs = append(dirs, filepath.Join(p.dataFolder(), "plugins"))
	}
	if xdg := p.openTofuFolder("XDG_DATA_HOME"); xdg != "" {
		dirs = append(dirs, filepath.Join(xdg, "plugins"))
	}
	return dirs
}

// impliedMirrors lists, in the client's order, those that do not depend on the
// folder that it starts in.
func (p clientPaths) impliedMirrors() []string {
	dirs := p.pluginFolders()
	switch p.system {
	case "windows":
		return append(dirs, filepath.Join(p.home, "HashiCorp", "Terraform", "plugins"))
	case "darwin":
		const below = "/Library/Application Support/io.terraform/plugins"
		return append(dirs, filepath.Join(p.home, below), below)
	}
	own := p.getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(own) {
		own = filepath.Join(p.home, ".local", "share")
	}
	shared := cmp.Or(p.getenv("XDG_DATA_DIRS"), "/usr/local/share:/usr/share")
	for _, base := range append([]string{own}, strings.Split(shared, ":")...) {
		if filepath.IsAbs(base) {
			dirs = append(dirs, filepath.Join(base, "terraform", "plugins"))
		}
	}
	return dirs
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
