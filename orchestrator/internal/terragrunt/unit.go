package terragrunt

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// Unit is a folder with a terragrunt.hcl, as Terragrunt has worked it out.
type Unit struct {
	Name, Dir string
	// Err says why Terragrunt could not work it out. It then has the default of every setting.
	Err error

	program *program
	config  rendered
}

// rendered is the part of what "terragrunt render" prints that bears on an init.
type rendered struct {
	Terraform struct {
		Source          string
		CopyLockFile    *bool    `json:"copy_terraform_lock_file"`
		IncludeInCopy   []string `json:"include_in_copy"`
		ExcludeFromCopy []string `json:"exclude_from_copy"`
		ExtraArguments  map[string]struct {
			Commands []string
			EnvVars  map[string]string `json:"env_vars"`
			VarFiles []string          `json:"required_var_files"`
		} `json:"extra_arguments"`
	}
	Generate    map[string]generated
	Inputs      map[string]json.RawMessage
	Binary      string `json:"terraform_binary"`
	DownloadDir string `json:"download_dir"`
	IAMRole     string `json:"iam_role"`
}

// generated is a generate block.
type generated struct {
	Path, Contents   string
	Disable          bool
	IfExists         string `json:"if_exists"`
	IfDisabled       string `json:"if_disabled"`
	CommentPrefix    string `json:"comment_prefix"`
	DisableSignature bool   `json:"disable_signature"`
}

// read has Terragrunt evaluate the unit. It runs none of its hooks.
func (u *Unit) read(ctx context.Context) (err error) {
	switch {
	case u.program.path == "":
		return remedy.Add(fmt.Errorf("%w, and terragrunt is not on PATH", ErrOutOfReach), "install it")
	case u.program.Offline && isFoldedStack(u.Dir):
		return remedy.Add(fmt.Errorf("%w, and offline its stack is not generated", ErrOutOfReach), `run "terragrunt stack generate" first`)
	}
	u.config, err = ask[rendered](ctx, u.program, u.Dir, "render", "--json")
	return err
}

// Client returns the name or path of the client that Terragrunt would run, or ""
// if the user has named none and there is no tofu.
func (u *Unit) Client() string {
	env := u.program.Env
	named := cmp.Or(env.Get("TG_TF_PATH"), env.Get("TERRAGRUNT_TFPATH"), u.config.Binary)
	if named == "" && len(client.OnPath("tofu", env.Get("PATH"))) > 0 {
		return "tofu"
	}
	if strings.ContainsAny(named, `/\`) {
		return userpath.From(u.Dir, named)
	}
	return named
}

// RemoteSource returns the unit's source if Terragrunt has to download that, or else "".
func (u *Unit) RemoteSource() string {
	source := u.config.Terraform.Source
	first, _, _ := strings.Cut(filepath.ToSlash(source), "/")
	// A remote one starts with a scheme or with a host's name.
	if filepath.IsAbs(source) || strings.HasPrefix(first, ".") || !strings.ContainsAny(first, ".:") {
		return ""
	}
	return source
}

// SourceModule spells a remote source as a module call would: Terragrunt writes a
// registry's as tfr://HOST/NAMESPACE/NAME/SYSTEM?version=VERSION, where the host may be empty.
func (u *Unit) SourceModule(as *client.Client) (source, version string) {
	address, err := url.Parse(u.RemoteSource())
	if err != nil || address.Scheme != "tfr" {
		return u.RemoteSource(), ""
	}
	return cmp.Or(address.Host, u.program.Env.Get("TG_TF_DEFAULT_REGISTRY_HOST"), as.DefaultHost().String()) + address.Path, address.Query().Get("version")
}

// NeedsNetwork reports whether the unit's source is on another machine.
func (u *Unit) NeedsNetwork() bool {
	_, address, forced := strings.Cut(u.RemoteSource(), "::")
	if !forced {
		address = u.RemoteSource()
	}
	return address != "" && !strings.HasPrefix(address, "file://") && !filepath.IsAbs(address)
}

// sourceDir returns the folder of the configuration that the unit runs, or "" for a remote one.
func (u *Unit) sourceDir() string {
	if u.RemoteSource() != "" {
		return ""
	}
	return filepath.Clean(userpath.From(u.Dir, filepath.FromSlash(u.config.Terraform.Source)))
}

// LockDir returns the folder that keeps the unit's lock file. That is its own, unless
// it has none there and tells Terragrunt to go by that of a local source.
func (u *Unit) LockDir() string {
	_, absent := os.Lstat(filepath.Join(u.Dir, lockfile.Name))
	if copies := u.config.Terraform.CopyLockFile; copies != nil && !*copies && absent != nil {
		return cmp.Or(u.sourceDir(), u.Dir)
	}
	return u.Dir
}

// Unknown returns the generated configuration files that Terragrunt left empty.
// It does that with one which uses a dependency's output that has no mock.
func (u *Unit) Unknown() (files []string) {
	for _, block := range u.config.Generate {
		if !block.Disable && block.Contents == "" && client.NewestOpenTofu().Dialect().IsConfigFile(filepath.Base(block.Path)) {
			files = append(files, block.Path)
		}
	}
	slices.Sort(files)
	return files
}

// Variables returns the environment and the var files that the unit's init would get.
// A module's source may be computed from them.
func (u *Unit) Variables() (env client.Env, varFiles []string) {
	for name, value := range u.config.Inputs {
		text := string(value)
		_ = json.Unmarshal(value, &text) // a string goes without its quotes, and all else as JSON
		if string(value) != "null" {
			env = append(env, "TF_VAR_"+name+"="+text)
		}
	}
	env = append(env, u.program.Env...) // the user's own variables beat inputs
	extras := u.config.Terraform.ExtraArguments
	for _, name := range slices.Sorted(maps.Keys(extras)) {
		if slices.Contains(extras[name].Commands, "init") {
			varFiles = append(varFiles, extras[name].VarFiles...)
			for variable, value := range extras[name].EnvVars {
				env = append(env, variable+"="+value)
			}
		}
	}
	return env, varFiles
}
