package staging

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/registry"
)

const (
	// ChunkSize is the size of the buffers through which archives pass.
	ChunkSize   = 256 << 10
	chunksAhead = 4
	// syncEvery is how many bytes may wait in memory before the disk is asked to take them.
	syncEvery = 32 << 20
)

// Copier writes streams to files, one at a time. Reading, which is where inflating
// happens, runs on one core while hashing and writing run on another.
type Copier struct {
	Dir  *Dir
	free chan []byte
}

// Copied describes what a [Copier] wrote.
type Copied struct {
	Size   int64
	Digest registry.Digest
	CRC    uint32
}

// Copy makes target, synced. With no target it only hashes.
func (p *Copier) Copy(ctx context.Context, target string, from io.Reader) (result Copied, err error) {
	digest, crc := sha256.New(), crc32.NewIEEE()
	to := io.MultiWriter(digest, crc)
	if target != "" {
		file, openErr := p.Dir.Files.Create(target)
		if openErr != nil {
			return Copied{}, p.Dir.Explain(openErr)
		}
		behind := &syncBehind{file: file}
		defer func() {
			syncErr := behind.wait()
			if err == nil && syncErr == nil {
				syncErr = file.Sync()
			}
			err = cmp.Or(err, p.Dir.Explain(cmp.Or(syncErr, file.Close())))
		}()
		to = io.MultiWriter(io.NewOffsetWriter(file, 0), behind, digest, crc)
	}
	size, readErr, writeErr := p.pump(ctx, to, from)
	return Copied{size, registry.Digest(digest.Sum(nil)), crc.Sum32()}, cmp.Or(p.Dir.Explain(writeErr), readErr)
}

func (p *Copier) pump(ctx context.Context, to io.Writer, from io.Reader) (size int64, readErr, writeErr error) {
	if p.free == nil {
		p.free = make(chan []byte, chunksAhead)
		for range chunksAhead {
			p.free <- make([]byte, ChunkSize)
		}
	}
	full := make(chan []byte, chunksAhead)
	var failed atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for chunk := range full {
			if writeErr == nil {
				_, writeErr = to.Write(chunk)
				failed.Store(writeErr != nil)
			}
			p.free <- chunk[:cap(chunk)]
		}
	})
	for readErr == nil && !failed.Load() {
		chunk, filled := <-p.free, 0
		// Unlike io.ReadFull, this tells a stream's end from its being cut short.
		for readErr = ctx.Err(); readErr == nil && filled < len(chunk); {
			var n int
			n, readErr = from.Read(chunk[filled:])
			filled += n
		}
		size += int64(filled)
		full <- chunk[:filled]
	}
	close(full)
	writer.Wait()
	if errors.Is(readErr, io.EOF) {
		readErr = nil
	}
	return size, readErr, writeErr
}

// syncBehind is told of the bytes written to a file, and has the disk take them
// meanwhile, so that the sync before publishing has little left to do.
type syncBehind struct {
	file     *filesys.File
	unsynced int
	busy     atomic.Bool
	syncs    sync.WaitGroup
	err      error // kept, since the system reports a lost write only once
}

func (s *syncBehind) Write(p []byte) (int, error) {
	s.unsynced += len(p)
	if s.unsynced >= syncEvery && s.busy.CompareAndSwap(false, true) {
		s.unsynced = 0
		s.syncs.Go(func() {
			s.err = cmp.Or(s.err, s.file.Sync())
			s.busy.Store(false)
		})
	}
	return len(p), nil
}

func (s *syncBehind) wait() error {
	s.syncs.Wait()
	return s.err
}
