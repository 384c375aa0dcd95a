package registry

import (
	"context"
	"errors"
	"io"
	"time"
)

// minProgress is the least that a reply must bring in each stall time-out, so that
// a host cannot hold a download for ever by trickling.
const minProgress = 16 << 10

var errStalled = errors.New("its reply stalled")

// watchdog ends one request when its reply stalls.
type watchdog struct {
	caller, watched context.Context
	cancel          context.CancelCauseFunc
	timer           *time.Timer
}

// watch returns the context for a request whose reply must begin in time.
func watch(ctx context.Context, startTimeout time.Duration) (context.Context, *watchdog) {
	watched, cancel := context.WithCancelCause(ctx)
	return watched, &watchdog{ctx, watched, cancel, time.AfterFunc(startTimeout, func() { cancel(errStalled) })}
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

// asOutage makes err the host's outage, unless the caller cancelled or the guard refused.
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
	return &watchedBody{body: body, watchdog: w, host: host, window: window, left: window}
}

// watchedBody counts only the time spent in Read, so a slow disk is no stall.
type watchedBody struct {
	body         io.ReadCloser
	watchdog     *watchdog
	host         string
	window, left time.Duration
	got          int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	start := time.Now()
	b.watchdog.timer.Reset(b.left)
	n, err := b.body.Read(p)
	b.watchdog.timer.Stop()
	b.left -= time.Since(start)
	b.got += n
	if b.got >= minProgress {
		b.got, b.left = 0, b.window
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.watchdog.explain(b.host, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.watchdog.stop()
	return b.body.Close()
}
