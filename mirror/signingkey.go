package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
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

// refreshKey is called at each reload, so replicas that began with different
// keys, as when the bucket was down, come to agree.
func (s *server) refreshKey(ctx context.Context) {
	folder := s.cache.Local("server")
	var key access.Key
	kept, _ := os.ReadFile(folder.Path(keyName))
	if len(kept) == len(key) {
		key = access.Key(kept)
	} else if current := s.key.Load(); current != nil {
		key = *current
	} else {
		key = newKey()
	}

	if s.options.Bucket != nil {
		if shared, err := sharedKey(ctx, s.options.Bucket); err == nil {
			key = shared
		} else {
			s.log.Warn("cannot share the key for file URLs through the bucket; other replicas may refuse this one's URLs", zap.Error(err))
		}
	}
	s.key.Store(&key)
	if string(kept) != string(key[:]) {
		// In a read-only cache, URLs merely do not outlive a restart.
		_ = folder.Write(keyName, key[:], 0o600)
	}
}

func newKey() (key access.Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

// sharedKey returns the bucket's key, and first stores one if there is none.
func sharedKey(ctx context.Context, bucket *storage.S3) (access.Key, error) {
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

func readObject(ctx context.Context, bucket *storage.S3, key string, limit int) (content []byte, version string, err error) {
	object, info, err := bucket.Get(ctx, key)
	if err != nil {
		return nil, "", err
	}
	defer object.Close()
	content, err = io.ReadAll(io.LimitReader(object, int64(limit)))
	return content, info.Version, err
}
