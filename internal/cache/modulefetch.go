package cache

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/registry"
)

// moduleErrand is one module to get.
type moduleErrand struct {
	// key is the record's for a user who rewrites no URL. See [Cache.keyFor].
	key string
	// name has the record's Address and Version.
	name Module
	// since is how recently an address that can move must have been checked.
	since time.Time
	user  *gitclone.User
	// remote is the git repository, if the address names it.
	remote string
	locate func(context.Context) (registry.Location, error)
}

// Module opens one version of a registry's module, fetching it if need be. It is
// then cached for good. user may be nil on a server. The error matches
// [errors.ErrUnsupported] if the module is where only a client can fetch it.
func (v *View) Module(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version, user *gitclone.User) (*ModuleArchive, error) {
	return routed(ctx, v, module.Host, registry.ModulesService, func(v *View) (*ModuleArchive, error) {
		archive, err := v.cache.module(ctx, moduleErrand{
			key: moduleVersionKey(v.via, module, version), name: Module{Address: module.String(), Version: version.String(), Via: v.via}, user: user,
			locate: func(ctx context.Context) (registry.Location, error) { return v.locate(ctx, module, version) },
		})
		if m, ok := v.moduleStandIn(ctx, module, version, err); ok {
			if archive := v.cache.openModule(ctx, m); archive != nil {
				v.cache.counters.served(false, archive.Size)
				return archive, nil
			}
		}
		return archive, err
	})
}

// ModuleAt opens the package at a source address, fetching it if need be. An
// address that can move, such as a branch, is looked up again unless that was
// done after since. If its source gives no answer, the last known content stands
// in, with a warning.
func (c *Cache) ModuleAt(ctx context.Context, location registry.Location, user *gitclone.User, since time.Time) (*ModuleArchive, error) {
	return c.module(ctx, moduleErrand{
		key: moduleSourceKey(location.ID()), name: Module{Address: location.String()}, since: since, user: user, remote: location.GitRemote(),
		locate: func(context.Context) (registry.Location, error) { return location, nil },
	})
}

func (c *Cache) module(ctx context.Context, e moduleErrand) (*ModuleArchive, error) {
	e.user = cmp.Or(e.user, &gitclone.User{})
	key, err := c.keyFor(ctx, e, diskOnly)
	if err != nil {
		return nil, err
	}
	m, found := c.loadModule(ctx, key, diskOnly, e.current(c))
	downloaded := false
	// A prune can take the archive between its flight and its opening.
	for range 4 {
		if found {
			if archive := c.openModule(ctx, m); archive != nil {
				c.counters.served(downloaded, archive.Size)
				return archive, nil
			}
		}
		var fetched bool
		f, _ := c.modules.fetching.join(c, fmt.Sprint(e.key, e.user.Fingerprint()), func(ctx context.Context) (m Module, err error) {
			m, fetched, err = c.obtainModule(ctx, e)
			return m, err
		})
		if m, err = f.wait(ctx); err != nil {
			return nil, err
		}
		found, downloaded = true, fetched
	}
	return nil, fmt.Errorf("module %s keeps being removed from the cache folder %s; stop whatever is clearing it", e.name, c.dir)
}

// current returns the test for a record that needs no word from its source.
func (e moduleErrand) current(c *Cache) func(Module) bool {
	return func(m Module) bool {
		return !c.worthRefetching(m) && (m.Pinned || !m.Checked.Before(e.since) && !m.Checked.After(c.now()))
	}
}

// obtainModule gets the archive onto the disk, from the nearest place that has it.
func (c *Cache) obtainModule(ctx context.Context, e moduleErrand) (m Module, downloaded bool, err error) {
	key := e.key
	err = c.once(ctx, errand{
		name: e.key,
		what: moduleName(e.name.String()),
		look: func(ctx context.Context) (found bool) {
			var err error
			if key, err = c.keyFor(ctx, e, bucketAlso); err == nil {
				m, found = c.heldModule(ctx, key, e.current(c))
			}
			return found
		},
		fetch: func(ctx context.Context) (keys []string, err error) {
			known, _ := c.heldModule(ctx, key, anyModule)
			if known.Address != "" && !known.HasSource {
				defer c.modules.refetched.Store(key, c.now())
			}
			if m, downloaded, err = c.downloadModule(ctx, e, known); downloaded {
				return []string{m.archiveKey(), m.key()}, err
			}
			return []string{key}, err
		},
	})
	if err == nil || ctx.Err() != nil {
		return m, downloaded, err
	}
	last, held := c.lastKnown(ctx, key)
	if !held {
		last, held = c.recordForAnyUser(ctx, e.key)
	}
	// An import stands in whatever the network says: it is for places that have none.
	if !held || isRefusal(err) && !last.Checked.IsZero() && !last.Pinned {
		return Module{}, false, err
	}
	if errors.Is(err, ErrNotCached) {
		err = errors.New("tfcache is offline")
	}
	what := "copy"
	if last.FromGit() {
		what = "commit"
	}
	c.warn(e.key, "a module could not be looked up; using its last known "+what,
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

// lastKnown takes the bucket's record over the disk's if another machine has
// moved it since, by a fetch or an import.
func (c *Cache) lastKnown(ctx context.Context, key string) (Module, bool) {
	if own, ok := c.loadModule(ctx, key, diskOnly, anyModule); ok && !c.uploading(key) {
		moved := func(m Module) bool {
			return m.Digest != own.Digest && (m.Checked.IsZero() || m.Checked.After(own.Checked)) && c.holdsModule(ctx, m)
		}
		if m, ok := c.loadModule(ctx, key, bucketAlso, moved); ok {
			return m, true
		}
	}
	return c.heldModule(ctx, key, anyModule)
}

// moduleName is a module in an error.
type moduleName string

func (n moduleName) String() string { return "module " + string(n) }

// heldModule returns a record that will do and whose archive is on the disk,
// having brought either from the bucket.
func (c *Cache) heldModule(ctx context.Context, key string, willDo func(Module) bool) (Module, bool) {
	m, ok := c.loadModule(ctx, key, bucketAlso, willDo)
	if !ok || !c.holdsModule(ctx, m) {
		return Module{}, false
	}
	return m, true
}

func (c *Cache) holdsModule(ctx context.Context, m Module) bool {
	return c.hasBlob(m.archiveKey()) || c.pullModule(ctx, m)
}

// pullModule brings a module's archive from the bucket to the disk.
func (c *Cache) pullModule(ctx context.Context, m Module) bool {
	blob, ok := c.pullBlob(ctx, m.archiveKey(), m.key(), registry.Package{})
	if !ok {
		return false
	}
	defer blob.discard()
	return c.publishBlob(m.archiveKey(), blob) == nil
}

// downloadModule asks the source, which sends nothing if it still has what known does.
func (c *Cache) downloadModule(ctx context.Context, e moduleErrand, known Module) (m Module, downloaded bool, err error) {
	location, err := e.locate(ctx)
	if err != nil {
		return Module{}, false, err
	}
	work, err := e.user.WorkDir(c.work.subfolder)
	if err != nil {
		return Module{}, false, c.diskError(err)
	}
	defer func() { _ = removeAll(work) }()

	c.log.Debug("fetching a module", zap.Stringer("module", e.name), zap.Stringer("from", location))
	options := registry.FetchOptions{WorkDir: work, Env: e.user.Git.Env, Dir: e.user.Git.Dir, Known: known.Revision, WithSource: true}
	if known.Revision != "" && !known.HasSource {
		// No source has this revision. Having one at all limits the wait for a host that hangs.
		options.Known = "outdated"
	}
	var revision registry.Revision
	blob, err := c.receive(e.key, registry.Package{}, func(sink registry.Sink) (err error) {
		out := bufio.NewWriterSize(io.NewOffsetWriter(countedSink{sink, &c.counters.bytesIn}, 0), chunkSize)
		if revision, err = location.Fetch(ctx, options, out); err != nil {
			return err
		}
		return out.Flush()
	})
	switch {
	case diskFull(err):
		return Module{}, false, c.diskError(err)
	case errors.Is(err, errors.ErrUnsupported):
		return Module{}, false, err
	case err != nil:
		return Module{}, false, c.tally(ctx, err)
	}
	defer blob.discard()
	if revision.Unchanged {
		known.Checked = c.now().UTC()
		c.unsaved(putRecord(ctx, c, known.key(), known))
		return known, false, nil
	}

	m = e.name
	m.ID, m.Revision, m.Pinned, m.Checked = location.ID(), revision.ID, revision.Pinned, c.now().UTC()
	if m.Version != "" {
		m.Subdir, m.Pinned = location.Subdir, true
	}
	m.HasSource = revision.HasSource
	if e.remote == "" {
		m.Remote = revision.GitRemote
	}
	if m.Rewrite, err = e.user.Rewrite(ctx, cmp.Or(e.remote, m.Remote)); err != nil {
		return Module{}, false, err
	}
	c.counters.downloads.Add(1)
	m, err = c.publishModule(ctx, m, blob)
	return m, err == nil, err
}

// publishModule is the one way that a module enters the cache. The record goes
// last, so that a kill cannot cost an address its last known content.
func (c *Cache) publishModule(ctx context.Context, m Module, blob staged) (Module, error) {
	m.Digest, m.Size = blob.digest, blob.size
	if m.key() == "" {
		return Module{}, fmt.Errorf("module %s has an address, a version or a sub-folder that is not valid", m)
	}
	defer c.hold(ctx, m.Digest)()
	c.uploads.reminded.put(m.archiveKey(), c.now())
	if err := c.publishBlob(m.archiveKey(), blob); err != nil {
		return Module{}, err
	}
	return m, putRecord(ctx, c, m.key(), m)
}
