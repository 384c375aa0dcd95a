package registry

import (
	"io"
	"sync"
)

// Sink takes an archive as it is downloaded. WriteAt is called from several
// goroutines, roughly front to back, and may repeat a range. Its error ends the
// download and is returned as it is.
type Sink interface {
	io.WriterAt
	// Total is called at most once, when the archive's size becomes known.
	Total(bytes int64)
}

// sizedOnce calls Total only once, even for a download that starts over.
type sizedOnce struct {
	Sink
	once sync.Once
}

func (s *sizedOnce) Total(bytes int64) { s.once.Do(func() { s.Sink.Total(bytes) }) }
