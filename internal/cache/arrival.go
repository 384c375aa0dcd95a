package cache

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
)

// arrival is a staging file that ranges are being written into. Readers can
// follow its front, the part that has no gaps. It is a [registry.Sink].
type arrival struct {
	cache *Cache
	pkg   registry.Package // zero for a module
	file  *os.File

	mu        sync.Mutex
	moved     sync.Cond // signalled when front or ended changes
	front     int64
	ahead     []span // written beyond the front, in order
	total     int64
	ended     bool
	rewritten bool // bytes that a reader may have seen have changed since
}

type span struct{ start, end int64 }

// staged is a whole, synced file in the workspace, not yet judged.
type staged struct {
	path   string
	digest registry.Digest
	size   int64
}

// discard removes the file, unless it was published.
func (s staged) discard() { _ = os.Remove(s.path) }

// receive stages what fill writes, hashing it as it comes. Meanwhile it is among
// the cache's arrivals, under name.
func (c *Cache) receive(name string, pkg registry.Package, fill func(registry.Sink) error) (staged, error) {
	dir, err := c.work.dir()
	if err != nil {
		return staged{}, c.diskError(err)
	}
	file, err := os.CreateTemp(dir, "blob-")
	if err != nil {
		return staged{}, c.diskError(err)
	}
	a := &arrival{cache: c, pkg: pkg, file: file}
	a.moved.L = &a.mu
	defer c.arrivals.add(name, a)()

	result := staged{path: file.Name()}
	var hashErr error
	var hasher sync.WaitGroup
	hasher.Go(func() {
		behind := &syncBehind{file: file}
		result.digest, hashErr = digestOf(io.TeeReader(a.follow(file), behind))
		hashErr = errors.Join(hashErr, behind.wait())
	})
	err = fill(a)
	a.end()
	hasher.Wait()
	if result.size = a.front; err == nil && len(a.ahead) > 0 {
		err = fmt.Errorf("the download has a gap at byte %d", a.front)
	}
	if err == nil && a.rewritten && hashErr == nil {
		result.digest, hashErr = digestOf(io.NewSectionReader(file, 0, a.front))
	}
	if err == nil {
		err = c.diskError(errors.Join(hashErr, file.Sync()))
	}
	if err = cmp.Or(err, c.diskError(file.Close())); err != nil {
		_ = file.Close()
		result.discard()
		return staged{}, err
	}
	return result, nil
}

// copyInto is a fill for receive that reads a stream.
func copyInto(from io.Reader) func(registry.Sink) error {
	return func(sink registry.Sink) error {
		_, err := io.CopyBuffer(io.NewOffsetWriter(sink, 0), struct{ io.Reader }{from}, make([]byte, chunkSize))
		return err
	}
}

func digestOf(from io.Reader) (registry.Digest, error) {
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, struct{ io.Reader }{from}, make([]byte, chunkSize))
	return registry.Digest(hash.Sum(nil)), err
}

// Total implements [registry.Sink].
func (a *arrival) Total(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.total = bytes
}

// WriteAt implements [registry.Sink].
func (a *arrival) WriteAt(p []byte, offset int64) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	end := offset + int64(len(p))
	if limit := a.cache.limits.archive; max(end, a.total) > limit {
		return 0, fmt.Errorf("the archive is %w: the limit is %s", registry.ErrTooLarge, quantity.Size(limit))
	}
	if offset < a.front && !a.rewritten {
		old := make([]byte, min(end, a.front)-offset)
		_, err := a.file.ReadAt(old, offset)
		a.rewritten = err != nil || !bytes.HasPrefix(p, old)
	}
	if n, err := a.cache.writeAt(a.file, p, offset); err != nil {
		return n, a.cache.diskError(err)
	}
	if len(p) > 0 {
		a.cover(span{offset, end})
	}
	return len(p), nil
}

// cover notes a written range, and moves the front if that closes a gap.
func (a *arrival) cover(written span) {
	first, _ := slices.BinarySearchFunc(a.ahead, written.start, func(s span, start int64) int { return cmp.Compare(s.end, start) })
	last := first
	for ; last < len(a.ahead) && a.ahead[last].start <= written.end; last++ {
		written = span{min(written.start, a.ahead[last].start), max(written.end, a.ahead[last].end)}
	}
	if written.start > a.front {
		a.ahead = slices.Replace(a.ahead, first, last, written)
		return
	}
	a.front, a.ahead = max(a.front, written.end), slices.Delete(a.ahead, first, last)
	a.moved.Broadcast()
}

func (a *arrival) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ended = true
	a.moved.Broadcast()
}

// steady reports whether what followers read is what the file holds.
func (a *arrival) steady() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.rewritten
}

func (a *arrival) progress() (done, total int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	done = a.front
	for _, written := range a.ahead {
		done += written.end - written.start
	}
	return done, a.total
}

// follow reads the staging file from its start, through any handle on it, and
// waits at the front.
func (a *arrival) follow(file io.ReaderAt) *follower { return &follower{arrival: a, file: file} }

type follower struct {
	arrival *arrival
	file    io.ReaderAt
	offset  int64
}

func (f *follower) Read(p []byte) (int, error) {
	a := f.arrival
	a.mu.Lock()
	for a.front <= f.offset && !a.ended {
		a.moved.Wait()
	}
	ready := a.front - f.offset
	a.mu.Unlock()
	if ready <= 0 {
		return 0, io.EOF
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), ready)], f.offset)
	f.offset += int64(n)
	return n, err
}

// arrivals are the blobs on their way in.
type arrivals struct {
	mu    sync.Mutex
	live  map[*arrival]string // to its name
	added chan struct{}       // closed at the next add; nil if nobody waits
}

func (s *arrivals) add(name string, a *arrival) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[*arrival]string{}
	}
	s.live[a] = name
	if s.added != nil {
		close(s.added)
		s.added = nil
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.live, a)
	}
}

// await returns the arrival that has this name, or nil if ctx ends first.
func (s *arrivals) await(ctx context.Context, name string) *arrival {
	for {
		s.mu.Lock()
		for a, has := range s.live {
			if has == name {
				s.mu.Unlock()
				return a
			}
		}
		if s.added == nil {
			s.added = make(chan struct{})
		}
		added := s.added
		s.mu.Unlock()
		select {
		case <-added:
		case <-ctx.Done():
			return nil
		}
	}
}
