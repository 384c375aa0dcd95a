package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/storage"
)

// The key that signs file URLs lives where the packages do, since that is all
// that replicas share. Whoever can read it there can read the packages too.
const (
	keyName   = "signing-key"
	keyObject = layout.ServerKey

	// bucketTimeout bounds the server's own small reads and writes.
	bucketTimeout = 5 * time.Second
)

// keyring holds the key that signs file URLs, and keeps it the same as other replicas'.
type keyring struct {
	cache *cache.Cache
	now   func() time.Time

	refreshes flight.Group[struct{}, struct{}]
	// pace keeps callers with wrong signatures from flooding the bucket.
	pace *rate.Limiter
	keys atomic.Pointer[keys] // nil until a policy needs them
}

type keys struct {
	current access.Key
	// shared is set if the bucket had the current key when it was last asked.
	shared bool
	// former signed URLs that are good until formerUntil.
	former      access.Key
	formerUntil time.Time
}

func newKeyring(c *cache.Cache, now func() time.Time) *keyring {
	return &keyring{cache: c, now: now, pace: rate.NewLimiter(5, 5)}
}

// readerParam marks a URL that was given to a reader of a restricted namespace. One
// that was given out while the namespace was open lacks it, and stops working.
const readerParam = "reader"

func (r *keyring) sign(path, caller string, forReader bool) string {
	query := r.keys.Load().current.Sign(signedText(path, forReader), access.Caller(caller), r.now())
	if forReader {
		return readerParam + "=1&" + query
	}
	return query
}

// signedText is never another path, since no route has a "?" in it.
func signedText(path string, forReader bool) string {
	if forReader {
		return path + "?" + readerParam
	}
	return path
}

// errKeyUnknown says that a URL may well be another replica's.
var errKeyUnknown = errors.New("this URL's signature cannot be checked now, because the bucket that holds the key is failing; try again")

// check returns the caller for whom a URL was signed. If the signature is not this
// replica's, it looks in the bucket for a newer key first.
func (r *keyring) check(ctx context.Context, address *url.URL) (access.Caller, error) {
	caller, err := r.keys.Load().check(address, r.now())
	if !errors.Is(err, access.ErrWrongSignature) || r.cache.Store.Bucket == nil {
		return caller, err
	}
	if err := r.refresh(ctx, true); err != nil {
		return "", errKeyUnknown // the cache has logged the cause, which is not for a stranger
	}
	return r.keys.Load().check(address, r.now())
}

func (k *keys) check(address *url.URL, now time.Time) (access.Caller, error) {
	query := address.Query()
	text := signedText(address.Path, query.Has(readerParam))
	caller, err := k.current.Check(text, query, now)
	if errors.Is(err, access.ErrWrongSignature) && now.Before(k.formerUntil) {
		return k.former.Check(text, query, now)
	}
	return caller, err
}

// inUse reports whether any policy has needed a key.
func (r *keyring) inUse() bool { return r.keys.Load() != nil }

// agreed reports whether other replicas can be expected to accept this one's URLs.
func (r *keyring) agreed() bool {
	k := r.keys.Load()
	return k == nil || k.shared || r.cache.Store.Bucket == nil
}

// update makes sure that there is a key. It does not wait for a bucket that is known to be down.
func (r *keyring) update(ctx context.Context) {
	_ = r.refresh(ctx, r.cache.Store.Bucket != nil && r.cache.Store.BucketTrouble() == nil) // the next update tries again
}

// refresh takes the bucket's key, or else keeps the cache folder's. It returns the bucket's failure.
func (r *keyring) refresh(ctx context.Context, askBucket bool) error {
	_, err := r.refreshes.Do(ctx, struct{}{}, func() (_ struct{}, err error) {
		folder, old := r.cache.Local("server"), r.keys.Load()
		kept, _ := os.ReadFile(folder.Path(keyName))
		next := keys{current: newKey()}
		if old != nil {
			next = *old
		}
		if len(kept) == len(next.current) && !next.shared {
			next.current = access.Key(kept)
		}
		if askBucket {
			var key access.Key
			if key, err = r.sharedKey(ctx); err == nil {
				next.current, next.shared = key, true
			}
		}
		if old != nil && old.current != next.current {
			next.former, next.formerUntil = old.current, r.now().Add(access.URLLife)
		}
		r.keys.Store(&next)
		if string(kept) != string(next.current[:]) {
			// In a read-only cache, URLs merely do not outlive a restart.
			_ = folder.Write(keyName, next.current[:], 0o600)
		}
		return struct{}{}, err
	})
	return err
}

func newKey() (key access.Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

// sharedKey returns the bucket's key, and first stores one if there is none.
func (r *keyring) sharedKey(ctx context.Context) (access.Key, error) {
	if err := r.pace.Wait(ctx); err != nil {
		return access.Key{}, err
	}
	bucket := r.cache.Store.Bucket
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	const size = len(access.Key{})
	raw, version, err := readObject(ctx, bucket, keyObject, size+1)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(raw) != size {
		key := newKey()
		if _, err = bucket.Swap(ctx, keyObject, key[:], version); err == nil || errors.Is(err, storage.ErrConflict) {
			raw, _, err = readObject(ctx, bucket, keyObject, size+1) // whoever won
		}
	}
	if err != nil {
		return access.Key{}, err
	}
	if len(raw) != size {
		return access.Key{}, errors.New(keyObject + " is damaged; delete it")
	}
	return access.Key(raw), nil
}

func readObject(ctx context.Context, bucket storage.Bucket, key string, limit int) (content []byte, version string, err error) {
	object, info, err := bucket.Get(ctx, key)
	if err != nil {
		return nil, "", err
	}
	defer object.Close()
	content, err = io.ReadAll(io.LimitReader(object, int64(limit)))
	return content, info.Version, err
}
