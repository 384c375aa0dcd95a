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
// Terragrunt's come first, as the root modules that it would start a client in.
func (w *workbench) unitsToSurvey(ctx context.Context, e *estate.Estate) ([]survey.Unit, error) {
	targets, units, err := w.chooseWithTerragrunt(ctx, e)
	if err != nil {
		return nil, err
	}
	chosen := map[*estate.Unit][]*estate.Target{}
	for _, target := range targets {
		chosen[target.Unit] = append(chosen[target.Unit], target)
	}
	targets = estate.FirstOfEachUnit(targets)
	clients, err := w.pickClients(ctx, targets, []string{"providers"}, "")
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		first := w.environmentOf(target)
		unit := survey.Unit{Name: target.Unit.Name, Dir: target.Unit.Dir, Env: first.Env, Vars: first.Vars, VarFiles: first.VarFiles}
		unit.Client, unit.NoClient = clients.of(target)
		for _, other := range chosen[target.Unit][1:] {
			unit.OtherEnvironments = append(unit.OtherEnvironments, w.environmentOf(other))
		}
		unit.OmitsEnvironments = len(chosen[target.Unit]) < len(target.Unit.Targets)
		for _, setting := range target.BackendConfig {
			unit.BackendConfig = append(unit.BackendConfig, setting.Value)
		}
		units = append(units, unit)
	}
	return units, nil
}

// environmentOf returns the values that a target's client is given.
func (w *workbench) environmentOf(target *estate.Target) survey.Environment {
	environment := survey.Environment{Name: target.Name, Env: slices.Concat(w.Env, target.Env), Vars: target.VarArgs()}
	for _, file := range target.VarFiles {
		// A file of secrets is often absent, and only a computed source needs any.
		if file.Check() == nil {
			environment.VarFiles = append(environment.VarFiles, file.Value)
		}
	}
	return environment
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
