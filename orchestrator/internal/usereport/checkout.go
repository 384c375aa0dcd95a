package usereport

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/internal/uses"
)

// terragruntCache is the folder in a Terragrunt unit below which its client runs.
const terragruntCache = ".terragrunt-cache"

// checkouts names units as other machines know them. It asks git once for each checkout.
type checkouts struct {
	base string
	env  client.Env

	mu      sync.Mutex
	remotes map[string]string // by the checkout's top
}

// place returns the URL of a unit's repository, if it has one, and the unit's path in
// it. No part of the path is above the checkout, or else above the base folder.
func (c *checkouts) place(ctx context.Context, dir string) (repository, path string) {
	dir, _, _ = strings.Cut(dir, string(filepath.Separator)+terragruntCache+string(filepath.Separator))
	dir = userpath.Physical(dir)
	top, inCheckout := topOf(dir)
	if inCheckout {
		repository = c.remote(ctx, top)
	} else {
		top = userpath.Physical(c.base)
	}
	path, err := filepath.Rel(top, dir)
	if err != nil || !filepath.IsLocal(path) {
		return "", filepath.Base(dir)
	}
	if repository == "" { // then only the folder's name tells one estate from another
		path = filepath.Join(filepath.Base(top), path)
	}
	return repository, filepath.ToSlash(path)
}

func topOf(dir string) (top string, inCheckout bool) {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir, true
		}
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
}

// remote is the URL of the remote named origin, or else of the first.
func (c *checkouts) remote(ctx context.Context, top string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, ok := c.remotes[top]; ok {
		return known
	}
	// With --git-dir, git also answers for a checkout that another user owns, as in many CI containers.
	command := exec.CommandContext(ctx, "git", "--git-dir", filepath.Join(top, ".git"), "config", "--local", "--get-regexp", `^remote\..*\.url$`)
	command.Env = c.env.Without("GIT_COMMON_DIR", "GIT_CONFIG")
	output, _ := command.Output() // with no git or no remote, the unit has no repository
	var origin, first string
	for line := range strings.Lines(string(output)) {
		key, address, _ := strings.Cut(strings.TrimSpace(line), " ")
		first = cmp.Or(first, address)
		if key == "remote.origin.url" {
			origin = cmp.Or(origin, address)
		}
	}
	if c.remotes == nil {
		c.remotes = map[string]string{}
	}
	c.remotes[top] = uses.Repository(cmp.Or(origin, first))
	return c.remotes[top]
}
