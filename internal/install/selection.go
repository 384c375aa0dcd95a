package install

import (
	"io/fs"
	"os"
	"slices"

	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/registry"
)

func (u *unit) rules() resolve.Rules {
	return resolve.Rules{Client: u.client, ReadOnly: u.args.ReadOnlyLock(), PluginCacheMayBreakLock: u.fetcher.Config.PluginCacheMayBreakLockFile()}
}

// selection gathers the facts about a fetched package that bear on its lock
// entry. Any error is a [resolve.FallbackReason].
func (u *unit) selection(r resolve.Requirement, p *fetch.Package) (resolve.Selection, error) {
	s := resolve.Selection{Requirement: r, Version: p.Version, TreeHash: p.Tree.Hash, ArchiveHash: p.Tree.Digest.Hash()}
	if dir := u.fetcher.Config.PluginCacheDir(); dir != "" {
		s.InPluginCache = datadir.ProviderDirIn(userpath.From(u.root, dir), p.Package).Usable()
	}
	switch {
	case !u.fetcher.ByMirror(p.Provider, p.Source, p.Evidence.Mirrored):
		s.Recorded = p.Verdict.Hashes
	case u.fetcher.TrustsAllHashes(p.Source):
		return s, resolve.Fallback("the network mirror has trust_all_hashes")
	case u.client.Quirks.LocksMirrorArchives && (!p.Evidence.Mirrored || slices.Contains(p.Evidence.MirrorHashes, s.ArchiveHash)):
		s.Recorded = []registry.Hash{s.ArchiveHash}
	}
	if p.Verdict.Size != 0 && p.Verdict.Size != p.Tree.ArchiveSize {
		return s, resolve.Fallback("the registry gives another size for %s", p.Package)
	}
	entries, err := os.ReadDir(p.Tree.Dir)
	if err != nil {
		return s, resolve.Fallback("%v", err)
	}
	s.Nested = slices.ContainsFunc(entries, fs.DirEntry.IsDir)
	if datadir.Program(entries, p.Provider) == "" {
		return s, resolve.Fallback("%s holds no program", p.Package)
	}
	dir := u.data.ProviderDir(p.Package)
	s.Present = link.Holds(dir, p.Tree)
	if !s.Present && link.IsForeign(dir) {
		return s, resolve.Fallback("%s holds other files", dir.Path)
	}
	return s, nil
}
