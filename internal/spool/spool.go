// Package spool keeps long texts out of memory. Any number of them share one
// temporary file, so a run of thousands of units needs one file descriptor.
package spool

import (
	"io"
	"os"
	"sync"
)

// chunkSize is how much of a text is moved to the file at a time, and so the most that stays in memory.
const chunkSize = 32 << 10

// File holds the chunks of many texts. It is safe for concurrent use.
type File struct {
	scratch func() (dir string, err error)

	mu     sync.Mutex
	dir    string
	file   *os.File
	size   int64
	failed bool
}

// NewFile makes nothing until a text outgrows its memory. Then scratch must
// make a private folder, which the File removes.
func NewFile(scratch func() (dir string, err error)) *File { return &File{scratch: scratch} }

// add stores a chunk. After a failure it stores no more.
func (f *File) add(chunk []byte) (offset int64, stored bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed = f.failed || f.open() != nil; f.failed {
		return 0, false
	}
	_, err := f.file.WriteAt(chunk, f.size)
	offset, f.size, f.failed = f.size, f.size+int64(len(chunk)), err != nil
	return offset, !f.failed
}

func (f *File) open() (err error) {
	if f.file != nil {
		return nil
	}
	if f.dir, err = f.scratch(); err != nil {
		return err
	}
	f.file, err = os.CreateTemp(f.dir, "output")
	// Output may hold secrets, so a kill must leave none of it. Windows refuses until Close.
	_ = os.RemoveAll(f.dir)
	return err
}

// Close drops every text.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil {
		_ = f.file.Close()
		_ = os.RemoveAll(f.dir)
	}
}

// Text grows at its end. It is not safe for concurrent use.
type Text struct {
	file   *File
	chunks []int64 // their offsets in the file
	tail   []byte
}

// NewText returns an empty text.
func (f *File) NewText() *Text { return &Text{file: f} }

// Write never fails: what the disk has no room for stays in memory.
func (t *Text) Write(data []byte) (int, error) {
	t.tail = append(t.tail, data...)
	rest := t.tail
	for len(rest) >= chunkSize {
		offset, stored := t.file.add(rest[:chunkSize])
		if !stored {
			break
		}
		t.chunks, rest = append(t.chunks, offset), rest[chunkSize:]
	}
	if len(rest) < len(t.tail) {
		t.tail = append([]byte(nil), rest...)
	}
	return len(data), nil
}

// Len is the text's length in bytes.
func (t *Text) Len() int64 { return int64(len(t.chunks))*chunkSize + int64(len(t.tail)) }

// Section returns the bytes from one offset up to another.
func (t *Text) Section(from, to int64) *io.SectionReader {
	return io.NewSectionReader(t, from, to-from)
}

// ReadAt implements [io.ReaderAt].
func (t *Text) ReadAt(into []byte, at int64) (read int, err error) {
	stored := int64(len(t.chunks)) * chunkSize
	for read < len(into) && at < stored {
		part := into[read:min(len(into), read+int(chunkSize-at%chunkSize))]
		n, err := t.file.file.ReadAt(part, t.chunks[at/chunkSize]+at%chunkSize)
		if read, at = read+n, at+int64(n); err != nil {
			return read, err
		}
	}
	if at >= stored && at < t.Len() {
		read += copy(into[read:], t.tail[at-stored:])
	}
	if read < len(into) {
		return read, io.EOF
	}
	return read, nil
}
