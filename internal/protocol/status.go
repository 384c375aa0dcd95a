package protocol

import (
	"errors"
	"fmt"
	"net/http"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/registry"
)

// statusCallerLeft is nginx's code for a request that nobody waits for any more.
// It keeps those out of the counts of the server's own failures.
const statusCallerLeft = 499

// statusError is a failure that has chosen its own status.
type statusError struct {
	status int
	error
}

// WithStatus makes [StatusOf] give that status for err.
func WithStatus(status int, err error) error { return statusError{status, err} }

// Malformed marks an error in the request itself.
func Malformed(err error) error { return WithStatus(http.StatusBadRequest, err) }

// Unserved is a registry that the server does not answer for. It counts as not
// found, which sends a plain client on to its next installation method.
type Unserved svchost.Hostname

func (u Unserved) Error() string {
	return fmt.Sprintf("this server does not answer for %s; its operator can add it with --allow-host", svchost.Hostname(u).ForDisplay())
}

// Unwrap makes it match [registry.ErrNotFound].
func (Unserved) Unwrap() error { return registry.ErrNotFound }

// StatusOf gives a failure's status. What an origin did wrong is a 502, even a
// refusal: the caller's token is not the one at fault. Trouble with this machine
// or its bucket is a 503, since another replica or a later try may do better.
func StatusOf(err error) int {
	if chosen, ok := errors.AsType[statusError](err); ok {
		return chosen.status
	}
	switch {
	case errors.Is(err, rights.ErrHidden):
		return http.StatusNotFound
	case errors.Is(err, rights.ErrRefused), is[*rules.Refusal](err), is[*rules.Wait](err):
		return http.StatusForbidden
	case errors.Is(err, rights.ErrUndecided):
		return http.StatusServiceUnavailable
	case filesys.OutOfDescriptors(err): // that keeps origins out of reach too
		return http.StatusServiceUnavailable
	case is[*registry.OutageError](err), is[*registry.DeniedError](err), is[*registry.VerifyError](err),
		is[*registry.GuardError](err), errors.Is(err, registry.ErrTooLarge):
		return http.StatusBadGateway
	case filesys.Failed(err), is[staging.WriteError](err), is[store.BucketError](err):
		return http.StatusServiceUnavailable
	case isMissing(err):
		return http.StatusNotFound
	default:
		return http.StatusInternalServerError
	}
}

// isMissing reports whether the package does not exist, as opposed to a failure to
// find out. Offline, what is not cached does not exist.
func isMissing(err error) bool {
	return errors.Is(err, registry.ErrNotFound) || errors.Is(err, cache.ErrNotCached)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
