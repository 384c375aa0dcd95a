package cache

import (
	"cmp"
	"context"
	"path"
	"strings"
	"time"

	"github.com/tfcache/tfcache/storage"
)

// Git's "insteadOf" rules can send an address to another repository. What was
// fetched that way has a record of its own, <rewrite>.module.json, beside the
// address's plain one. Only users whose rules lead to the same place get it.

func rewrittenKey(plain, rewrite string) string {
	if rewrite == "" {
		return plain
	}
	return joinKey(path.Dir(plain), rewrite+"."+moduleRecordName)
}

// plainKey undoes [rewrittenKey]. It returns "" for a key that is no module's record.
func plainKey(key string) string {
	if !isModuleRecord(key) {
		return ""
	}
	return path.Join(path.Dir(key), moduleRecordName)
}

func isModuleRecord(key string) bool {
	return strings.HasSuffix("."+path.Base(key), "."+moduleRecordName)
}

// keyFor returns the key of the record that an errand's user is to get. Which
// repository a registry names is known from any record of that version.
func (c *Cache) keyFor(ctx context.Context, e moduleErrand, far reach) (string, error) {
	remote := e.remote
	if remote == "" && e.user.MayRewrite() {
		for _, m := range c.recordsBeside(ctx, e.key, far) {
			remote = cmp.Or(remote, m.Remote)
		}
	}
	rewrite, err := e.user.Rewrite(ctx, remote)
	return rewrittenKey(e.key, rewrite), err
}

// recordsBeside returns an address's records, whatever their rewrite.
func (c *Cache) recordsBeside(ctx context.Context, plain string, far reach) (records []Module) {
	add := func(info storage.Info) {
		if plainKey(info.Key) != plain {
			return
		}
		if m, ok := c.loadModule(ctx, info.Key, far, anyModule); ok {
			records = append(records, m)
		}
	}
	_ = listAll(ctx, c.disk, path.Dir(plain), add)
	if far == bucketAlso && c.bucket != nil {
		_ = c.bucket.list(ctx, path.Dir(plain), add)
	}
	return records
}

// recordForAnyUser returns a record that stands in, whatever the user's rules,
// when the source cannot be had. An import was meant for this machine, and a
// record with no source does not say which rules it was fetched under.
func (c *Cache) recordForAnyUser(ctx context.Context, plain string) (Module, bool) {
	for _, m := range c.recordsBeside(ctx, plain, bucketAlso) {
		if (m.Checked.IsZero() || !m.HasSource) && c.holdsModule(ctx, m) {
			return m, true
		}
	}
	return Module{}, false
}

// worthRefetching reports whether a record has no source, and fetching it again
// may give one. An import is left alone, as it is for places with no network.
func (c *Cache) worthRefetching(m Module) bool {
	if m.HasSource || m.Checked.IsZero() || c.offline {
		return false
	}
	last, tried := c.modules.refetched.Load(m.key())
	return !tried || !c.fresh(last.(time.Time))
}
