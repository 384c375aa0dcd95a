package staging

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/registry"
)

// File is a whole, synced file in a staging folder. Nobody has verified it yet.
type File struct {
	Path   string
	Digest registry.Digest
	Size   int64

	dir *Dir // nil if the file was not made by one
}

// Discard removes the file, unless it was published.
func (f File) Discard() {
	if f.Path != "" {
		_ = f.files().Remove(f.Path)
	}
}

func (f File) files() filesys.FS {
	if f.dir == nil {
		return filesys.FS{}
	}
	return f.dir.Files
}

// Open opens the file for reading.
func (f File) Open() (*filesys.File, error) { return f.files().Open(f.Path) }

// Download is a file that ranges are being written into, in any order. Readers can
// follow its front, which is the part that has no gaps. It is a [registry.Sink].
type Download struct {
	dir  *Dir
	name string
	pkg  registry.Package // zero for a module
	file *filesys.File
	// writing is held across each write. mu is not, so that a slow disk holds up no report of progress.
	writing flight.Mutex

	mu        sync.Mutex
	moved     sync.Cond // signalled when front or ended changes
	front     int64
	ahead     []span // written beyond the front, in order
	total     int64
	ended     bool
	rewritten atomic.Bool // bytes that a reader may have seen have changed since
}

type span struct{ start, end int64 }

// Receive stages what fill writes, and hashes it as it comes. Meanwhile
// [Dir.Await] finds it by name, and [Dir.Progress] lists it if it has a package.
func (d *Dir) Receive(name string, pkg registry.Package, fill func(registry.Sink) error) (File, error) {
	dir, err := d.Path()
	if err != nil {
		return File{}, d.Explain(err)
	}
	file, err := d.Files.CreateTemp(dir, "blob-")
	if err != nil {
		return File{}, d.Explain(err)
	}
	download := &Download{dir: d, name: name, pkg: pkg, file: file, writing: flight.NewMutex()}
	download.moved.L = &download.mu
	d.downloads.add(download)
	defer d.downloads.remove(download)

	staged := File{Path: file.Name(), dir: d}
	var hashErr error
	var hasher sync.WaitGroup
	hasher.Go(func() {
		behind := &syncBehind{file: file}
		staged.Digest, hashErr = DigestOf(io.TeeReader(download.Follow(file), behind))
		hashErr = cmp.Or(hashErr, behind.wait())
	})
	err = fill(download)
	download.end()
	hasher.Wait()
	staged.Size = download.front
	if err == nil && len(download.ahead) > 0 {
		err = fmt.Errorf("the download has a gap at byte %d", staged.Size)
	}
	if err == nil && !download.Steady() && hashErr == nil {
		staged.Digest, hashErr = DigestOf(io.NewSectionReader(file, 0, staged.Size))
	}
	if err == nil {
		err = d.Explain(cmp.Or(hashErr, file.Sync()))
	}
	err = cmp.Or(err, d.Explain(file.Close()))
	if err != nil {
		staged.Discard()
		return File{}, err
	}
	return staged, nil
}

// Stream is a fill for Receive that copies a stream. size is 0 if it is unknown.
func Stream(from io.Reader, size int64) func(registry.Sink) error {
	return func(sink registry.Sink) error {
		sink.Total(size)
		_, err := io.CopyBuffer(io.NewOffsetWriter(sink, 0), struct{ io.Reader }{from}, make([]byte, ChunkSize))
		return err
	}
}

// DigestOf reads a stream to its end, and returns its SHA-256.
func DigestOf(from io.Reader) (registry.Digest, error) {
	hash := sha256.New()
	_, err := io.CopyBuffer(hash, struct{ io.Reader }{from}, make([]byte, ChunkSize))
	return registry.Digest(hash.Sum(nil)), err
}

// Total implements [registry.Sink].
func (d *Download) Total(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.total = bytes
	d.file.Expect(bytes)
}

// WriteAt implements [registry.Sink].
func (d *Download) WriteAt(p []byte, offset int64) (int, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	d.mu.Lock()
	end, front, total := offset+int64(len(p)), d.front, d.total
	d.mu.Unlock()
	if limit := d.dir.MaxDownload; max(end, total) > limit {
		return 0, fmt.Errorf("the archive is %w: the limit is %s", registry.ErrTooLarge, quantity.Size(limit))
	}
	if offset < front && d.Steady() {
		old := make([]byte, min(end, front)-offset)
		_, err := d.file.ReadAt(old, offset)
		d.rewritten.Store(err != nil || !bytes.HasPrefix(p, old))
	}
	if n, err := d.file.WriteAt(p, offset); err != nil {
		return n, d.dir.Explain(err)
	}
	if len(p) > 0 {
		d.cover(span{offset, end})
	}
	return len(p), nil
}

// cover notes a written range, and moves the front if that closes a gap.
func (d *Download) cover(written span) {
	d.mu.Lock()
	defer d.mu.Unlock()
	first, _ := slices.BinarySearchFunc(d.ahead, written.start, func(s span, start int64) int { return cmp.Compare(s.end, start) })
	last := first
	for ; last < len(d.ahead) && d.ahead[last].start <= written.end; last++ {
		written = span{min(written.start, d.ahead[last].start), max(written.end, d.ahead[last].end)}
	}
	if written.start > d.front {
		d.ahead = slices.Replace(d.ahead, first, last, written)
		return
	}
	d.front, d.ahead = max(d.front, written.end), slices.Delete(d.ahead, first, last)
	d.moved.Broadcast()
}

func (d *Download) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = true
	d.moved.Broadcast()
}

// Steady reports whether what followers read is what the file holds.
func (d *Download) Steady() bool { return !d.rewritten.Load() }

func (d *Download) progress() (done, total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	done = d.front
	for _, written := range d.ahead {
		done += written.end - written.start
	}
	return done, d.total
}

// Follow reads the staging file from its start, through any handle on it, and
// waits at the front.
func (d *Download) Follow(file io.ReaderAt) *Follower { return &Follower{download: d, file: file} }

// Follower is the reader that [Download.Follow] returns.
type Follower struct {
	download *Download
	file     io.ReaderAt
	// Offset is how many bytes have been read.
	Offset int64
}

func (f *Follower) Read(p []byte) (int, error) {
	d := f.download
	d.mu.Lock()
	for d.front <= f.Offset && !d.ended {
		d.moved.Wait()
	}
	ready := d.front - f.Offset
	d.mu.Unlock()
	if ready <= 0 {
		return 0, io.EOF
	}
	n, err := f.file.ReadAt(p[:min(int64(len(p)), ready)], f.Offset)
	f.Offset += int64(n)
	return n, err
}

// Open gives a handle that stays valid after the file is published.
func (d *Download) Open() (*filesys.File, error) { return d.dir.Files.Open(d.file.Name()) }

// downloads are those that are under way.
type downloads struct {
	mu    sync.Mutex
	live  []*Download
	added chan struct{} // closed at the next add; nil if nobody waits
}

func (s *downloads) add(d *Download) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live = append(s.live, d)
	if s.added != nil {
		close(s.added)
		s.added = nil
	}
}

func (s *downloads) remove(d *Download) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live = slices.DeleteFunc(s.live, func(other *Download) bool { return other == d })
}

// Await returns the download that has this name once there is one, or nil if ctx ends first.
func (d *Dir) Await(ctx context.Context, name string) *Download {
	for s := &d.downloads; ; {
		s.mu.Lock()
		if i := slices.IndexFunc(s.live, func(d *Download) bool { return d.name == name }); i >= 0 {
			defer s.mu.Unlock()
			return s.live[i]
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

// Progress is how far a package's archive has come, from a source or from the bucket.
type Progress struct {
	Package registry.Package
	// Done and Total are bytes. Total is 0 while it is unknown.
	Done, Total int64
}

// Progress lists the packages that are being downloaded, in a steady order.
func (d *Dir) Progress() (all []Progress) {
	d.downloads.mu.Lock()
	defer d.downloads.mu.Unlock()
	for _, download := range d.downloads.live {
		if !download.pkg.Provider.IsZero() {
			done, total := download.progress()
			all = append(all, Progress{download.pkg, done, total})
		}
	}
	slices.SortFunc(all, func(a, b Progress) int { return cmp.Compare(a.Package.String(), b.Package.String()) })
	return all
}
