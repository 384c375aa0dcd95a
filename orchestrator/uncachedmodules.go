package orchestrator

import (
	"path/filepath"

	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// uncachedModules names the modules that the client fetched by itself. They are not
// in the cache, and a user should learn that before going offline.
func (w *workbench) uncachedModules(unit *survey.Survey) (calls []string) {
	cached, sources := map[[2]string]bool{}, map[registry.Digest]bool{}
	for _, m := range w.cache.Modules.Used() {
		if m.Version == "" {
			sources[m.ID] = true
		} else {
			cached[[2]string{m.Address, m.Version}] = true
		}
	}
	locations := registry.NewClient(registry.Options{})
	for _, call := range unit.RemoteCalls {
		record := call.Installed
		if record == nil || (tfconfig.Call{Source: record.Source}).Local() || filepath.IsAbs(call.Source) {
			continue
		}
		module, registered := unit.Client.Dialect().RegistryModule(record.Source)
		module.Package.Host, _ = unit.Resolver.Alias.Resolve(module.Package.Host) // an alias in doubt is not cached
		location, _ := locations.Location(record.Source)
		if commit, locked := location.AtCommit(unit.LockedCommit(call.Key, location)); locked && sources[commit.ID()] {
			continue // its tag may be gone
		}
		if registered && !cached[[2]string{module.Package.String(), record.Version}] || !registered && !sources[location.ID()] {
			calls = append(calls, "the module "+call.Key)
		}
	}
	return calls
}
