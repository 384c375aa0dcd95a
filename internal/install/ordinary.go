package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// ordinaryInit lets the client install, from the cache, and ends with links.
func (u *unit) ordinaryInit(ctx context.Context, ahead *foresight) (exit int, err error) {
	// Waiting here, and not in the client, leaves its place in the pool free.
	// What fails now fails the client too, if it turns out to be needed.
	wishes := u.likelyWishes()
	packages, unfetched := u.fetchAll(ctx, wishes)
	if unfetched != nil {
		u.log.Debug("not fetched ahead", zap.Error(unfetched))
	}
	before := u.slots()
	hidden, err := hide(before, func(s slot) bool { return !u.vouchedFor(s) })
	defer hidden.restore()
	if err != nil {
		return 1, err
	}

	way := u.newGateway(packages)
	defer way.close()
	if !u.args.Has("plugin-dir") {
		if err := way.addMirrors(ctx, u.foreseen(ahead.hinted)); err != nil {
			return 1, err
		}
	}
	way.addRegistries(ctx, append(u.moduleHosts(), u.directHosts(u.everyHost(), u.foreseen(ahead.hinted))...))

	var early []slot
	for provider, f := range packages {
		o, err := u.offer(f)
		w, s := wishes[provider], u.slotOf(f.pkg)
		way.keepPluginCache = way.keepPluginCache || u.rules().dependsOnPluginCache(w, o)
		if err != nil || s.exists() || !u.mayLinkEarly(provider, w, o) {
			continue
		}
		if err := u.place(s, f.tree, false); err != nil {
			return 1, err
		}
		early = append(early, s)
	}

	if err := u.showScouting(ahead); err != nil {
		return 1, err
	}
	exit, err = way.run(ctx, u.call)
	succeeded := exit == 0 && err == nil
	if !succeeded && u.lockErr != nil {
		// The client's message does not name the file.
		fmt.Fprintf(u.call.Stderr, "tfcache: %v\n", u.lockErr)
	}
	if why, known := errors.AsType[withheld](unfetched); known && !succeeded {
		fmt.Fprintf(u.call.Stderr, "tfcache: %v\n", why)
	}
	// A plain init has no folder for a provider that it did not come to.
	final, _, _ := lockfile.Read(u.root)
	for _, s := range early {
		if succeeded && final[s.provider].Version != s.version || !succeeded && !way.askedFor(s.provider) {
			err = errors.Join(err, s.remove())
		}
	}
	if err != nil || ctx.Err() != nil || u.args.Has("plugin-dir") {
		return exit, err
	}
	return exit, u.adopt(ctx, slices.DeleteFunc(before, hidden.has), nil, succeeded)
}

func (u *unit) mayLinkEarly(provider tfaddr.Provider, w wish, o offer) bool {
	_, required := u.needs.Providers[provider]
	return required && u.client.Quirks.PredictableLocks && client.Env(u.call.Env).Get(reattachVariable) == "" &&
		u.rules().invisibleLink(w, o, len(u.needs.Doubts) == 0)
}

// vouchedFor reports whether the client will leave a link alone. Over any other
// it may unpack, which writes into the folder that the link leads to.
func (u *unit) vouchedFor(s slot) bool {
	_, err := u.sources(s.provider)
	if _, ours := s.treeDigest(); !ours && s.leadsSomewhere() && (err != nil || u.args.Has("plugin-dir")) {
		return true // the client's own link to a local folder, which it manages
	}
	entry, locked := u.lock[s.provider]
	if !locked || entry.Version != s.version {
		return false
	}
	hash, err := u.hashOf(s)
	return err == nil && slices.Contains(entry.Hashes, hash)
}

// adopt swaps the folders that the client unpacked, now or in the past, for
// links. It passes over the providers in done. checked says that the client has
// just compared the locked folders with the lock file.
func (u *unit) adopt(ctx context.Context, before []slot, done map[tfaddr.Provider]*fetched, checked bool) error {
	lock, _, _ := lockfile.Read(u.root)
	slots, wishes := map[tfaddr.Provider]slot{}, map[tfaddr.Provider]wish{}
	for _, s := range u.slots() {
		entry, locked := lock[s.provider]
		if locked = locked && entry.Version == s.version; done[s.provider] != nil || !locked && slices.Contains(before, s) {
			continue
		}
		if !locked {
			entry = lockfile.Entry{Version: s.version}
		}
		exact, _ := lockfile.ParseConstraints(s.version.String()) // every version is a constraint
		slots[s.provider], wishes[s.provider] = s, wish{constraints: exact, entry: entry, locked: true}
	}
	maps.DeleteFunc(wishes, func(provider tfaddr.Provider, _ wish) bool {
		_, err := u.sources(provider)
		return err != nil
	})
	packages, err := u.fetchAll(ctx, wishes)
	if err != nil {
		u.log.Debug("left as the client installed it", zap.Error(err))
	}
	for provider, f := range packages {
		s := slots[provider]
		vouched := checked && slices.Contains(wishes[provider].entry.Hashes, f.tree.Hash)
		if vouched && s.resembles(f.tree, false) || s.holds(f.tree) {
			if err := u.place(s, f.tree, true); err != nil {
				return err
			}
		}
	}
	return nil
}
