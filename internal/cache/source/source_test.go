package source

import (
	"errors"
	"io/fs"
	"net/http"
	"testing"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

func TestWhichFailuresAStoredAnswerMayStandInFor(t *testing.T) {
	for err, want := range map[error]bool{
		&registry.OutageError{Status: http.StatusServiceUnavailable}: true,
		&registry.DeniedError{Status: http.StatusForbidden}:          true,
		flight.ErrSlow: true,
		&registry.DeniedError{Status: http.StatusUnauthorized}: false,
		&registry.VerifyError{}:                                false,
		&registry.RedirectError{}:                              false,
		flight.ErrStopped:                                      false,
	} {
		if got := MayStandIn(t.Context(), err); got != want {
			t.Errorf("%#v gave %t", err, got)
		}
	}
}

func TestOnlyAMissIsNotCached(t *testing.T) {
	for search, want := range map[error]error{nil: ErrNotCached, fs.ErrNotExist: ErrNotCached, storage.ErrUnavailable: storage.ErrUnavailable} {
		if err := NotCached("it", search); !errors.Is(err, want) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v gave %v", search, err)
		}
	}
}
