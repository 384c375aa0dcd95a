package install

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/registry"
)

func (u *unit) rules() rules {
	return rules{client: u.client, readOnly: u.readOnly(), sharedUnchecked: u.config.PluginCacheMayBreakLockFile()}
}

// byMirror reports whether a provider reaches the client by the mirror protocol,
// which cannot name a host that has a port or is an alias. What was imported from a
// mirror's folder has no signature to show on the other route.
func (u *unit) byMirror(provider tfaddr.Provider, from source, mirrored bool) bool {
	return (from.isMirror() || mirrored || u.options.Route == RouteMirror) && from.target == "" && !strings.Contains(provider.Hostname.String(), ":")
}

// trusts reports whether the client would lock hashes that only this source has:
// the cache keeps a mirror's hashes for the platforms that it fetched.
func (u *unit) trusts(from source) bool {
	return from.method.TrustAllHashes && u.client.Quirks.TrustsMirrors
}

// offer gathers the facts about a fetched package. Any error is a doubt.
func (u *unit) offer(f *fetched) (offer, error) {
	pkg := f.pkg
	o := offer{version: pkg.Version, treeHash: f.tree.Hash, archiveHash: f.tree.Digest.Hash(), shared: u.inPluginCache(pkg)}
	switch {
	case !u.byMirror(pkg.Provider, f.source, f.evidence.Mirrored):
		o.recorded = f.verdict.Hashes
	case u.trusts(f.source):
		return o, doubt("the network mirror has trust_all_hashes")
	case u.client.Quirks.LocksMirrorArchives && (!f.evidence.Mirrored || slices.Contains(f.evidence.MirrorHashes, o.archiveHash)):
		o.recorded = []registry.Hash{o.archiveHash}
	}
	if f.verdict.Size != 0 && f.verdict.Size != f.tree.ArchiveSize {
		return o, doubtf("the registry gives another size for %s", pkg)
	}
	entries, err := os.ReadDir(f.tree.Dir)
	if err != nil {
		return o, doubt(err.Error())
	}
	o.nested = slices.ContainsFunc(entries, fs.DirEntry.IsDir)
	if !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isProgram(entry, pkg) }) {
		return o, doubtf("%s holds no program", pkg)
	}
	s := u.slotOf(pkg)
	if o.present = s.holds(f.tree); !o.present && s.isForeign() {
		return o, doubtf("%s holds other files", s.path)
	}
	return o, nil
}

// isProgram is the client's test for a package's executable, which goes by name alone.
func isProgram(entry fs.DirEntry, pkg registry.Package) bool {
	rest, ok := strings.CutPrefix(entry.Name(), "terraform-provider-"+pkg.Provider.Type)
	return ok && !entry.IsDir() && (rest == "" || rest[0] == '_' || rest[0] == '.')
}

func (u *unit) inPluginCache(pkg registry.Package) bool {
	dir := u.config.PluginCacheDir()
	if dir == "" {
		return false
	}
	_, err := os.Stat(packageFolder(userpath.From(u.root, dir), pkg))
	return err == nil
}
