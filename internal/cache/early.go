package cache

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
)

// earlyUnpack inflates an archive's entries while it is still arriving.
//
// A zip's directory is at its end, and none of it is verified yet, so this is
// only a guess from the headers that precede each entry. No name from the archive
// is used: each file is known by where its data starts. unpack takes a file only
// if the verified directory describes those same bytes, and does the rest itself.
type earlyUnpack struct {
	cancel   context.CancelFunc // ends the work
	tooLate  context.CancelFunc // ends the wait for an arrival
	finished chan struct{}

	arrival *arrival
	source  *os.File
	files   map[int64]earlyFile
}

type earlyFile struct {
	copied
	path   string
	method uint16
	packed int64
}

func (f earlyFile) is(entry *zip.File) bool {
	return entry.Method == f.method && entry.CompressedSize64 == uint64(f.packed) &&
		entry.UncompressedSize64 == uint64(f.size) && entry.CRC32 == f.crc
}

// Unverified bytes get far less room than the limits allow. A program inflates
// about fivefold, and a provider has a handful of files.
const (
	earlyEntries = 256
	earlyRatio   = 20
	earlySlack   = 64 << 20
)

// startEarly unpacks into dir the arrival that has this name, if this process
// turns out to have one. With no dir it only hashes. The caller calls stop.
func (c *Cache) startEarly(ctx context.Context, name, dir string) *earlyUnpack {
	if runtime.GOOS == "windows" {
		return nil // it cannot rename the archive into place while this has it open
	}
	ctx, cancel := context.WithCancel(ctx)
	waiting, tooLate := context.WithCancel(ctx)
	e := &earlyUnpack{cancel: cancel, tooLate: tooLate, finished: make(chan struct{}), files: map[int64]earlyFile{}}
	go func() {
		defer close(e.finished)
		if e.arrival = c.arrivals.await(waiting, name); e.arrival == nil {
			return
		}
		var err error
		if e.source, err = os.Open(e.arrival.file.Name()); err == nil {
			e.run(ctx, c, dir)
		}
	}()
	return e
}

// finish returns the files, if they came from the archive that was verified.
func (e *earlyUnpack) finish(archive fs.FileInfo) map[int64]earlyFile {
	if e == nil {
		return nil
	}
	e.tooLate()
	<-e.finished
	if info, err := e.source.Stat(); err != nil || !os.SameFile(info, archive) || !e.arrival.steady() {
		return nil
	}
	return e.files
}

func (e *earlyUnpack) stop() {
	if e != nil {
		e.cancel()
		<-e.finished
		_ = e.source.Close()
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
func (e *earlyUnpack) run(ctx context.Context, c *Cache, dir string) {
	stream, z := e.arrival.follow(e.source), newInflater()
	z.input.Reset(stream)
	position := func() int64 { return stream.offset - int64(z.input.Buffered()) }
	budget := &earlyBudget{room: func() int64 { return min(earlySlack+earlyRatio*stream.offset, c.limits.unpacked) }}
	var copier copier
	for range earlyEntries {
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
		start, file := position(), earlyFile{method: method}
		if dir != "" {
			file.path = filepath.Join(dir, strconv.FormatInt(start, 10))
		}
		var err error
		if file.copied, err = copier.copy(ctx, c, file.path, budget); err != nil {
			_ = os.Remove(file.path)
			return
		}
		file.packed = position() - start
		e.files[start] = file
	}
}

// earlyBudget fails once its streams together have given more than room allows.
type earlyBudget struct {
	from  io.Reader
	room  func() int64
	spent int64
}

func (b *earlyBudget) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.spent += int64(n); b.spent > b.room() {
		return n, errors.New("it inflates too far to go on unverified")
	}
	return n, err
}
