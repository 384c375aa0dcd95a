package orchestrator

import (
	"context"
	"slices"

	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/registry"
)

func (w *workbench) surveyor() (*survey.Surveyor, error) {
	scratch, err := w.cache.Scratch()
	return &survey.Surveyor{Session: w.session, Configs: w.configs, Scratch: scratch}, err
}

// unitsToSurvey returns each chosen unit once, as its first chosen environment has it: all share one lock file.
// It leaves out Terragrunt's, whose configuration only Terragrunt knows.
func (w *workbench) unitsToSurvey(ctx context.Context, e *estate.Estate) (units []survey.Unit, _ error) {
	targets, err := w.choose(ctx, e)
	if err != nil {
		return nil, err
	}
	targets = estate.FirstOfEachUnit(targets)
	targets = slices.DeleteFunc(targets, func(t *estate.Target) bool { return slices.Contains(e.Terragrunt, t.Unit.Name) })
	clients, err := w.pickClients(ctx, targets, []string{"providers"}, "")
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		unit := survey.Unit{Name: target.Unit.Name, Dir: target.Unit.Dir, Env: slices.Concat(w.Env, target.Env), Vars: target.VarArgs()}
		unit.Client, unit.NoClient = clients.of(target)
		for _, file := range target.VarFiles {
			// A file of secrets is often absent, and only a computed source needs any.
			if file.Check() == nil {
				unit.VarFiles = append(unit.VarFiles, file.Value)
			}
		}
		for _, setting := range target.BackendConfig {
			unit.BackendConfig = append(unit.BackendConfig, setting.Value)
		}
		units = append(units, unit)
	}
	return units, nil
}

// distinct returns the given platforms, once each.
func distinct(given []registry.Platform) (all []registry.Platform) {
	for _, platform := range given {
		if !slices.Contains(all, platform) {
			all = append(all, platform)
		}
	}
	return all
}
