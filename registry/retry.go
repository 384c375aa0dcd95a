package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

const (
	metadataTries = 3
	// archiveTries counts attempts in a row that made no headway.
	archiveTries = 5
	// maxRetryAfter is the longest pause that a host is granted. One that asks
	// for more gets no retry at all.
	maxRetryAfter = time.Minute
)

// lasting marks the cause of an outage that a prompt retry will not end.
type lasting struct{ error }

func (l lasting) Unwrap() error { return l.error }

// retrier decides whether, and when, one operation is tried again.
type retrier struct {
	client          *Client
	tries, failures int
}

func (c *Client) retrying(tries int) *retrier { return &retrier{client: c, tries: tries} }

// reset forgives past failures, after headway.
func (r *retrier) reset() { r.failures = 0 }

// after waits and returns nil if another attempt should follow err. Otherwise
// it returns the error to give up with.
func (r *retrier) after(ctx context.Context, err error) error {
	r.failures++
	asked, passing := r.passing(err)
	if !passing || r.failures >= r.tries || asked > maxRetryAfter {
		return err
	}
	backoff := r.client.options.RetryWait << (r.failures - 1)
	pause := max(asked, backoff/2+rand.N(backoff/2+1))
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause {
		return err
	}
	r.client.log.Debug("retrying", zap.Duration("after", pause), zap.Error(err))
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return err
		}
		return ctx.Err()
	}
}

// passing reports whether err may go away by itself, and the pause asked for.
func (r *retrier) passing(err error) (time.Duration, bool) {
	if denied, ok := errors.AsType[*DeniedError](err); ok {
		// The public registries' firewalls answer a stray 403 now and then.
		return 0, denied.Status == http.StatusForbidden && denied.Reason == "" && r.failures == 1
	}
	outage, ok := errors.AsType[*OutageError](err)
	if !ok {
		return 0, false
	}
	_, lasts := errors.AsType[lasting](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if dns, ok := errors.AsType[*net.DNSError](err); lasts || untrusted || ok && dns.IsNotFound {
		return 0, false
	}
	switch outage.Status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return outage.retryAfter, true
	default:
		return outage.retryAfter, outage.Status >= 500 && outage.Status != http.StatusNotImplemented
	}
}
