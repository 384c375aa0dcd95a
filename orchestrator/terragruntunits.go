package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/terragrunt"
)

// chooseWithTerragrunt is choose for an estate that may have Terragrunt's units. It
// returns those apart from the plain targets, each with its root module put together.
func (w *workbench) chooseWithTerragrunt(ctx context.Context, e *estate.Estate) (plain []*estate.Target, theirs []survey.Unit, err error) {
	if len(e.Terragrunt) == 0 {
		plain, err = w.choose(ctx, e)
		return plain, nil, err
	}
	scratch, err := w.cache.Scratch()
	if err != nil {
		return nil, nil, err
	}
	plain, units, err := w.readTerragrunt(ctx, e, scratch, w.processes)
	if err != nil {
		return nil, nil, err
	}
	theirs = make([]survey.Unit, len(units))
	assembled := make([]terragrunt.Assembled, len(units))
	var group sync.WaitGroup
	for i, unit := range units {
		group.Go(func() { theirs[i], assembled[i] = w.assemble(ctx, unit) })
	}
	group.Wait()
	w.assembled = append(w.assembled, assembled...)
	return plain, theirs, nil
}

// readTerragrunt chooses among an estate's units and Terragrunt's, and has Terragrunt evaluate its own.
func (o Options) readTerragrunt(ctx context.Context, e *estate.Estate, scratch string, processes *process.Group) ([]*estate.Target, []*terragrunt.Unit, error) {
	both, err := terragrunt.Open(ctx, e, terragrunt.Options{Env: o.Env, Scratch: scratch, Processes: processes, Offline: o.Offline})
	if err != nil {
		return nil, nil, err
	}
	changedOrNot := o
	changedOrNot.ChangedSince = ""
	targets, err := changedOrNot.choose(ctx, both.Estate)
	if err != nil {
		return nil, nil, err
	}
	units, plain := both.Read(ctx, targets)
	if o.ChangedSince != "" {
		o.Log.Warn("--changed-since takes all of Terragrunt's units, as their inputs cannot be traced")
		plain, _, err = o.keepChanged(ctx, e, plain)
	}
	return plain, units, err
}

// assemble readies one of Terragrunt's units for a survey, which fails if that cannot be done.
func (w *workbench) assemble(ctx context.Context, unit *terragrunt.Unit) (ready survey.Unit, root terragrunt.Assembled) {
	ready = survey.Unit{Name: unit.Name, Dir: unit.Dir, LockDir: unit.LockDir(), NoClient: unit.Err}
	if unit.Err != nil {
		return ready, root
	}
	ready.Env, ready.VarFiles = unit.Variables()
	choice, err := w.picker.ForCommand(ctx, client.Call{Dir: unit.Dir, Args: []string{"providers"}, Env: w.Env}, unit.Client())
	if choice.Warning != nil {
		w.Log.Warn(choice.Warning.Error())
	}
	if err == nil {
		root, err = unit.Assemble(ctx, choice.Client)
	}
	if ready.NoClient = err; err != nil {
		return ready, root
	}
	ready.Dir, ready.Client = root.Dir, choice.Client
	if unit.NeedsNetwork() {
		ready.RunnerSource = redact.Address(unit.RemoteSource())
	}
	for _, file := range unit.Unknown() {
		ready.Unseen = append(ready.Unseen, fmt.Sprintf("what %s needs, as that is generated from a dependency's outputs; give the dependency mock_outputs", file))
	}
	return ready, root
}

// outOfReach returns the error of the first unit that only a Terragrunt which can run could read.
func outOfReach(units []survey.Unit) error {
	at := slices.IndexFunc(units, func(unit survey.Unit) bool { return errors.Is(unit.NoClient, terragrunt.ErrOutOfReach) })
	if at < 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", units[at].Name, units[at].NoClient)
}
