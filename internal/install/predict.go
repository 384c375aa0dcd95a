package install

import (
	"context"
	"maps"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Foresight only decides what is fetched early and which providers the client
// is told to pass over. A wrong guess costs time, and changes no result.

// foresight is what is known of a unit before its init.
type foresight struct {
	// hinted are the providers that the same modules have needed before.
	hinted []tfaddr.Provider
	// hint is the note in which to keep them, if modules hide anything.
	hint string
	// scouting is what the client printed while it fetched modules ahead.
	scouting transcript
	// loginRejected is set if a git host turned the user away during that.
	loginRejected bool
}

// Prefetch starts the downloads that these inits will need, and returns at once.
func (s *Session) Prefetch(ctx context.Context, calls []client.Call) {
	s.running.Go(func() {
		for _, call := range calls {
			if ctx.Err() != nil || s.background.Err() != nil {
				return
			}
			// A unit that cannot be read says so when its turn comes.
			if u, err := s.unit(ctx, call); err == nil && !u.args.Help {
				u.read()
				u.prefetch()
			}
		}
	})
}

// prefetch starts fetching what the unit will most likely install.
func (u *unit) prefetch() {
	for provider, w := range u.likelyWishes() {
		if _, started := u.prefetched.LoadOrStore(u.wishKey(provider, w), nil); !started {
			u.running.Go(func() {
				_, _ = u.fetch(u.background, provider, w) // whoever needs it asks again, and gets the error
			})
		}
	}
}

// likelyWishes has the providers whose version can be told now.
func (u *unit) likelyWishes() map[tfaddr.Provider]wish {
	wishes := map[tfaddr.Provider]wish{}
	if u.lockErr != nil || u.args.Has("plugin-dir") {
		return wishes
	}
	certain := len(u.needs.Doubts) == 0
	for _, provider := range u.foreseen(nil) {
		constraints, required := u.needs.Providers[provider]
		w := wish{constraints: constraints, upgrade: u.upgrading()}
		w.entry, w.locked = u.lock[provider]
		inherited := provider
		inherited.Hostname = registry.TerraformHost
		_, moving := u.lock[inherited] // OpenTofu may take that entry's version
		switch {
		case w.keepsVersion() && (required || !certain), required && certain && (w.locked || !moving):
			wishes[provider] = w
		}
	}
	return wishes
}

// foreseen lists the locked providers, those in the configuration, and more.
func (u *unit) foreseen(more []tfaddr.Provider) []tfaddr.Provider {
	all := slices.Concat(u.lock.Providers(), slices.Collect(maps.Keys(u.needs.Providers)), more)
	slices.SortFunc(all, lockfile.CompareProviders)
	return slices.Compact(all)
}

// foresee looks into modules that are not installed yet, when no lock file
// speaks for them. It goes by what the same modules needed last time; failing
// that, it has the client fetch them first, which init then need not do.
func (u *unit) foresee(ctx context.Context) *foresight {
	ahead := &foresight{}
	u.prefetch()
	if len(u.lock) > 0 || u.lockErr != nil || !u.awaitsModules() || len(u.piped) > 0 || u.misused() || u.args.Off("get") || u.args.Has("from-module") || u.args.Has("plugin-dir") {
		return ahead
	}
	var subject []string
	for _, call := range u.needs.RemoteCalls {
		subject = append(subject, redact.Address(call.Source), call.Version) // a password can be guessed from a digest
	}
	for _, provider := range u.foreseen(nil) {
		subject = append(subject, provider.String())
	}
	ahead.hint = u.notePath("hints", append(subject, u.client.Name())...)
	if text, ok := readNote(ahead.hint); ok {
		for address := range strings.FieldsSeq(text) {
			if provider, err := registry.ParseProvider(address, u.client.DefaultHost()); err == nil {
				ahead.hinted = append(ahead.hinted, provider)
			}
		}
		return ahead
	}
	way := u.newGateway(nil)
	defer way.close()
	way.addRegistries(ctx, u.moduleHosts())
	// If it fails, so will init, which says why.
	if exit, err := way.run(ctx, u.aside("get", &ahead.scouting)); exit != 0 || err != nil {
		if ahead.scouting.loginRejected() {
			ahead.loginRejected = true
			return ahead
		}
		ahead.scouting.reset()
	}
	u.needs = u.readNeeds(false)
	u.prefetch()
	return ahead
}

// awaitsModules reports whether init will fetch a module.
func (u *unit) awaitsModules() bool {
	for _, call := range u.needs.RemoteCalls {
		if call.Installed == nil {
			return true
		}
	}
	return false
}

// keepHint notes what the modules turned out to need.
func (u *unit) keepHint(ahead *foresight) {
	if ahead.hint == "" {
		return
	}
	var addresses []string
	for provider := range u.readNeeds(true).Providers {
		addresses = append(addresses, provider.String())
	}
	slices.Sort(addresses)
	u.writeNote(ahead.hint, strings.Join(addresses, "\n"))
}
