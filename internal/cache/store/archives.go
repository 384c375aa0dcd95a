package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Archive is what a listing shows of the files of one of a provider's archives.
type Archive struct {
	layout.Archive
	// OnDisk and InBucket say where the zip is. With neither, only records are left.
	OnDisk, InBucket bool
	Size             int64
	// These are the times of the zip, the evidence and the last use, or zero.
	Stored, Described, Used time.Time
	HasTreeHash             bool
}

// HasZip reports whether the store has the archive itself.
func (a *Archive) HasZip() bool { return a.OnDisk || a.InBucket }

// Listing gathers listed files by their archive.
type Listing map[layout.Archive]*Archive

// Add reports false for a file that belongs to no archive.
func (l Listing) Add(info storage.Info, remote bool) bool {
	id, kind, ok := layout.ParseArchiveKey(info.Key)
	if !ok {
		return false
	}
	if l[id] == nil {
		l[id] = &Archive{Archive: id}
	}
	switch a := l[id]; kind {
	case layout.Zip:
		a.OnDisk, a.InBucket = a.OnDisk || !remote, a.InBucket || remote
		a.Size, a.Stored = info.Size, info.Modified
	case layout.Evidence:
		a.Described = Later(a.Described, info.Modified)
	case layout.Used:
		a.Used = Later(a.Used, info.Modified)
	case layout.TreeHash:
		a.HasTreeHash = true
	}
	return true
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Sorted is in order of address, version and platform.
func (l Listing) Sorted() []*Archive {
	return slices.SortedFunc(maps.Values(l), func(a, b *Archive) int {
		p, q := a.Package, b.Package
		if p, q := p.Provider, q.Provider; p != q {
			return cmp.Or(cmp.Compare(p.Hostname, q.Hostname), cmp.Compare(p.Namespace, q.Namespace), cmp.Compare(p.Type, q.Type))
		}
		if p.Version.LessThan(q.Version) {
			return -1
		} else if p.Version.GreaterThan(q.Version) {
			return 1
		}
		return cmp.Or(cmp.Compare(p.Version.Metadata, q.Version.Metadata), cmp.Compare(p.Platform.String(), q.Platform.String()),
			cmp.Compare(a.Via, b.Via), slices.Compare(a.Digest[:], b.Digest[:]))
	})
}

// Archives lists those below a folder. With an error, it returns what could be seen.
func (r Reader) Archives(ctx context.Context, folder string) ([]*Archive, error) {
	listing := Listing{}
	err := r.List(ctx, folder, func(info storage.Info, remote bool) { listing.Add(info, remote) })
	return listing.Sorted(), err
}

// Evidence is an archive's evidence as it is stored, and as a bundle carries it.
type Evidence struct {
	registry.Evidence
	// Via is where the package was fetched from. Releases that did not keep
	// redirected hosts apart left it empty.
	Via string `json:"via,omitempty"`
}

// ParseEvidence fails unless the record is this archive's, and some client would accept it.
func ParseEvidence(raw []byte, a layout.Archive) (evidence Evidence, _ error) {
	if json.Unmarshal(raw, &evidence) != nil {
		return evidence, ErrUnreadable
	}
	if evidence.Package != a.Package || evidence.Digest != a.Digest {
		return evidence, errors.New("it is for another package")
	}
	_, err := evidence.Verify(registry.Policy{})
	if refusal, ok := errors.AsType[*registry.VerifyError](err); ok {
		err = errors.New(refusal.Reason)
	}
	return evidence, err
}

// Evidence reads an archive's evidence, and checks its signature.
func (r Reader) Evidence(ctx context.Context, a layout.Archive) (Evidence, error) {
	return read(ctx, r, a.Key(layout.Evidence), func(raw []byte) (Evidence, error) { return ParseEvidence(raw, a) })
}

// UpdateEvidence saves evidence that a source has just given, if it can. The file's
// time then says when that was. The bucket gets evidence together with its
// archive, so this uploads it only to mend a copy that is beside one already.
func (s *Store) UpdateEvidence(ctx context.Context, a layout.Archive, evidence registry.Evidence) {
	key := a.Key(layout.Evidence)
	s.Optional(Save(ctx, s, key, Evidence{evidence, a.Via}))
	s.Touch(key)
	if s.bucket == nil {
		return
	}
	if _, err := s.bucket.Stat(ctx, a.Key(layout.Zip)); err == nil {
		s.Upload(key)
	}
}

// ParsePin reads a pin's text.
func ParsePin(raw []byte) (registry.Digest, error) {
	return registry.ParseDigest(strings.TrimSpace(string(raw)))
}

// Pin returns the digest that the archive's package has by default.
func (r Reader) Pin(ctx context.Context, a layout.Archive) (registry.Digest, error) {
	return read(ctx, r, a.Pin(), ParsePin)
}

// SetPin makes an archive its package's default.
func (s *Store) SetPin(ctx context.Context, a layout.Archive) error {
	return s.put(ctx, a.Pin(), []byte(a.Digest.String()+"\n"))
}

// TreeHash is the record of an archive's "h1:" hash. The hash goes into lock files
// with no further check, so the record has a checksum of its own.
type TreeHash struct {
	Hash        registry.Hash `json:"hash"`
	ArchiveSize int64         `json:"archive_size"`
	Check       uint32        `json:"check"`
}

// NewTreeHash makes the record for the archive that has this digest.
func NewTreeHash(digest registry.Digest, hash registry.Hash, archiveSize int64) TreeHash {
	return TreeHash{hash, archiveSize, crc32.ChecksumIEEE(fmt.Appendf(nil, "%s %s %d", digest, hash, archiveSize))}
}

// ValidFor reports whether the record is undamaged, and that archive's.
func (h TreeHash) ValidFor(digest registry.Digest) bool {
	return h.Hash.OfTree() && h == NewTreeHash(digest, h.Hash, h.ArchiveSize)
}

// TreeHash reads an archive's "h1:" hash.
func (r Reader) TreeHash(ctx context.Context, a layout.Archive) (TreeHash, error) {
	return Load(ctx, r, a.Key(layout.TreeHash), func(h TreeHash) bool { return h.ValidFor(a.Digest) })
}

// SaveTreeHash writes an archive's "h1:" hash.
func (s *Store) SaveTreeHash(ctx context.Context, a layout.Archive, hash registry.Hash, archiveSize int64) error {
	return Save(ctx, s, a.Key(layout.TreeHash), NewTreeHash(a.Digest, hash, archiveSize))
}
