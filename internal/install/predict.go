package install

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/install/stamp"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/registry"
)

// prediction is a guess at the providers of modules that are not installed yet.
// It only decides what is fetched early and what the client is told to skip, so
// a wrong guess costs time and changes no result.
type prediction struct {
	// hinted are the providers that the same modules have needed before.
	hinted []tfaddr.Provider
	// hintFile is where the cache keeps them, or "" if no module hides anything.
	hintFile string
	// getOutput is what the client printed, if it was run to fetch the modules.
	getOutput transcript.Recording
	// loginRejected is set if a git host turned the user away during that.
	loginRejected bool
}

// Prefetch starts the downloads that these inits will need, and returns at once.
func (s *Session) Prefetch(ctx context.Context, calls []client.Call) {
	s.background.Go(func(background context.Context) {
		for _, call := range calls {
			if ctx.Err() != nil || background.Err() != nil {
				return
			}
			// A unit that cannot be read says so when its turn comes.
			if u, err := s.newUnit(ctx, call); err == nil && !u.args.Help {
				u.read()
				u.fetcher.Prefetch(u.likelyRequirements())
			}
		}
	})
}

// likelyRequirements has the providers whose version can be told now.
func (u *unit) likelyRequirements() map[tfaddr.Provider]resolve.Requirement {
	if u.lockErr != nil || u.args.Has("plugin-dir") {
		return nil
	}
	likely, certain := map[tfaddr.Provider]resolve.Requirement{}, len(u.needs.Doubts) == 0
	for _, provider := range u.expectedProviders(nil) {
		constraints, configured := u.needs.Providers[provider]
		r := resolve.Require(provider, constraints, u.lock, u.args.Bool("upgrade"))
		inherited := provider
		inherited.Hostname = registry.TerraformHost // OpenTofu may take that entry's version
		if r.KeepsVersion() && (configured || !certain) || configured && certain && (r.Locked || !u.lock.Has(inherited)) {
			likely[provider] = r
		}
	}
	return likely
}

// expectedProviders lists the locked providers, those in the configuration, and more.
func (u *unit) expectedProviders(more []tfaddr.Provider) []tfaddr.Provider {
	all := slices.Concat(u.lock.Providers(), slices.Collect(maps.Keys(u.needs.Providers)), more)
	slices.SortFunc(all, lockfile.CompareProviders)
	return slices.Compact(all)
}

// predictProviders has work to do only if there is no lock file to go by. It takes
// what the same modules needed last time. Failing that, it has the client fetch
// them first, which init then need not do.
func (u *unit) predictProviders(ctx context.Context) *prediction {
	p := &prediction{}
	u.fetcher.Prefetch(u.likelyRequirements())
	if len(u.lock) > 0 || u.lockErr != nil || !u.needs.LacksRemoteModule() || len(u.piped) > 0 || u.args.Conflict() ||
		u.args.Off("get") || u.args.Has("from-module") || u.args.Has("plugin-dir") {
		return p
	}
	var subject []string
	for _, call := range u.needs.RemoteCalls {
		subject = append(subject, redact.Address(call.Source), call.Version) // a password can be guessed from a digest
	}
	for _, provider := range u.expectedProviders(nil) {
		subject = append(subject, provider.String())
	}
	p.hintFile = u.options.Cache.Local("hints").Path(stamp.Digest(append(subject, u.client.Name())...)[:32])
	if text, ok := p.readHint(); ok {
		for address := range strings.FieldsSeq(text) {
			if provider, err := registry.ParseProvider(address, u.client.DefaultHost()); err == nil {
				p.hinted = append(p.hinted, provider)
			}
		}
		return p
	}
	g := u.newGateway(ctx, nil)
	defer g.Close()
	exit, err := u.runThrough(ctx, g, u.extraCall("get", &p.getOutput))
	if exit != 0 || err != nil {
		p.loginRejected = p.getOutput.Says(gitclone.ClientWasRejected)
		if p.loginRejected {
			return p
		}
		p.getOutput = transcript.Recording{} // init will fail too, and say why
	}
	u.needs = u.readNeeds(false)
	u.fetcher.Prefetch(u.likelyRequirements())
	return p
}

func (p *prediction) showGetOutput(u *unit) error {
	if u.args.Bool("json") {
		return nil
	}
	return p.getOutput.Replay(u.call.Stdout, u.call.Stderr, "")
}

// readHint also updates the file's time, as prune takes those that are long unused.
func (p *prediction) readHint() (string, bool) {
	text, err := os.ReadFile(p.hintFile)
	_ = os.Chtimes(p.hintFile, time.Time{}, time.Now())
	return string(text), err == nil
}

// saveHint notes what the modules turned out to need. The write is not atomic,
// since a torn hint is only a wrong guess.
func (p *prediction) saveHint(u *unit) {
	if p.hintFile == "" {
		return
	}
	var addresses []string
	for provider := range u.readNeeds(true).Providers {
		addresses = append(addresses, provider.String())
	}
	slices.Sort(addresses)
	text := strings.Join(addresses, "\n")
	if old, ok := p.readHint(); ok && old == text {
		return
	}
	_ = os.MkdirAll(filepath.Dir(p.hintFile), 0o700) // if this fails, so does the write
	if err := os.WriteFile(p.hintFile, []byte(text), 0o600); err != nil {
		u.log.Debug("a hint is not kept", zap.Error(err))
	}
}
