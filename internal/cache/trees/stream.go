package trees

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

// Stream inflates an archive's entries while it is still arriving.
//
// A zip's directory is at its end, and none of it is verified yet, so this is
// only a guess from the headers that precede each entry. No name from the archive
// is used: each file is known by where its data starts. unpack takes a file only
// if the verified directory describes those same bytes, and does the rest itself.
type Stream struct {
	trees       *Trees
	cancel      context.CancelFunc // ends the work
	stopWaiting context.CancelFunc // ends the wait for a download
	finished    chan struct{}

	download *staging.Download
	source   *filesys.File
	files    map[int64]streamedFile
}

type streamedFile struct {
	staging.Copied
	path   string
	method uint16
	packed int64
}

func (f streamedFile) is(entry *zip.File) bool {
	return entry.Method == f.method && entry.CompressedSize64 == uint64(f.packed) &&
		entry.UncompressedSize64 == uint64(f.Size) && entry.CRC32 == f.CRC
}

// Unverified bytes get far less room than the limits allow. A program inflates
// about fivefold, and a provider has a handful of files.
const (
	streamEntries = 256
	streamRatio   = 20
	streamSlack   = 64 << 20
)

// StartStream unpacks into dir the download that has this name, if this process
// turns out to have one. With no dir it only hashes. The caller calls Stop.
func (t *Trees) StartStream(ctx context.Context, name, dir string) *Stream {
	ctx, cancel := context.WithCancel(ctx)
	waiting, stopWaiting := context.WithCancel(ctx)
	u := &Stream{trees: t, cancel: cancel, stopWaiting: stopWaiting, finished: make(chan struct{}), files: map[int64]streamedFile{}}
	go func() {
		defer close(u.finished)
		u.download = t.store.Staging.Await(waiting, name)
		// Windows cannot rename the archive into place while this has it open.
		if u.download == nil || runtime.GOOS == "windows" {
			return
		}
		u.source, _ = u.download.Open() // without it, unpack does all the work
		if u.source != nil {
			u.run(ctx, dir)
		}
	}()
	return u
}

// finish returns the files, if they came from the archive that was verified.
func (u *Stream) finish(archive fs.FileInfo) map[int64]streamedFile {
	u.stopWaiting()
	<-u.finished
	if u.source == nil {
		return nil
	}
	if info, err := u.source.Stat(); err != nil || !os.SameFile(info, archive) || !u.download.Steady() {
		return nil
	}
	return u.files
}

// Hash takes the whole archive, and describes the tree that it would unpack to. The result has no Dir.
func (u *Stream) Hash(ctx context.Context, archive *os.File, digest registry.Digest) (Tree, error) {
	contents, err := u.trees.unpack(ctx, archive, "", u)
	return contents.tree("", digest), err
}

// Stop ends the work on the download.
func (u *Stream) Stop() {
	u.cancel()
	<-u.finished
	if u.source != nil {
		_ = u.source.Close()
	}
}

const (
	localHeaderSize      = 30
	localHeaderSignature = "PK\x03\x04"
	// longestDescriptor is what may lie between an entry's data and the next header.
	longestDescriptor = 24
	hasDescriptor     = 0x8
)

// run goes on until it meets the directory, or anything that it does not expect.
func (u *Stream) run(ctx context.Context, dir string) {
	stream, z := u.download.Follow(u.source), newInflater()
	z.input.Reset(stream)
	position := func() int64 { return stream.Offset - int64(z.input.Buffered()) }
	budget := &inflateBudget{room: func() int64 { return min(streamSlack+streamRatio*stream.Offset, u.trees.Limits.Bytes) }}
	copier := staging.Copier{Dir: u.trees.store.Staging}
	for range streamEntries {
		ahead, _ := z.input.Peek(longestDescriptor + len(localHeaderSignature))
		skip := bytes.Index(ahead, []byte(localHeaderSignature))
		var header [localHeaderSize]byte
		if _, err := z.input.Discard(skip); err != nil {
			return
		}
		if _, err := io.ReadFull(z.input, header[:]); err != nil {
			return
		}
		field := func(at int) uint16 { return binary.LittleEndian.Uint16(header[at:]) }
		flags, method, nameLength, extraLength := field(6), field(8), field(26), field(28)
		if _, err := z.input.Discard(int(nameLength) + int(extraLength)); err != nil {
			return
		}
		switch {
		case method == zip.Deflate:
			budget.from = z.next()
		case method == zip.Store && flags&hasDescriptor == 0:
			budget.from = io.LimitReader(z.input, int64(binary.LittleEndian.Uint32(header[18:])))
		default:
			return // nothing but the directory says where it ends
		}
		start, file := position(), streamedFile{method: method}
		if dir != "" {
			file.path = filepath.Join(dir, strconv.FormatInt(start, 10))
		}
		var err error
		file.Copied, err = copier.Copy(ctx, file.path, budget)
		if err != nil {
			_ = u.trees.store.Files.Remove(file.path)
			return
		}
		file.packed = position() - start
		u.files[start] = file
	}
}

// inflateBudget fails once its streams together have given more than room allows.
type inflateBudget struct {
	from  io.Reader
	room  func() int64
	spent int64
}

func (b *inflateBudget) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	b.spent += int64(n)
	if b.spent > b.room() {
		return n, errors.New("it inflates too far to go on unverified")
	}
	return n, err
}
