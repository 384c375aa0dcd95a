package registry

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// ErrNotFound is in the chain of an error when a host that works says that it
// does not have the thing asked for. An outage never matches it.
var ErrNotFound = errors.New("not found")

// ErrTooLarge is in the chain of an error when a reply passes one of the limits.
var ErrTooLarge = errors.New("too large")

// OutageError says that a host gave no usable answer.
type OutageError struct {
	Host   string
	Status int   // 0 if there was no HTTP status to blame
	Cause  error // may be nil if Status is set

	retryAfter time.Duration // what the host asked for, or 0
}

func (e *OutageError) Error() string {
	text := e.Host + " is unavailable"
	if e.Status != 0 {
		text += ": it answered " + statusText(e.Status)
	}
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	if e.retryAfter >= time.Second {
		text += fmt.Sprintf("; it asks to try again in %s", e.retryAfter.Round(time.Second))
	}
	return text
}

func (e *OutageError) Unwrap() error { return e.Cause }

// DeniedError says that a host answered 401 or 403.
type DeniedError struct {
	Host     string
	Status   int
	HadToken bool
	Reason   string // the host's own explanation, if it gave one
}

func (e *DeniedError) Error() string {
	text := fmt.Sprintf("%s refused the request with %s", e.Host, statusText(e.Status))
	if e.Reason != "" {
		text += ": " + e.Reason
	}
	switch {
	case e.Status == http.StatusForbidden && e.Reason != "":
		return text
	case e.HadToken:
		return text + "; check that the token for it is valid and has access"
	default:
		return text + "; no token was sent, so add credentials for it if it needs them"
	}
}

// VerifyError says that a package failed a check that the client would apply.
type VerifyError struct {
	Package Package
	Reason  string
}

func (e *VerifyError) Error() string {
	return fmt.Sprintf("%s failed verification: %s", e.Package, e.Reason)
}

// statusText leaves out the words for 404, which would read as if the package
// did not exist.
func statusText(status int) string {
	if text := http.StatusText(status); text != "" && status != http.StatusNotFound {
		return fmt.Sprintf("%d %s", status, text)
	}
	return fmt.Sprintf("status %d", status)
}
