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

// unitsToSurvey returns each chosen unit once: its workspaces share one init.
func (w *workbench) unitsToSurvey(ctx context.Context, e *estate.Estate) (units []survey.Unit, _ error) {
	targets, err := w.choose(ctx, e)
	for _, target := range slices.CompactFunc(targets, func(a, b *estate.Target) bool { return a.Unit == b.Unit }) {
		unit := survey.Unit{Name: target.Unit.Name, Dir: target.Unit.Dir, Client: w.client, Env: slices.Concat(w.Env, target.Env)}
		for _, file := range target.VarFiles {
			// A file of secrets is often absent, and only a computed source needs any.
			if file.Check() == nil {
				unit.VarFiles = append(unit.VarFiles, file.Value)
			}
		}
		for _, setting := range target.Unit.BackendConfig {
			unit.BackendConfig = append(unit.BackendConfig, setting.Value)
		}
		units = append(units, unit)
	}
	return units, err
}

// platforms returns those given, once each, or else the client's own.
func (w *workbench) platforms(given []registry.Platform) (all []registry.Platform) {
	for _, platform := range given {
		if !slices.Contains(all, platform) {
			all = append(all, platform)
		}
	}
	if all == nil {
		return []registry.Platform{w.client.Platform}
	}
	return all
}
