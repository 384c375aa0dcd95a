package orchestrator

import (
	"context"
	"time"

	"github.com/tfcache/tfcache/internal/fastplan"
	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// launch runs a client that may hold a state's lock, and so must be given time to end.
func (w *workbench) launch(ctx context.Context, call client.Call) (exit int, err error) {
	return w.processes.RunSheltered(ctx, call.Client.Command(call))
}

// launcher returns the function that starts a unit's commands, with the fast plan unless that is off.
func (w *workbench) launcher() fastplan.Launch {
	if w.PlainPlan {
		return w.launch
	}
	return w.planner(w.launch).Run
}

func (w *workbench) planner(launch fastplan.Launch) *fastplan.Planner {
	return &fastplan.Planner{Launch: launch, Records: records.In(w.cache.Local("")), Scratch: w.cache.Scratch, Configs: w.configs, Log: w.Log}
}

// planAsShim runs a shim's call with the fast plan, if it may.
func (w *workbench) planAsShim(ctx context.Context, call client.Call) (ran bool, exit int, err error) {
	if call.Client, err = w.clientFor(ctx, call); err != nil {
		return false, 1, err
	}
	call.Client = w.session.Proven(ctx, call.Client)
	plan := w.planner(func(ctx context.Context, call client.Call) (int, error) {
		command := call.Client.Command(call)
		// The client's own caller would not wait for a daemon that it leaves holding its output.
		command.WaitDelay = 5 * time.Second
		return w.processes.RunSheltered(ctx, command)
	}).Prepare(ctx, call)
	if plan == nil {
		return false, 1, nil
	}
	exit, err = plan.Run(ctx)
	return true, exit, err
}
