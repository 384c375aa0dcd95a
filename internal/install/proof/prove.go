package proof

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// prove runs every check. An error says nothing about the client.
func prove(ctx context.Context, s subject, scratch func() (string, error), checks []check) (Verdict, error) {
	verdict := Verdict{Quirks: s.client.Quirks}
	for _, c := range checks {
		c.guards.allow(&verdict.Quirks, true)
	}
	// A failure counts only if it comes twice: a client can be killed, or time out, by chance.
	failed, err := attempt(ctx, s, scratch, checks, &verdict.Quirks)
	if err == nil && len(failed) > 0 {
		again := slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return failed[c.name] == "" })
		failed, err = attempt(ctx, s, scratch, again, &verdict.Quirks)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return Verdict{}, err
	}
	for _, c := range checks {
		if detail := failed[c.name]; detail != "" {
			c.guards.allow(&verdict.Quirks, false)
			verdict.Failures = append(verdict.Failures, Failure{Check: c.name, Detail: string(detail), Effect: c.guards.effect})
		}
	}
	return verdict, nil
}

// attempt runs some checks side by side in a new sandbox, and returns the
// failures by name. All of them measure before any compares, since the fast
// paths need every quirk.
func attempt(ctx context.Context, s subject, scratch func() (string, error), some []check, quirks *client.Quirks) (_ map[string]misbehaviour, err error) {
	box := &sandbox{subject: s}
	if box.dir, err = scratch(); err != nil {
		return nil, err
	}
	defer os.RemoveAll(box.dir)
	if box.registry, err = startRegistry(s.client.Platform); err != nil {
		return nil, err
	}
	defer box.registry.close()
	if err := box.furnish(); err != nil {
		return nil, err
	}
	unreachable := box.reachSubject(ctx)
	trials := make([]*trial, len(some))
	for i, c := range some {
		trials[i] = &trial{sandbox: box, check: c, own: filepath.Join(box.dir, strconv.Itoa(i)), env: box.env, quirks: quirks, err: unreachable}
	}
	runStep(ctx, trials, func(c check) step { return c.measure })

	measured := *s.client
	measured.Quirks = *quirks
	store, err := cache.Open(ctx, cache.Options{Dir: filepath.Join(box.dir, "cache")})
	if err != nil {
		return nil, err
	}
	defer store.Close()
	session, err := install.Open(ctx, install.Options{
		Cache: store, Client: &measured, Processes: process.NewGroup(len(trials)), Env: box.env,
		FastInit: true, Transport: box.registry.mirror.Client().Transport,
	})
	if err != nil {
		return nil, err
	}
	defer session.Close()
	for _, t := range trials {
		t.measured, t.session = &measured, session
	}
	runStep(ctx, trials, func(c check) step { return c.compare })

	failed := map[string]misbehaviour{}
	for _, t := range trials {
		if fault, ok := errors.AsType[misbehaviour](t.err); ok {
			failed[t.check.name] = fault
		} else if t.err != nil {
			return nil, t.err
		}
	}
	return failed, nil
}

// runStep runs one step of every trial that has not failed yet.
func runStep(ctx context.Context, trials []*trial, stepOf func(check) step) {
	var group sync.WaitGroup
	for _, t := range trials {
		if do := stepOf(t.check); do != nil && t.err == nil {
			group.Go(func() { t.err = do(ctx, t) })
		}
	}
	group.Wait()
}
