package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

type (
	// UsesQuestion chooses among uses, by an address and by rules that would stop them.
	UsesQuestion = uses.Question
	// UsesAnswer lists uses, as "tfcache uses --json" prints them.
	UsesAnswer = uses.Answer
)

// Uses lists the units that use a provider or a module. With a Server, it lists those
// that were reported there. Otherwise it reads the chosen units, and changes nothing.
func Uses(ctx context.Context, options Options, question UsesQuestion) (UsesAnswer, error) {
	filter, err := question.Parse()
	if err != nil {
		return UsesAnswer{}, err
	}
	o, err := options.withDefaults()
	if err != nil {
		return UsesAnswer{}, err
	}
	if o.Server != nil {
		return o.askServerForUses(ctx, question)
	}
	all, err := o.usesInEstate(ctx)
	return UsesAnswer{Uses: filter.Apply(all)}, err
}

func (o Options) askServerForUses(ctx context.Context, question uses.Question) (uses.Answer, error) {
	if o.Offline || o.Dir != "." || len(o.Filters)+len(o.Environments) > 0 || o.ChangedSince != "" {
		return uses.Answer{}, remedy.Add(errors.New("--offline, --dir, --filter, --env and --changed-since are for the units on this machine, and --server answers for all"),
			`leave them out, or give --server ""`)
	}
	server, err := o.serverClient(ctx)
	if err != nil {
		return uses.Answer{}, err
	}
	return server.Uses(ctx, question)
}

// usesInEstate fails if any unit cannot be read, since a list that lacks one would mislead.
func (o Options) usesInEstate(ctx context.Context) (all []uses.Use, failures error) {
	picker, configs := o.newPicker(), new(tfconfig.Memo)
	e, err := o.loadEstate(ctx, picker, configs, "")
	if err != nil {
		return nil, err
	}
	add := func(name string, found []uses.Use, err error) {
		for _, use := range found {
			use.Unit = name
			all = append(all, use)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	targets, err := o.usesUnderTerragrunt(ctx, e, picker, add)
	if err != nil {
		return nil, err
	}
	for _, unit := range estate.UnitsOf(targets) {
		found, err := uses.Of(unit.Dir, &tfconfig.Search{Dialect: picker.Dialect(ctx, unit.Dir), Memo: configs}, o.dataDirsOf(unit)...)
		add(unit.Name, found, err)
	}
	return all, failures
}

// dataDirsOf returns the data folder of each of a unit's environments.
func (o Options) dataDirsOf(unit *estate.Unit) (dirs []string) {
	for _, target := range estate.FirstOfEachInstance(unit.Targets) {
		if _, dir, err := (client.Call{Dir: unit.Dir, Env: slices.Concat(o.Env, target.Env)}).Folders(client.Args{}); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
