package estate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
)

const dataDirVariable = "TF_DATA_DIR"

// listEnvironments returns the environments that blocks give a unit, in the order written.
func (d describer) listEnvironments(unit *Unit, blocks []*unitBlock) (names []string, _ error) {
	for _, block := range blocks {
		key := block.keys["environments"]
		if key == nil {
			continue
		}
		entries, err := stringList(key, d.scope(unit, nil, asIs))
		if err != nil {
			return nil, err
		}
		d.gaveEnvironments[block] = d.gaveEnvironments[block] || len(entries) > 0
		for _, entry := range entries {
			if err := CheckEnvironmentName(entry.text); err != nil {
				return nil, fmt.Errorf("%s: environments: %w", entry.at, err)
			}
			switch at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, entry.text) }); {
			case at < 0:
				names = append(names, entry.text)
			case names[at] != entry.text:
				return nil, fmt.Errorf("%s: environments: %q and %q would share a data folder on a disk that ignores case", entry.at, names[at], entry.text)
			}
		}
	}
	return names, nil
}

// CheckEnvironmentName refuses a name that could not be that of a folder on every
// system, or be told from the workspace in a target's name.
func CheckEnvironmentName(name string) error {
	if strings.ContainsAny(name, `/\@:*?"<>|`) || strings.ContainsFunc(name, unicode.IsControl) || strings.TrimRight(name, ". ") != name {
		return remedy.Add(fmt.Errorf("%q cannot name an environment", name), `leave out / \ @ : * ? " < > | and any dot or space at the end`)
	}
	return nil
}

// checkEnvironmentsFound refuses an environments key that gave none to any unit.
// A mistake in its pattern would else run each unit without its backend's settings.
func (d describer) checkEnvironmentsFound(blocks []*unitBlock) error {
	for _, block := range blocks {
		if gave, evaluated := d.gaveEnvironments[block]; evaluated && !gave {
			return remedy.Add(fmt.Errorf("%s: environments is empty for every unit that %q matches", place(block.keys["environments"].Range), block.pattern),
				fmt.Sprintf("the pattern of discover starts from %s", d.Root))
		}
	}
	return nil
}

// dataDir is an environment's TF_DATA_DIR, for a client that would otherwise get env.
// It stays relative, as the client writes modules' paths into a saved plan.
func dataDir(env client.Env, environment string) string {
	return string(datadir.Dir(cmp.Or(env.Get(dataDirVariable), datadir.DefaultName)).OfEnvironment(environment))
}

// Twin returns another of the unit's environments that has the same state as t, or nil.
func (t *Target) Twin() *Target {
	for _, other := range t.Unit.Targets {
		if other.Instance != t.Instance && t.State == other.State && (t.State.Certain() || t.hasBackendInputsOf(other)) {
			return other
		}
	}
	return nil
}

// hasBackendInputsOf reports whether nothing that a backend's address can come from differs between two of a unit's targets.
func (t *Target) hasBackendInputsOf(other *Target) bool {
	if t.Unit.ComputesBackend() || slices.ContainsFunc(t.Supervision.Hooks, func(h hook.Hook) bool { return h.SetsEnv }) {
		return false // a variable, or what a hook prints, may tell them apart
	}
	return cmp.Or(t.Workspace, "default") == cmp.Or(other.Workspace, "default") &&
		slices.EqualFunc(t.BackendConfig, other.BackendConfig, func(a, b Input) bool { return a.Value == b.Value }) &&
		slices.Equal(client.Env(t.Env).Without(dataDirVariable), client.Env(other.Env).Without(dataDirVariable))
}

// InEnvironments keeps the targets whose environment matches any of the patterns.
// With no pattern it keeps all. One that matches no environment in scope is an error.
func (e *Estate) InEnvironments(targets []*Target, patterns []string) ([]*Target, error) {
	if len(patterns) == 0 {
		return targets, nil
	}
	wanted := map[string]bool{}
	for _, target := range e.Targets() {
		if target.Environment != "" {
			wanted[target.Environment] = false
		}
	}
	if len(wanted) == 0 {
		return nil, remedy.Add(errors.New("--env: no unit here has environments"), fmt.Sprintf(`list them in %s; "tfcache detect" looks for them`, FileName))
	}
	names := slices.Sorted(maps.Keys(wanted))
	for _, pattern := range patterns {
		found := false
		for _, name := range names {
			if name == pattern || doublestar.ValidatePattern(pattern) && matches(pattern, name) {
				wanted[name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("--env: %q matches no environment; those here are %s", pattern, strings.Join(names, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(targets), func(t *Target) bool { return !wanted[t.Environment] }), nil
}
