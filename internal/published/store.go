// Package published keeps the providers and modules that an organisation publishes:
// in the bucket if there is one, and else in a folder of their own below the cache
// folder. Unlike the cache, this is the only copy.
//
// A version's archives are stored first, under their digests. One write that cannot
// replace anything then stores its [Record], and from that moment the version is
// published. Lists are read from an index for each package, which only repeats what
// the records say; [Store.Reconcile] mends one that a killed process left behind.
package published

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// Errors that say why a version was not published or served.
var (
	// ErrConflict means that the version is published already, with other bytes.
	ErrConflict = errors.New("is already published with other bytes, and a version never changes")
	// ErrDamaged means that what is stored is not what was published.
	ErrDamaged = errors.New("is damaged")
)

// RestoreAdvice is the remedy for [ErrDamaged].
const RestoreAdvice = `import a backup made by "tfcache export --published", or publish the same files again`

// InvalidError says what is wrong with the files of an upload.
type InvalidError struct{ error }

func (e InvalidError) Unwrap() error { return e.error }

// Store is safe for concurrent use, and any number of processes may share its bucket or folder.
type Store struct {
	cache *store.Store
	vault vault

	records *lru.Cache[string, *Record] // by key
	lists   sync.Map                    // of Name to *checkedList; only packages that exist
	// An index is read and written by one goroutine at a time. Packages share these by a hash of their names.
	indexLocks [64]flight.Mutex
	copying    flight.Group[registry.Digest, struct{}]
}

// New returns what is published in a cache's bucket, or in its folder if it has none.
func New(cache *store.Store) *Store {
	if cache.Bucket == nil {
		return inFolder(cache)
	}
	return newStore(cache, bucketVault{cache.Bucket})
}

// Folder returns what is published in the cache's folder, even if it has a bucket.
func (s *Store) Folder() *Store { return inFolder(s.cache) }

func inFolder(cache *store.Store) *Store { return newStore(cache, folderVault{cache.Disk, cache}) }

func newStore(cache *store.Store, vault vault) *Store {
	s := &Store{cache: cache, vault: vault}
	s.records, _ = lru.New[string, *Record](256) // only a size of zero fails
	for i := range s.indexLocks {
		s.indexLocks[i] = flight.NewMutex()
	}
	return s
}

// Place is the path or the URL of the folder that holds everything.
func (s *Store) Place() string { return s.vault.place(layout.Published) }

// InBucket reports whether that is in a bucket.
func (s *Store) InBucket() bool {
	_, ok := s.vault.(bucketVault)
	return ok
}

// Get returns a version, whether or not it is withdrawn. The caller must not change
// it. The error matches [registry.ErrNotFound] if it is not published.
func (s *Store) Get(ctx context.Context, name Name, version Version) (*Record, error) {
	key := layout.PublishedRecord(name.parts(), string(version))
	if record, ok := s.records.Get(key); ok {
		return record, nil
	}
	record, err := s.readRecord(ctx, name, version)
	if err == nil {
		s.records.Add(key, record)
	}
	return record, err
}

func (s *Store) readRecord(ctx context.Context, name Name, version Version) (*Record, error) {
	_, record, err := s.readRaw(ctx, name, version)
	return record, err
}

func (s *Store) readRaw(ctx context.Context, name Name, version Version) ([]byte, *Record, error) {
	raw, err := store.ReadAll(ctx, s.vault, layout.PublishedRecord(name.parts(), string(version)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%s %s was %w among what is published here", name, version, registry.ErrNotFound)
	} else if err != nil {
		return nil, nil, err
	}
	record, err := ParseRecord(raw)
	if err != nil || record.Name != name || record.Version != version {
		return nil, nil, remedy.Add(fmt.Errorf("the record of %s %s %w", name, version, ErrDamaged), `import a backup made by "tfcache export --published"`)
	}
	return raw, record, nil
}

// Withdrawal returns nil if the version is not withdrawn.
func (s *Store) Withdrawal(ctx context.Context, name Name, version Version) (*Withdrawal, error) {
	raw, err := store.ReadAll(ctx, s.vault, layout.Withdrawal(name.parts(), string(version)))
	if err != nil {
		return nil, store.Failure(err)
	}
	var withdrawal Withdrawal
	_ = json.Unmarshal(raw, &withdrawal) // a damaged one still withdraws, with no reason
	return &withdrawal, nil
}

// Exists reports whether anything was ever published here, as far as can be seen.
func (s *Store) Exists(ctx context.Context) bool {
	for _, err := range s.vault.List(ctx, layout.PublishedVersions) {
		return err == nil
	}
	return false
}
