package modules

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/modulegetter"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// request is one module to get.
type request struct {
	// key is the record's for a user who rewrites no URL. See [Cache.keyFor].
	key string
	// name has the record's Address, Version and Via.
	name Module
	// since is how recently an address that can move must have been checked.
	since time.Time
	user  *gitclone.User
	// remote is the git repository, if the address names it.
	remote string
	// part is as in [source.Opening].
	part bool
	// hasServer is set if the user asks a tfcache server, whose git has no rules of theirs.
	hasServer bool
	// redirection is the [modulegetter.Redirection] of the address, and takes the place of git's rewrite.
	redirection string
	// asksItself is set if another user's look at the source does not count, as it proves only their credentials.
	asksItself bool
	locate     func(context.Context) (registry.Location, error)
}

// OpenAt opens the package at a source address, fetching it if need be. An address
// that can move, such as a branch, is looked up again unless that was done after
// since. If its source gives no answer, the last known content stands in, with a warning.
func (c *Cache) OpenAt(ctx context.Context, location registry.Location, user *gitclone.User, since time.Time) (*Archive, error) {
	user = cmp.Or(user, &gitclone.User{})
	return c.open(ctx, request{
		redirection: modulegetter.Redirection(location.Address(), user.Git.Dir, user.Git.Env),
		asksItself:  modulegetter.KindOf(location.Address()) != "" && !since.IsZero(),
		key:         layout.ModuleSource(location.ID()), name: Module{Address: location.String()}, since: since, user: user, remote: location.GitRemote(),
		locate: func(context.Context) (registry.Location, error) { return location, nil },
	})
}

func (c *Cache) open(ctx context.Context, r request) (*Archive, error) {
	r.user = cmp.Or(r.user, &gitclone.User{})
	key, err := c.keyFor(ctx, c.store.Near, r)
	if err != nil {
		return nil, err
	}
	if m, err := load(ctx, c.store.Near, key, c.upToDate(r)); err == nil {
		if archive, err := c.openArchive(ctx, m, source.Opening{Part: r.part}); err == nil || filesys.OutOfDescriptors(err) {
			return archive, err
		}
	}
	// A prune can take the archive between its fetch and its opening.
	for range 3 {
		downloaded := false
		call, _ := source.Start(c.sources, &c.fetching, fmt.Sprint(r.key, r.redirection, r.user.Fingerprint(), r.since.IsZero()), func(ctx context.Context) (m Module, err error) {
			m, downloaded, err = c.fetch(ctx, r)
			c.sources.NoteOutcome(ctx, source.Download{Module: r.name.Address, Version: r.name.Version}, err)
			return m, err
		})
		m, err := call.Wait(ctx)
		if err != nil {
			return nil, err
		}
		if archive, err := c.openArchive(ctx, m, source.Opening{Downloaded: downloaded, Part: r.part}); err == nil || store.Failure(err) != nil {
			return archive, err
		}
	}
	return nil, remedy.Add(fmt.Errorf("module %s keeps being removed from the cache folder %s", r.name, c.store.Disk.Path("")), "stop whatever is clearing it")
}

// keyFor returns the key of the record that the request's user is to get, since git's
// "insteadOf" rules can send an address to another repository. Which repository a
// registry names is known from any record of that version.
func (c *Cache) keyFor(ctx context.Context, from store.Reader, r request) (string, error) {
	if r.redirection != "" {
		return layout.Rewritten(r.key, r.redirection), nil
	}
	remote := r.remote
	if remote == "" && r.user.MayRewrite() {
		records, err := loadAll(ctx, from, path.Dir(r.key), anyModule)
		if store.DiskFailure(err) != nil {
			return "", err
		}
		for _, m := range records {
			if m.FromServer && r.hasServer {
				return r.key, nil
			}
			remote = cmp.Or(remote, m.Remote)
		}
	}
	rewrite, err := r.user.Rewrite(ctx, remote)
	return layout.Rewritten(r.key, rewrite), err
}

// upToDate returns the test for a record that needs no word from its source.
func (c *Cache) upToDate(r request) func(Module) bool {
	return func(m Module) bool {
		return !c.worthRefetching(m) && (m.Pinned || !r.asksItself && !m.Checked.Before(r.since) && !m.Checked.After(c.store.Now()))
	}
}

// worthRefetching reports whether a record has no source, and fetching it again
// may give one. An import is left alone, as it is for places with no network.
func (c *Cache) worthRefetching(m Module) bool {
	if m.HasSource || m.imported() || c.sources.Offline {
		return false
	}
	// An older server has no source to send, but may be replaced some day.
	if m.FromServer && c.store.Now().Sub(m.Checked) < 24*time.Hour {
		return false
	}
	last, tried := c.refetched.Load(m.Key())
	return !tried || !c.sources.Fresh(last.(time.Time))
}

// fetch gets the archive onto the disk, from the nearest place that has it.
func (c *Cache) fetch(ctx context.Context, r request) (m Module, downloaded bool, err error) {
	key, search := r.key, error(nil)
	err = c.store.FetchOnce(ctx, store.FetchJob{
		Name: r.key, Offline: c.sources.Offline,
		Find: func(ctx context.Context) (err error) {
			key, err = c.keyFor(ctx, c.store.Reader, r)
			if err == nil {
				m, err = c.find(ctx, key, c.upToDate(r))
			}
			if err != nil {
				search = err
				return source.NotCached("module "+r.name.String(), err)
			}
			return nil
		},
		Fetch: func(ctx context.Context) (keys []string, err error) {
			known, _ := c.find(ctx, key, anyModule)
			if known.Address != "" && !known.HasSource {
				defer c.refetched.Store(key, c.store.Now())
			}
			m, downloaded, err = c.download(ctx, r, known)
			if downloaded {
				return []string{m.ArchiveKey(), m.Key()}, err
			}
			return []string{key}, err
		},
	})
	if err == nil || ctx.Err() != nil {
		return m, downloaded, err
	}
	last, found := c.lastKnown(ctx, key)
	// An import stands in whatever the network says: it is for places that have none.
	if !found || isRefusal(err) && !last.imported() && !last.Pinned {
		return Module{}, false, source.UnlessStored(err, search)
	}
	if errors.Is(err, source.ErrNotCached) {
		err = errors.New("tfcache is offline")
	}
	what := "copy"
	if last.FromGit() {
		what = "commit"
	}
	c.store.Log.WarnOnce(r.key, "a module could not be looked up; using its last known "+what,
		zap.Stringer("module", last), zap.String("revision", last.Revision), zap.Error(err))
	return last, false, nil
}

// isRefusal reports an answer from a source that works: the module is gone, or
// is not for this caller. A cold machine would fail, so a warm one must too.
func isRefusal(err error) bool {
	_, denied := errors.AsType[*registry.DeniedError](err)
	outage, _ := errors.AsType[*registry.OutageError](err)
	gone := outage != nil && (outage.Status == http.StatusNotFound || outage.Status == http.StatusGone)
	return denied || gone || errors.Is(err, registry.ErrNotFound)
}

// lastKnown returns the record that stands in when the source cannot be had.
func (c *Cache) lastKnown(ctx context.Context, key string) (Module, bool) {
	// Another machine may have moved the address since, by a fetch or an import.
	if own, err := load(ctx, c.store.Near, key, anyModule); err == nil && !c.store.Uploading(key) {
		moved := func(m Module) bool {
			return m.Digest != own.Digest && (m.imported() || m.Checked.After(own.Checked)) && c.findArchive(ctx, m) == nil
		}
		if m, err := load(ctx, c.store.Reader, key, moved); err == nil {
			return m, true
		}
	}
	if m, err := c.find(ctx, key, anyModule); err == nil {
		return m, true
	}
	// Two kinds will do whatever the user's git rules. An import was meant for this
	// machine, and a record with no source does not say which rules it was fetched under.
	others, _ := loadAll(ctx, c.store.Reader, path.Dir(key), anyModule) // the caller has a failure to report already
	for _, m := range others {
		if (m.imported() || !m.HasSource) && c.findArchive(ctx, m) == nil {
			return m, true
		}
	}
	return Module{}, false
}

// download asks the source, which sends nothing if it still has what known does.
func (c *Cache) download(ctx context.Context, r request, known Module) (m Module, downloaded bool, err error) {
	location, err := r.locate(ctx)
	if err != nil {
		return Module{}, false, err
	}
	dir, err := r.user.WorkDir(c.store.Staging.Subfolder)
	if err != nil {
		return Module{}, false, c.store.Staging.Explain(err)
	}
	defer func() { _ = c.store.Files.RemoveAll(dir) }()

	c.store.Log.Debug("fetching a module", zap.Stringer("module", r.name), zap.Stringer("from", location))
	options := registry.FetchOptions{WorkDir: dir, Env: r.user.Git.Env, Dir: r.user.Git.Dir, Known: known.Revision, WithSource: true}
	if known.Revision != "" && !known.HasSource {
		// No source has this revision. Having one at all limits the wait for a host that hangs.
		options.Known = "outdated"
	}
	var revision registry.Revision
	file, err := c.store.Staging.Receive(r.key, registry.Package{}, func(sink registry.Sink) (err error) {
		out := bufio.NewWriterSize(io.NewOffsetWriter(c.sources.CountBytes(sink), 0), staging.ChunkSize)
		revision, err = location.Fetch(ctx, options, out)
		if err != nil {
			return err
		}
		return out.Flush()
	})
	switch {
	case filesys.Full(err):
		return Module{}, false, c.store.Staging.Explain(err)
	case errors.Is(err, errors.ErrUnsupported):
		return Module{}, false, err
	case err != nil:
		return Module{}, false, c.sources.CountFailure(ctx, err)
	}
	defer file.Discard()
	if revision.Unchanged {
		known.Checked = c.store.Now().UTC()
		c.store.Optional(store.Save(ctx, c.store, known.Key(), known))
		return known, false, nil
	}

	m = r.name
	m.ID, m.Checked = location.ID(), c.store.Now().UTC()
	m.Revision, m.Pinned, m.HasSource, m.FromServer = revision.ID, revision.Pinned, revision.HasSource, revision.FromServer
	if m.Version != "" {
		m.Subdir, m.Pinned = location.Subdir, true
	}
	if r.remote == "" {
		m.Remote = revision.GitRemote
	}
	if !m.FromServer {
		m.Rewrite, err = r.user.Rewrite(ctx, cmp.Or(r.remote, m.Remote))
		m.Rewrite = cmp.Or(r.redirection, m.Rewrite)
	}
	if err != nil {
		return Module{}, false, err
	}
	c.sources.CountDownload()
	m, err = c.publish(ctx, m, file)
	return m, err == nil, err
}

// publish is the one way that a module enters the cache. The record goes last, so
// that a kill cannot cost an address its last known content.
func (c *Cache) publish(ctx context.Context, m Module, file staging.File) (Module, error) {
	m.Digest, m.Size = file.Digest, file.Size
	if m.Key() == "" {
		return Module{}, fmt.Errorf("module %s has an address, a version or a sub-folder that is not valid", m)
	}
	release := c.store.Locks.Hold(ctx, m.Digest)
	defer release()
	if err := c.store.Publish(m.ArchiveKey(), file); err != nil {
		return Module{}, err
	}
	return m, store.Save(ctx, c.store, m.Key(), m)
}

// FetchAgain replaces a module's archive with what its source has now. It is for
// repairs. route is asked only about a registry's module.
func (c *Cache) FetchAgain(ctx context.Context, old Module, route func(tfaddr.ModulePackage) (source.Route, error)) (m Module, err error) {
	r := request{key: old.Key(), name: Module{Address: old.Address, Version: old.Version, Via: old.Via}}
	if modulegetter.KindOf(old.Address) != "" {
		r.redirection = old.Rewrite
	}
	r.locate = func(ctx context.Context) (registry.Location, error) {
		if old.Version == "" {
			location, err := registry.NewClient(registry.Options{Log: c.store.Log.Logger}).Location(old.Address)
			if err != nil || location.ID() != old.ID {
				return location, fmt.Errorf("%w: a part of its address may be secret, and is not stored", errors.ErrUnsupported)
			}
			if modulegetter.Redirection(old.Address, "", os.Environ()) != r.redirection {
				return location, fmt.Errorf("%w: it came from another endpoint than this environment names", errors.ErrUnsupported)
			}
			return location, nil
		}
		// A record with a key has an address and a version that parse.
		address, version := tfaddr.MustParseModuleSource(old.Address).Package, goversion.Must(goversion.NewVersion(old.Version))
		from, err := route(address)
		if err != nil {
			return registry.Location{}, err
		}
		return locate(ctx, from, address, version)
	}
	r.user, err = gitclone.ReadUser(ctx, gitclone.ForUser(os.Environ(), ""), "")
	if err == nil {
		m, _, err = c.download(ctx, r, Module{})
	}
	return m, err
}
