// Package holdback lets a command be run again without the user seeing two results.
//
// A plan can take minutes, so its lines of progress are shown as they come, and
// a later run does not repeat them. Everything else is held back until the
// caller knows that this run is the one that counts.
package holdback

import (
	"errors"
	"io"
	"maps"
	"os"
	"sync"
)

// Output is where one command's runs write, one run after another.
type Output struct {
	stdout, stderr io.Writer
	dir            string

	diskFailed bool

	mu    sync.Mutex
	shown map[step]int // by all runs so far
}

// New returns an Output that keeps held text in nameless files in dir.
func New(stdout, stderr io.Writer, dir string) *Output {
	return &Output{stdout: stdout, stderr: stderr, dir: dir, shown: map[step]int{}}
}

// NeedsFilter reports whether the last run should go through Begin too. It need not
// if there is no progress to repeat, and must not if its text could be lost.
func (o *Output) NeedsFilter() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.shown) > 0 && !o.diskFailed
}

// Run is the output of one run.
type Run struct {
	// Stdout and Stderr are for the client. Each is a terminal if the real stream is.
	Stdout, Stderr io.Writer

	output  *Output
	earlier map[step]int // what earlier runs showed and this one has yet to repeat
	streams []*stream
}

// Begin starts a run. The caller must close it.
func (o *Output) Begin() (_ *Run, err error) {
	r := &Run{output: o, earlier: maps.Clone(o.shown)}
	r.Stdout, err = r.open(o.stdout)
	r.Stderr = r.Stdout // Text that goes to one place keeps its order.
	if err == nil && !sameFile(o.stdout, o.stderr) {
		r.Stderr, err = r.open(o.stderr)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Run) open(to io.Writer) (io.Writer, error) {
	s, err := newStream(to, r.output.dir, r.isNew)
	if err != nil {
		return nil, err
	}
	r.streams = append(r.streams, s)
	return s.input(), nil
}

func sameFile(a, b io.Writer) bool {
	first, firstErr := stat(a)
	second, secondErr := stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func stat(w io.Writer) (os.FileInfo, error) {
	file, _ := w.(*os.File)
	return file.Stat() // A nil file gives an error.
}

// isNew counts a step, and reports whether it should be shown.
func (r *Run) isNew(s step) bool {
	r.output.mu.Lock()
	defer r.output.mu.Unlock()
	if r.earlier[s] > 0 {
		r.earlier[s]--
		return false
	}
	r.output.shown[s]++
	return true
}

// Mute holds back the rest of a run that will not count, even its progress.
func (r *Run) Mute() {
	for _, s := range r.streams {
		s.muted.Store(true)
	}
}

// PassThrough holds nothing back from now on, for a run that is sure to be the last.
func (r *Run) PassThrough() {
	for _, s := range r.streams {
		s.passing.Store(true)
		s.notify()
	}
}

// End is called once the client has exited. It returns an error if some of the
// output could not be kept.
func (r *Run) End() (err error) {
	for _, s := range r.streams {
		err = errors.Join(err, s.end())
	}
	r.output.diskFailed = err != nil
	return err
}

// Lines calls visit with each line of an ended run. A long line comes in pieces.
func (r *Run) Lines(visit func(line []byte)) {
	for _, s := range r.streams {
		s.eachLine(0, func(line []byte) bool {
			visit(line)
			return true
		})
	}
}

// Release shows what was held back of an ended run, muted or not.
func (r *Run) Release() (err error) {
	for _, s := range r.streams {
		s.show(s.size.Load(), nil)
		err = errors.Join(err, s.showErr)
	}
	return err
}

// Close drops whatever has not been shown.
func (r *Run) Close() {
	for _, s := range r.streams {
		_ = s.end()
		_ = s.file.Close()
	}
}
