package holdback

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// longestHold is how long text is held that is neither progress nor a result. It
// may be a request to log in, from a program that the client has started.
const longestHold = 2 * time.Second

// stream is one of a client's output streams. All that the client writes goes
// into a file, and a goroutine shows from that file what may be shown.
type stream struct {
	to       io.Writer
	isNew    func(step) bool
	file     *os.File
	terminal *terminal // nil unless to is a terminal

	size           atomic.Int64
	muted, passing atomic.Bool
	keepErr        atomic.Pointer[error]

	grown        chan struct{}
	ending, done chan struct{}
	endOnce      sync.Once

	// These belong to the goroutine until done is closed.
	shown   int64 // an offset in the file
	showErr error
}

func newStream(to io.Writer, dir string, isNew func(step) bool) (*stream, error) {
	file, err := os.CreateTemp(dir, "output")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // Output may hold secrets, so a kill must leave none of it.
	s := &stream{
		to: cmp.Or(to, io.Discard), isNew: isNew, file: file,
		grown: make(chan struct{}, 1), ending: make(chan struct{}), done: make(chan struct{}),
	}
	if s.terminal, err = imitateTerminal(to, s); err != nil {
		_ = file.Close()
		return nil, err
	}
	go s.follow()
	return s, nil
}

// input is what the client writes to.
func (s *stream) input() io.Writer {
	if s.terminal != nil {
		return s.terminal.clientEnd
	}
	return s
}

// Write never fails, since a client that cannot write may die with the state locked.
func (s *stream) Write(text []byte) (int, error) {
	written, err := s.file.Write(text)
	if err != nil {
		s.muted.Store(true)
		s.keepErr.CompareAndSwap(nil, &err)
	}
	s.size.Add(int64(written))
	s.notify()
	return len(text), nil
}

func (s *stream) notify() {
	select {
	case s.grown <- struct{}{}:
	default:
	}
}

// follow shows progress as it comes, and text before the result once it has waited too long.
func (s *stream) follow() {
	defer close(s.done)
	var overdue <-chan time.Time
	for {
		limit, grown := int64(0), false
		select {
		case <-s.ending:
			return
		case <-overdue:
			limit, overdue = s.resultStart(), nil
		case <-s.grown:
			grown = true
		}
		before := s.shown
		if s.passing.Load() {
			s.show(s.size.Load(), nil)
		} else {
			s.show(limit, &s.muted)
		}
		if s.shown == s.size.Load() {
			overdue = nil
		} else if grown && (overdue == nil || s.shown > before) {
			overdue = time.After(longestHold)
		}
	}
}

// resultStart returns the offset at which the held text starts to be the client's
// result, with the blank lines that lead up to it.
func (s *stream) resultStart() int64 {
	start, offset := s.shown, s.shown
	s.eachLine(s.shown, func(line []byte) bool {
		text := strings.TrimSpace(transcript.Plain(string(line)))
		if resultPattern.MatchString(text) {
			return false
		}
		offset += int64(len(line))
		if text != "" {
			start = offset
		}
		return true
	})
	return start
}

// show writes the lines that start before limit, and then those of progress that
// follow. It stops as soon as muted, which may be nil, is set.
func (s *stream) show(limit int64, muted *atomic.Bool) {
	out := bufio.NewWriter(s.to)
	s.eachLine(s.shown, func(line []byte) bool {
		step, isProgress := progress(line)
		if muted != nil && muted.Load() || !isProgress && s.shown >= limit {
			return false
		}
		if !isProgress || s.isNew(step) {
			_, _ = out.Write(line) // Flush returns the error.
		}
		s.shown += int64(len(line))
		return true
	})
	s.showErr = cmp.Or(s.showErr, out.Flush())
}

func (s *stream) eachLine(from int64, visit func(line []byte) (more bool)) {
	lines := bufio.NewReaderSize(io.NewSectionReader(s.file, from, s.size.Load()-from), 32<<10)
	for {
		line, _ := lines.ReadSlice('\n')
		if len(line) == 0 || !visit(line) {
			return
		}
	}
}

func (s *stream) end() error {
	s.endOnce.Do(func() {
		if s.terminal != nil {
			s.terminal.close()
		}
		close(s.ending)
		<-s.done
	})
	if err := s.keepErr.Load(); err != nil {
		return *err
	}
	return nil
}
