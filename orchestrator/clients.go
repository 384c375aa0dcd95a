package orchestrator

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// newPicker is for a command that opens no cache, and so remembers and installs no client.
func (o Options) newPicker() *pick.Picker {
	return pick.New(pick.Options{Path: o.ClientPath, Env: o.Env})
}

// clientFor returns the client for a call that is for no unit of an estate.
func (w *workbench) clientFor(ctx context.Context, call client.Call) (*client.Client, error) {
	choice, err := w.picker.For(ctx, call)
	if choice.Warning != nil {
		w.Log.Warn(choice.Warning.Error())
	}
	return choice.Client, err
}

// unitClients holds each target's client, or the reason why it has none. That
// fails the one unit, as a client that does not start would.
type unitClients map[*estate.Target]unitClient

type unitClient struct {
	pick.Choice
	err error
}

func (c unitClients) of(target *estate.Target) (*client.Client, error) {
	return c[target].Client, c[target].err
}

// pickClients chooses the client that is to run args in each target, and says
// which those are. An error is one that all units of some client would meet.
func (w *workbench) pickClients(ctx context.Context, targets []*estate.Target, args []string, chdir string) (unitClients, error) {
	picked := make([]unitClient, len(targets))
	var group errgroup.Group
	group.SetLimit(w.Parallelism)
	for i, target := range targets {
		call := client.Call{Dir: target.Unit.Dir, Args: args, Env: slices.Concat(w.Env, target.Env)}
		if chdir != "" {
			call.Dir = w.Dir
		}
		group.Go(func() error {
			picked[i].Choice, picked[i].err = w.picker.For(ctx, call)
			return nil
		})
	}
	_ = group.Wait() // picked has the errors

	clients, warned := unitClients{}, map[string]bool{}
	units := map[string][]*estate.Unit{} // by the client's name and version
	for i, target := range targets {
		clients[target] = picked[i]
		if warning := picked[i].Warning; warning != nil && !warned[warning.Error()] {
			warned[warning.Error()] = true
			w.Log.Warn(warning.Error())
		}
		if picked[i].err != nil {
			continue
		}
		name := picked[i].Client.String()
		if units[name] == nil {
			// This reads the client's CLI config, so that a mistake there is reported once.
			if _, err := w.session.Resolver(ctx, client.Call{Client: picked[i].Client, Dir: w.Dir, Env: client.Env(w.Env).WithoutArgs()}); err != nil {
				return nil, err
			}
		}
		units[name] = slices.Compact(append(units[name], target.Unit))
	}
	// A lone unit behaves like the client, which the user has named.
	if len(units) > 0 && (w.ClientPath == "" || len(targets) > 1) {
		w.console.Err.Print(describeClients(units))
	}
	return clients, nil
}

func describeClients(units map[string][]*estate.Unit) string {
	names := slices.Sorted(maps.Keys(units))
	if len(names) > 1 {
		for i, name := range names {
			names[i] = fmt.Sprintf("%s in %s", name, quantity.Count(len(units[name]), "unit"))
		}
	}
	return "Using " + strings.Join(names, ", ")
}
