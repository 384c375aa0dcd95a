package install

import (
	"context"
	"errors"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// ordinaryInit lets the client install, from the cache, and ends with links.
func (u *unit) ordinaryInit(ctx context.Context, predicted *prediction) (exit int, err error) {
	// Waiting here, and not in the client, leaves its place in the pool free.
	// What fails now fails the client too, if it turns out to be needed.
	required := u.likelyRequirements()
	packages, unfetched := u.fetcher.FetchAll(ctx, required)
	if unfetched != nil {
		u.log.Debug("not fetched ahead", zap.Error(unfetched))
	}
	before := u.data.Installed(u.client.Platform)
	hidden, err := datadir.HideLinks(before, u.mayUnpackOver)
	defer hidden.Restore()
	if err != nil {
		return 1, err
	}

	expected := u.expectedProviders(predicted.hinted)
	g := u.newGateway(ctx, directHosts(u.fetcher.Config, expected, u.everyHost()...))
	defer g.Close()
	if !u.args.Has("plugin-dir") {
		if err := g.AddMirrors(ctx, expected, packages); err != nil {
			return 1, err
		}
	}

	var linkedEarly []datadir.ProviderDir
	for provider, p := range packages {
		s, err := u.selection(required[provider], p)
		g.KeepPluginCache = g.KeepPluginCache || u.rules().DependsOnPluginCache(s)
		dir := u.data.ProviderDir(p.Package)
		_, configured := u.needs.Providers[provider]
		if err != nil || dir.Exists() || !configured || u.env.Get(client.ReattachVariable) != "" || !u.rules().MayLinkEarly(s, len(u.needs.Doubts) == 0) {
			continue
		}
		if err := u.linker.Place(dir, p.Tree, false); err != nil {
			return 1, err
		}
		linkedEarly = append(linkedEarly, dir)
	}

	if err := predicted.showGetOutput(u); err != nil {
		return 1, err
	}
	exit, err = u.runThrough(ctx, g, u.call)
	succeeded := exit == 0 && err == nil
	if !succeeded && u.lockErr != nil {
		// The client's message does not name the file.
		u.call.Tell(u.lockErr.Error())
	}
	if why, known := errors.AsType[fetch.WithheldError](unfetched); known && !succeeded {
		u.call.Tell(why.Error())
	}
	// A plain init has no folder for a provider that it did not come to.
	final, _, _ := lockfile.Read(u.root)
	for _, dir := range linkedEarly {
		if succeeded && final[dir.Provider].Version != dir.Version || !succeeded && !g.WasAskedFor(dir.Provider) {
			err = errors.Join(err, dir.Remove())
		}
	}
	if err != nil || ctx.Err() != nil || u.args.Has("plugin-dir") {
		return exit, err
	}
	before = slices.DeleteFunc(before, func(dir datadir.ProviderDir) bool { return hidden[dir] != "" })
	return exit, u.swapForLinks(ctx, before, nil, succeeded)
}

// mayUnpackOver reports whether the client may install over a link. It leaves
// one alone only if the files behind it match the lock file.
func (u *unit) mayUnpackOver(dir datadir.ProviderDir) bool {
	if link.IsForeign(dir) && (!u.fetcher.Serves(dir.Provider) || u.args.Has("plugin-dir")) {
		return false // it is the client's own link to a local folder, which it manages
	}
	entry, locked := u.lock.EntryFor(dir.Package)
	if !locked {
		return true
	}
	if tree, intact := u.linker.Tree(dir); intact {
		return !slices.Contains(entry.Hashes, tree.Hash)
	}
	hash, err := dir.Hash()
	return err != nil || !slices.Contains(entry.Hashes, hash)
}

// swapForLinks replaces the folders that the client unpacked, now or in the past,
// except those of the providers in done. before are the folders that it found.
// checked says that it has just compared the locked folders with the lock file.
func (u *unit) swapForLinks(ctx context.Context, before []datadir.ProviderDir, done map[tfaddr.Provider]*fetch.Package, checked bool) error {
	lock, _, _ := lockfile.Read(u.root)
	required := map[tfaddr.Provider]resolve.Requirement{}
	for _, dir := range u.data.Installed(u.client.Platform) {
		entry, locked := lock.EntryFor(dir.Package)
		if done[dir.Provider] == nil && (locked || !slices.Contains(before, dir)) && u.fetcher.Serves(dir.Provider) {
			required[dir.Provider] = resolve.Exactly(entry)
		}
	}
	packages, err := u.fetcher.FetchAll(ctx, required)
	if err != nil {
		u.log.Debug("left as the client installed it", zap.Error(err))
	}
	for provider, p := range packages {
		dir := u.data.ProviderDir(p.Package)
		sameSizes, _ := link.Resembles(dir, p.Tree)
		if checked && sameSizes && slices.Contains(required[provider].Entry.Hashes, p.Tree.Hash) || link.Holds(dir, p.Tree) {
			if err := u.linker.Place(dir, p.Tree, true); err != nil {
				return err
			}
		}
	}
	return nil
}
