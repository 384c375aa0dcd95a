package datadir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/registry"
)

// ProviderDir is the folder where the client looks for one package. It is the
// only level at which the client follows a link.
type ProviderDir struct {
	registry.Package
	Path string
}

// AddressFolder is a provider's folder below base, in a mirror or a plugin cache too.
func AddressFolder(base string, provider tfaddr.Provider) string {
	return filepath.Join(base, provider.Hostname.ForDisplay(), provider.Namespace, provider.Type)
}

// ProviderDirIn is a package's folder below base, such as a plugin cache.
func ProviderDirIn(base string, pkg registry.Package) ProviderDir {
	return ProviderDir{pkg, filepath.Join(AddressFolder(base, pkg.Provider), pkg.Version.String(), pkg.Platform.String())}
}

// ProviderDir is a package's folder in the data folder.
func (d Dir) ProviderDir(pkg registry.Package) ProviderDir { return ProviderDirIn(d.Providers(), pkg) }

// ProviderDirs has one for each version that has a folder, whether or not that
// holds anything for the platform.
func (d Dir) ProviderDirs(platform registry.Platform) (dirs []ProviderDir) {
	folders, _ := fs.Glob(os.DirFS(d.Providers()), "*/*/*/*")
	for _, folder := range folders {
		provider, badAddress := registry.ParseProvider(path.Dir(folder), "")
		version, badVersion := registry.ParseVersion(path.Base(folder))
		if badAddress == nil && badVersion == nil {
			dirs = append(dirs, d.ProviderDir(registry.Package{Provider: provider, Version: version, Platform: platform}))
		}
	}
	return dirs
}

// Installed lists the provider folders that exist, dangling links included.
func (d Dir) Installed(platform registry.Platform) []ProviderDir {
	return slices.DeleteFunc(d.ProviderDirs(platform), func(p ProviderDir) bool { return !p.Exists() })
}

// Program returns the name of the file that a client would start, of the entries of a
// package's folder, or "". The client goes by the name alone.
func Program(entries []fs.DirEntry, provider tfaddr.Provider) string {
	for _, entry := range entries {
		rest, named := strings.CutPrefix(entry.Name(), "terraform-provider-"+provider.Type)
		if named && !entry.IsDir() && (rest == "" || rest[0] == '_' || rest[0] == '.') {
			return entry.Name()
		}
	}
	return ""
}

// Exists is true even for a dangling link.
func (p ProviderDir) Exists() bool {
	_, err := os.Lstat(p.Path)
	return err == nil
}

// Usable reports whether it is a folder, or a link that leads somewhere.
func (p ProviderDir) Usable() bool {
	_, err := os.Stat(p.Path)
	return err == nil
}

// Target is where the link leads, or "" if it is no link.
func (p ProviderDir) Target() string {
	target, _ := os.Readlink(p.Path)
	return target
}

// Hash reads all the files, for their "h1:".
func (p ProviderDir) Hash() (registry.Hash, error) {
	dir, err := filepath.EvalSymlinks(p.Path)
	if err != nil {
		return "", err
	}
	hash, err := dirhash.HashDir(dir, "", dirhash.Hash1)
	return registry.Hash(hash), err
}

// temporaryPrefix starts the names that Replace uses. The client ignores them.
const temporaryPrefix = ".tfcache-"

// Replace has fill create the new contents under another name, and then swaps
// them in. A program that runs from the old ones is not disturbed, and nor is
// another process that is replacing them too.
func (p ProviderDir) Replace(fill func(path string) error) error {
	dir := filepath.Dir(p.Path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	incoming := filepath.Join(dir, temporaryPrefix+rand.Text()[:10])
	outgoing := incoming + "-old"
	// What cannot be removed now, as on Windows while it runs, is left to Sweep.
	defer os.RemoveAll(incoming)
	defer os.RemoveAll(outgoing)
	if err := fill(incoming); err != nil {
		return err
	}
	if err := os.Rename(p.Path, outgoing); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := os.Rename(incoming, p.Path)
	if errors.Is(err, fs.ErrExist) || err != nil && p.Exists() {
		return nil // the other process has just put the same package there
	}
	return err
}

// Remove deletes the folder, and those above it that are then empty.
func (p ProviderDir) Remove() error {
	err := os.RemoveAll(p.Path)
	dir := p.Path
	for range 5 { // up to and with "providers"
		dir = filepath.Dir(dir)
		// A link up here is the user's, and os.Remove would take it whatever it leads to.
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			break
		}
		if notEmpty := os.Remove(dir); notEmpty != nil {
			break
		}
	}
	return err
}

// HiddenLinks are links taken out of the client's way, with their targets.
type HiddenLinks map[ProviderDir]string

// HideLinks removes the links for which unsafe is true. A client that installs
// over a link writes into the folder that it leads to.
func HideLinks(dirs []ProviderDir, unsafe func(ProviderDir) bool) (HiddenLinks, error) {
	hidden := HiddenLinks{}
	for _, p := range dirs {
		if target := p.Target(); target != "" && unsafe(p) {
			if p.Usable() {
				hidden[p] = target
			}
			if err := os.Remove(p.Path); err != nil {
				return hidden, err
			}
		}
	}
	return hidden, nil
}

// Restore puts back the links that nothing has replaced, since the client never
// removes an old version. One that cannot be put back is made again when needed.
func (h HiddenLinks) Restore() {
	for p, target := range h {
		_ = os.MkdirAll(filepath.Dir(p.Path), 0o755)
		_ = os.Symlink(target, p.Path)
	}
}
