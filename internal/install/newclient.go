package install

import (
	"context"
	"errors"

	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// Prover measures the quirks of a release that tfcache does not know. It lives
// in package proof, which runs sessions of its own to do so.
type Prover interface {
	// Start begins the proof, and returns at once.
	Start(*client.Client)
	// Proven waits for it, and returns the client with the quirks that it found.
	Proven(context.Context, *client.Client) *client.Client
}

// proves is false with the fast init off, which is the way to run nothing but
// the user's own commands.
func (s *Session) proves() bool { return s.options.Prover != nil && s.options.FastInit }

// Proven returns the client as it is if its release is known, and else with its
// measured quirks, for which it may have to wait.
func (s *Session) Proven(ctx context.Context, c *client.Client) *client.Client {
	if !s.proves() {
		return c
	}
	return s.options.Prover.Proven(ctx, c)
}

// awaitProof returns the unit as its proven client sees it. The old one stays
// as it is, since the downloads that it started still use it.
func (u *unit) awaitProof(ctx context.Context) (*unit, error) {
	call := u.call
	call.Client = u.Proven(ctx, u.client)
	if call.Client == u.client {
		return u, nil
	}
	proven, err := u.newUnit(ctx, call)
	if err != nil {
		return nil, err
	}
	proven.clients = u.clients
	proven.read()
	return proven, nil
}

// FastInitOnly is [Session.Init] for the proof of a client. Where that would
// take the ordinary init, this returns the reason.
func (s *Session) FastInitOnly(ctx context.Context, call client.Call) (gaveUp string, _ error) {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return "", err
	}
	u.read()
	_, err = u.fastInit(ctx, u.predictProviders(ctx))
	if reason, ok := errors.AsType[resolve.FallbackReason](err); ok {
		return string(reason), nil
	}
	return "", err
}
