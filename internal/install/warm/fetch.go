package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Fetched is an archive that a cache now holds.
type Fetched struct {
	Package registry.Package
	Digest  registry.Digest
	Size    int64
}

// atOnce bounds the goroutines that wait on the cache, which bounds downloads itself.
const atOnce = 256

// outcomes gathers results, of which an estate gives the same ones many times over.
type outcomes struct {
	mu       sync.Mutex
	fetched  map[Fetched]bool
	problems map[string]problem
}

type problem struct {
	err    error
	needed bool
}

func (t *outcomes) note(fetched Fetched, err error, optional bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		t.fetched[fetched] = true
		return
	}
	t.problems[err.Error()] = problem{err, !optional || t.problems[err.Error()].needed}
}

func newOutcomes() *outcomes {
	return &outcomes{fetched: map[Fetched]bool{}, problems: map[string]problem{}}
}

func (l *List) summarise(t *outcomes) (_ []Fetched, err error) {
	for _, text := range slices.Sorted(maps.Keys(t.problems)) {
		switch p := t.problems[text]; {
		case !p.needed:
			l.Log.Warn("not fetched: " + text)
		case errors.Is(p.err, fetch.ErrLeftToClient):
			l.Lack(text)
		default:
			err = errors.Join(err, p.err)
		}
	}
	return slices.SortedFunc(maps.Keys(t.fetched), func(a, b Fetched) int {
		x, y := a.Package, b.Package
		return cmp.Or(lockfile.CompareProviders(x.Provider, y.Provider), lockfile.CompareVersions(x.Version, y.Version),
			cmp.Compare(x.Platform.String(), y.Platform.String()), slices.Compare(a.Digest[:], b.Digest[:]))
	}), err
}

// Platforms returns those that the list's clients were built for.
func (l *List) Platforms() (platforms []registry.Platform) {
	for _, w := range l.wants {
		if platform := w.resolver.Client.Platform; !slices.Contains(platforms, platform) {
			platforms = append(platforms, platform)
		}
	}
	return platforms
}

// ForTerraform reports whether nothing on the list is for OpenTofu.
func (l *List) ForTerraform() bool {
	return !slices.ContainsFunc(l.wants, func(w want) bool { return w.resolver.Client.OpenTofu })
}

// Fetch brings the list into the cache. With unpack, packages for the client's
// own platform get their trees too.
func (l *List) Fetch(ctx context.Context, platforms []registry.Platform, unpack bool) ([]Fetched, error) {
	results := newOutcomes()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, w := range l.wants {
		for _, platform := range platforms {
			group.Go(func() error {
				fetched, err := w.fetch(ctx, platform, unpack && platform == w.resolver.Client.Platform)
				results.note(fetched, err, w.optional)
				return nil
			})
		}
	}
	_ = group.Wait() // results has the errors
	return l.summarise(results)
}

func (w want) fetch(ctx context.Context, platform registry.Platform, unpack bool) (f Fetched, err error) {
	f.Package = registry.Package{Provider: w.provider, Version: w.version, Platform: platform}
	if !w.locked {
		if f.Package.Version, err = w.resolver.Choose(ctx, w.provider, w.constraints, false); err != nil {
			return f, err
		}
	}
	verified, err := w.resolver.Verify(ctx, f.Package, w.hashes)
	if err != nil {
		return f, err
	}
	f.Package = verified.Evidence.Package // an alias is resolved in it
	if unpack {
		if _, err := verified.Source.View.Tree(ctx, verified.Evidence); err != nil {
			return f, err
		}
	}
	f.Digest, f.Size, err = verified.FetchArchive(ctx)
	return f, err
}

// Send has a server fetch the list. Unless told to wait, it returns only the
// address of the job. An empty list starts none.
func (l *List) Send(ctx context.Context, server serverapi.Client, platforms []registry.Platform, wait bool) ([]Fetched, *url.URL, error) {
	request, needed := serverapi.JobRequest{Platforms: platforms}, map[string]bool{}
	results := newOutcomes()
	for _, w := range l.wants {
		sources, err := w.resolver.Sources(w.provider)
		if err != nil {
			l.Log.Warn("not fetched: " + err.Error())
			continue
		}
		asked := serverapi.Want{Address: sources[0].Address(w.provider).String(), Version: w.constraints.String(), Hashes: w.hashes}
		if w.locked {
			asked.Version = w.version.String()
		}
		if l.OwnRules {
			if asked.Version, err = w.allowedVersion(ctx); err != nil {
				results.note(Fetched{}, err, w.optional)
				continue
			}
		}
		key := fmt.Sprint(asked)
		if _, repeated := needed[key]; !repeated {
			request.Providers = append(request.Providers, asked)
		}
		needed[key] = needed[key] || !w.optional
	}
	if len(request.Providers) == 0 {
		_, err := l.summarise(results)
		return nil, nil, err
	}
	if !wait {
		job, err := server.Start(ctx, request)
		if err != nil {
			return nil, nil, err
		}
		_, err = l.summarise(results)
		return nil, server.URL(job), err
	}
	job, err := server.Run(ctx, request, nil)
	if err != nil {
		return nil, nil, err
	}
	for _, item := range job.Items {
		fetched, err := fetchedBy(item)
		required, known := needed[fmt.Sprint(item.Want)]
		results.note(fetched, err, known && !required)
	}
	fetched, err := l.summarise(results)
	return fetched, nil, err
}

// allowedVersion returns the version that this machine would install.
func (w want) allowedVersion(ctx context.Context) (string, error) {
	if w.locked {
		return w.version.String(), w.resolver.CheckRules(w.provider, w.version)
	}
	version, err := w.resolver.Choose(ctx, w.provider, w.constraints, false)
	return version.String(), err
}

func fetchedBy(item serverapi.Item) (Fetched, error) {
	if item.State != serverapi.Done {
		return Fetched{}, fmt.Errorf("the server could not fetch %s for %s: %q", item.Address, item.Platform, item.Error)
	}
	provider, badAddress := registry.ParseProvider(item.Address, "")
	version, badVersion := registry.ParseVersion(item.Chosen)
	return Fetched{Package: registry.Package{Provider: provider, Version: version, Platform: item.Platform}, Size: item.Size}, errors.Join(badAddress, badVersion)
}
