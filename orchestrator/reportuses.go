package orchestrator

import (
	"context"
	"maps"
	"slices"

	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
	"github.com/tfcache/tfcache/orchestrator/internal/usereport"
)

func (o Options) reportsUses() bool { return o.Server != nil && !o.Offline && !o.NoUseReports }

// startUseReports tells the server what the units use, until finish is called.
func (o Options) startUseReports(ctx context.Context, base string, units func() []usereport.Unit) (finish func()) {
	if !o.reportsUses() {
		return func() {}
	}
	return usereport.Start(ctx, usereport.Options{Server: o.serverClient, Units: units, Base: base, Env: o.Env, Log: o.Log})
}

// startShimReport has an installed shim report its unit. One of exec's leaves a note
// instead, so that one connection serves all the units.
func (o Options) startShimReport(ctx context.Context, me *shim.Shim, root, dataDir string) (finish func()) {
	if me.Installed || !o.reportsUses() {
		return o.startUseReports(ctx, root, func() []usereport.Unit { return []usereport.Unit{installedIn(root, dataDir)} })
	}
	return func() {
		_ = me.Journal.Add(shim.Entry{Root: root, Packages: installedIn(root, dataDir).Packages}) // a report may be lost
	}
}

// installedIn reads what a root module uses. What cannot be read is for its client to complain of.
func installedIn(root string, dataDirs ...string) usereport.Unit {
	packages, _ := uses.Installed(root, dataDirs...)
	return usereport.Unit{Dir: root, Packages: packages}
}

// installedInUnits reads the units of some targets, each with all of its environments.
func (o Options) installedInUnits(targets []*estate.Target) (units []usereport.Unit) {
	for _, unit := range estate.UnitsOf(targets) {
		units = append(units, installedIn(unit.Dir, o.dataDirsOf(unit)...))
	}
	return units
}

// notedByShims returns each unit as the last shim that ran there left it.
func notedByShims(journal shim.Journal) []usereport.Unit {
	units := map[string]usereport.Unit{}
	for _, entry := range journal.Entries() {
		if entry.Root != "" {
			units[entry.Root] = usereport.Unit{Dir: entry.Root, Packages: entry.Packages, Runs: units[entry.Root].Runs + 1}
		}
	}
	return slices.Collect(maps.Values(units))
}
