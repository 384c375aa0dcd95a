package registry

import (
	"context"
	"errors"
	"io"
	"time"
)

// headway is the least that a reply must bring in each stall time-out, so that
// a host cannot hold a download for ever by trickling.
const headway = 16 << 10

var errStalled = errors.New("its reply stalled")

// watchdog ends one request when its reply stalls.
type watchdog struct {
	caller, watched context.Context
	cancel          context.CancelCauseFunc
	timer           *time.Timer
}

// watch returns the context for a request whose reply must begin in time.
func watch(ctx context.Context, patience time.Duration) (context.Context, *watchdog) {
	watched, cancel := context.WithCancelCause(ctx)
	return watched, &watchdog{ctx, watched, cancel, time.AfterFunc(patience, func() { cancel(errStalled) })}
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain turns a transport's error into one of this package's.
func (w *watchdog) explain(host string, err error) error {
	if errors.Is(context.Cause(w.watched), errStalled) {
		err = errStalled
	}
	return asOutage(w.caller, host, err)
}

// asOutage blames the host for err, unless the caller left or the guard objected.
func asOutage(ctx context.Context, host string, err error) error {
	if guarded, ok := errors.AsType[*GuardError](err); ok {
		return guarded
	}
	if _, ok := errors.AsType[*OutageError](err); ok {
		return err
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return &OutageError{Host: host, Cause: err}
}

// follow goes on to watch the reply's body.
func (w *watchdog) follow(body io.ReadCloser, host string, window time.Duration) io.ReadCloser {
	w.timer.Stop()
	return &watchedBody{body: body, dog: w, host: host, window: window, left: window}
}

// watchedBody counts only the time spent in Read, so a slow disk is no stall.
type watchedBody struct {
	body         io.ReadCloser
	dog          *watchdog
	host         string
	window, left time.Duration
	got          int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	start := time.Now()
	b.dog.timer.Reset(b.left)
	n, err := b.body.Read(p)
	b.dog.timer.Stop()
	b.left -= time.Since(start)
	if b.got += n; b.got >= headway {
		b.got, b.left = 0, b.window
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.dog.explain(b.host, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.dog.stop()
	return b.body.Close()
}
