package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"
)

const (
	metadataTries = 3
	// archiveTries counts attempts in a row that made no progress.
	archiveTries = 5
	// maxRetryAfter is the longest pause that a host is granted. One that asks
	// for more gets no retry at all.
	maxRetryAfter = time.Minute
)

// permanent marks the cause of an outage that a prompt retry will not end.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// retry repeats attempt until it succeeds, fails for good, or has failed tries
// times in a row. An attempt calls progressed to have that count start again.
func (c *Client) retry(ctx context.Context, tries int, attempt func(progressed func()) error) error {
	// Each pause is between half and all of RetryWait, doubled for each failure before it.
	schedule := &retrySchedule{tries: tries, pauses: backoff.ExponentialBackOff{
		InitialInterval: c.options.RetryWait * 3 / 4, RandomizationFactor: 1.0 / 3, Multiplier: 2, MaxInterval: time.Hour,
	}}
	schedule.deadline, _ = ctx.Deadline()
	_, _ = backoff.Retry(ctx, func() (struct{}, error) {
		schedule.err = attempt(schedule.Reset)
		return struct{}{}, schedule.err
	}, backoff.WithBackOff(schedule), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, pause time.Duration) {
		c.log.Debug("retrying", zap.Duration("after", pause), zap.Error(err))
	}))
	// A caller whose time ran out is told why the attempts failed. One who left is not.
	if _, transient := schedule.transient(); transient && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return schedule.err
}

// retrySchedule is a [backoff.BackOff] that goes by the last attempt's error.
type retrySchedule struct {
	pauses          backoff.ExponentialBackOff
	deadline        time.Time // zero if there is none
	tries, failures int
	err             error
}

func (s *retrySchedule) Reset() {
	s.failures = 0
	s.pauses.Reset()
}

func (s *retrySchedule) NextBackOff() time.Duration {
	s.failures++
	asked, transient := s.transient()
	pause := max(asked, s.pauses.NextBackOff())
	if !transient || s.failures >= s.tries || asked > maxRetryAfter || !s.deadline.IsZero() && time.Until(s.deadline) < pause {
		return backoff.Stop
	}
	return pause
}

// transient reports whether the error may go away by itself, and the pause that
// the host asked for.
func (s *retrySchedule) transient() (retryAfter time.Duration, ok bool) {
	if denied, ok := errors.AsType[*DeniedError](s.err); ok {
		// The public registries' firewalls answer a stray 403 now and then.
		return 0, denied.Status == http.StatusForbidden && denied.Reason == "" && s.failures == 1
	}
	outage, isOutage := errors.AsType[*OutageError](s.err)
	_, isPermanent := errors.AsType[permanent](s.err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](s.err)
	dns, fromDNS := errors.AsType[*net.DNSError](s.err)
	if !isOutage || isPermanent || untrusted || fromDNS && dns.IsNotFound {
		return 0, false
	}
	switch outage.Status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return outage.retryAfter, true
	default:
		return outage.retryAfter, outage.Status >= 500 && outage.Status != http.StatusNotImplemented
	}
}
