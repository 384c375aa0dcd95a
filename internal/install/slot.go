package install

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/registry"
)

// slot is the folder in a unit where the client looks for one version of one
// provider: providers/<host>/<namespace>/<type>/<version>/<os_arch>. It is the
// only level at which the client follows a link.
type slot struct {
	provider tfaddr.Provider
	version  versions.Version
	path     string
}

func providerFolder(base string, provider tfaddr.Provider) string {
	return filepath.Join(base, provider.Hostname.ForDisplay(), provider.Namespace, provider.Type)
}

func packageFolder(base string, pkg registry.Package) string {
	return filepath.Join(providerFolder(base, pkg.Provider), pkg.Version.String(), pkg.Platform.String())
}

func (u *unit) slotOf(pkg registry.Package) slot {
	return slot{pkg.Provider, pkg.Version, packageFolder(filepath.Join(u.data, "providers"), pkg)}
}

// slots lists those that have anything in them, a dangling link included.
func (u *unit) slots() []slot {
	return slices.DeleteFunc(u.possibleSlots(), func(s slot) bool { return !s.exists() })
}

// possibleSlots lists a slot for each version that has a folder.
func (u *unit) possibleSlots() (slots []slot) {
	folders, _ := fs.Glob(os.DirFS(filepath.Join(u.data, "providers")), "*/*/*/*")
	for _, folder := range folders {
		at := strings.LastIndex(folder, "/")
		provider, badAddress := registry.ParseProvider(folder[:at], u.client.DefaultHost())
		version, badVersion := registry.ParseVersion(folder[at+1:])
		if badAddress != nil || badVersion != nil {
			continue
		}
		slots = append(slots, u.slotOf(registry.Package{Provider: provider, Version: version, Platform: u.client.Platform}))
	}
	return slots
}

func (s slot) exists() bool {
	_, err := os.Lstat(s.path)
	return err == nil
}

func (s slot) leadsSomewhere() bool {
	_, err := os.Stat(s.path)
	return err == nil
}

// target is where the slot's link leads, or "" if it is no link.
func (s slot) target() string {
	target, _ := os.Readlink(s.path)
	return target
}

// treeDigest names the package behind a link that tfcache made, to this cache
// or another, whether or not that is still there.
func (s slot) treeDigest() (registry.Digest, bool) {
	target := s.target()
	digest, err := registry.ParseDigest(filepath.Base(target))
	return digest, err == nil && filepath.Base(filepath.Dir(target)) == "trees"
}

// isForeign reports whether the slot has files that tfcache did not link.
func (s slot) isForeign() bool {
	_, ours := s.treeDigest()
	return !ours && s.leadsSomewhere()
}

// holds reports whether the slot has the tree's files, or had them until its
// cache went. It reads them only if neither a link nor a mark tells.
func (s slot) holds(tree cache.Tree) bool {
	if digest, ours := s.treeDigest(); ours {
		return digest == tree.Digest
	}
	if s.resembles(tree, true) {
		return true
	}
	if !s.resembles(tree, false) {
		return false
	}
	hash, err := s.hash()
	return err == nil && hash == tree.Hash
}

// resembles compares names and sizes, and on request looks for the tree's mark.
func (s slot) resembles(tree cache.Tree, marked bool) bool {
	mine, err := filesIn(s.path)
	if err != nil {
		return false
	}
	theirs, err := filesIn(tree.Dir)
	return err == nil && maps.EqualFunc(mine, theirs, func(a, b fs.FileInfo) bool {
		return a.Size() == b.Size() && (!marked || a.ModTime().Equal(markOf(tree)))
	})
}

func filesIn(dir string) (map[string]fs.FileInfo, error) {
	files := map[string]fs.FileInfo{}
	return files, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = entry.Info()
		}
		return err
	})
}

// hash reads the slot's files, for their "h1:".
func (s slot) hash() (registry.Hash, error) {
	dir, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return "", err
	}
	hash, err := dirhash.HashDir(dir, "", dirhash.Hash1)
	return registry.Hash(hash), err
}

// linkedTree returns this cache's tree, if the slot links to it and it is intact.
func (u *unit) linkedTree(s slot) (cache.Tree, bool) {
	digest, ours := s.treeDigest()
	if !ours {
		return cache.Tree{}, false
	}
	tree, intact := u.options.Cache.TreeOf(digest)
	return tree, intact && tree.Dir == s.target()
}

// hashOf is the slot's "h1:", from the cache's record where there is one.
func (u *unit) hashOf(s slot) (registry.Hash, error) {
	if tree, ok := u.linkedTree(s); ok {
		return tree.Hash, nil
	}
	return s.hash()
}
