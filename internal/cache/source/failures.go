package source

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tfcache/tfcache/registry"
)

// A failure is remembered until the same download succeeds, within these bounds.
const (
	maxFailures = 20
	failureLife = time.Hour
)

// Download names a provider's package or a version of a registry's module.
type Download struct {
	Package         registry.Package
	Module, Version string
}

// Failure is a download that did not succeed.
type Failure struct {
	Download
	At  time.Time
	Err error
}

type failures struct {
	mu     sync.Mutex
	latest []Failure // newest first
}

// NoteOutcome remembers why a download failed, or with a nil error forgets that it
// did. A package that does not exist is no failure.
func (s *Sources) NoteOutcome(ctx context.Context, download Download, err error) {
	_, redirected := errors.AsType[*registry.RedirectError](err)
	if ctx.Err() != nil || redirected || errors.Is(err, registry.ErrNotFound) || errors.Is(err, ErrNotCached) || errors.Is(err, errors.ErrUnsupported) {
		return
	}
	f := &s.failures
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = slices.DeleteFunc(f.latest, func(old Failure) bool { return old.Download == download })
	if err != nil {
		f.latest = slices.Insert(f.latest[:min(len(f.latest), maxFailures-1)], 0, Failure{download, s.store.Now(), err})
	}
}

// Failures lists the downloads of the last hour that have not succeeded since, newest first.
func (s *Sources) Failures() []Failure {
	s.failures.mu.Lock()
	defer s.failures.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.failures.latest), func(f Failure) bool { return s.store.Now().Sub(f.At) > failureLife })
}
