package runner

import (
	"bytes"
	"io"
	"sync"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/spool"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// capture takes one stream of a job's programs. It reads what they say, hides the
// job's secrets, keeps the text out of memory, and hands it on.
type capture struct {
	// copyTo gets the text as it comes, and emit its whole lines. Either may be nil.
	copyTo io.Writer
	emit   func(lines *io.SectionReader)

	mu      sync.Mutex
	file    *spool.File
	masker  redact.Masker
	reader  *transcript.Reader
	text    *spool.Text
	emitted int64
}

func newCapture(file *spool.File, secrets *redact.Secrets) *capture {
	c := &capture{file: file, reader: new(transcript.Reader), text: file.NewText()}
	c.masker = redact.Masker{Secrets: secrets, To: (*maskedText)(c)}
	return c
}

// Write never fails. The reader gets the text unmasked, so that no secret's value can change a count.
func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, _ = c.reader.Write(data)
	_, _ = c.masker.Write(data)
	return len(data), nil
}

// maskedText is a capture as its masker writes to it.
type maskedText capture

func (m *maskedText) Write(data []byte) (int, error) {
	c := (*capture)(m)
	if c.copyTo != nil {
		_, _ = c.copyTo.Write(data) // the console keeps its own errors
	}
	start := c.text.Len()
	_, _ = c.text.Write(data)
	if end := bytes.LastIndexByte(data, '\n') + 1; end > 0 {
		c.emitUpTo(start + int64(end))
	}
	return len(data), nil
}

func (c *capture) emitUpTo(end int64) {
	if c.emit != nil && end > c.emitted {
		c.emit(c.text.Section(c.emitted, end))
	}
	c.emitted = end
}

// flush hands on a last line that has no end.
func (c *capture) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.masker.Flush()
	c.emitUpTo(c.text.Len())
}

// all returns the text so far. Call it only while no program runs.
func (c *capture) all() *io.SectionReader {
	c.flush()
	return c.text.Section(0, c.text.Len())
}

// restart forgets the text so far. What all has returned can still be read.
func (c *capture) restart() {
	c.flush()
	c.reader, c.text, c.emitted = new(transcript.Reader), c.file.NewText(), 0
}
