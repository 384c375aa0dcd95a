package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"

	"github.com/klauspost/compress/gzip"

	"github.com/tfcache/tfcache/storage"
)

// line is a record in the file, which is gzip of one JSON object a line.
type line struct {
	record
	Seen int64 `json:"seen_us"`
}

// maxFileSize is far above what the records of a full ledger take, before and after gzip.
const maxFileSize = 8 * maxSize

// Sync takes in what other replicas have saved, and saves what they lack. With
// nothing new on either side, it costs one look at the file's time.
func (l *Ledger) Sync(ctx context.Context) error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	stored, changed, err := l.readIfChanged(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the records of use: %w", err)
	}

	l.mu.Lock()
	for r, seen := range stored {
		l.merge(r, seen)
	}
	before := l.size
	l.trim()
	differs := l.unsaved || l.size != before
	if changed {
		differs = !maps.Equal(l.records, stored)
	}
	var toSave records
	if differs {
		toSave = maps.Clone(l.records)
	}
	l.unsaved = false
	l.mu.Unlock()

	if !differs {
		return nil
	}
	// The next Sync reads the file, and so finds out whether this write has held.
	l.lastRead = storage.Info{}
	if err := l.write(ctx, toSave); err != nil {
		return fmt.Errorf("cannot save the records of use: %w", err)
	}
	return nil
}

// readIfChanged takes a missing file for an empty one. Of a damaged one it takes what can be read.
func (l *Ledger) readIfChanged(ctx context.Context) (stored records, changed bool, _ error) {
	info, err := l.blobs.Stat(ctx, l.key)
	if err == nil && info == l.lastRead {
		return nil, false, nil
	}
	var raw []byte
	if err == nil {
		raw, err = l.download(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, err
	}
	l.lastRead = info
	return decode(raw), true, nil
}

func (l *Ledger) download(ctx context.Context) ([]byte, error) {
	blob, _, err := l.blobs.Get(ctx, l.key)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(io.LimitReader(blob, maxFileSize))
}

func decode(raw []byte) records {
	stored := records{}
	text, err := gzip.NewReader(bytes.NewReader(raw))
	if err != nil {
		return stored
	}
	for decoder := json.NewDecoder(io.LimitReader(text, maxFileSize)); ; {
		var next line
		if err := decoder.Decode(&next); err != nil {
			return stored
		}
		stored[next.record] = next.Seen
	}
}

func (l *Ledger) write(ctx context.Context, all records) error {
	var raw bytes.Buffer
	text := gzip.NewWriter(&raw)
	encoder := json.NewEncoder(text)
	for r, seen := range all {
		if err := encoder.Encode(line{r, seen}); err != nil {
			return err
		}
	}
	if err := text.Close(); err != nil {
		return err
	}
	return l.blobs.Put(ctx, l.key, bytes.NewReader(raw.Bytes()), int64(raw.Len()))
}
