package detect

import (
	"slices"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// backendSettings are those by which a type of backend finds a state.
type backendSettings struct {
	// required must be given in the block or by -backend-config.
	required []string
	// naming tell one state from the others in the same store.
	naming []string
	// store say where the store is, but have a default or can come from the environment.
	store []string
}

var backends = map[string]backendSettings{
	"azurerm":    {required: []string{"storage_account_name", "container_name", "key"}, naming: []string{"key"}, store: []string{"resource_group_name"}},
	"consul":     {required: []string{"path"}, naming: []string{"path"}, store: []string{"address"}},
	"cos":        {required: []string{"bucket"}, naming: []string{"prefix", "key"}},
	"gcs":        {required: []string{"bucket"}, naming: []string{"prefix"}},
	"http":       {naming: []string{"address"}},
	"kubernetes": {required: []string{"secret_suffix"}, naming: []string{"secret_suffix"}, store: []string{"namespace"}},
	"local":      {naming: []string{"path", "workspace_dir"}},
	"oci":        {required: []string{"bucket", "namespace"}, naming: []string{"key"}},
	"oss":        {required: []string{"bucket"}, naming: []string{"prefix", "key"}},
	"pg":         {naming: []string{"schema_name"}, store: []string{"conn_str"}},
	"remote":     {store: []string{"organization", "hostname"}},
	"s3":         {required: []string{"bucket", "key"}, naming: []string{"key", "workspace_key_prefix"}},
}

// isBackendFile reports whether a file is meant for a unit's -backend-config. One that sets
// a backend's settings and does not say "backend" may yet be for variables of the same names.
func isBackendFile(f *inputFile, unit *estate.Unit, c configuration) bool {
	settings := backends[unit.Backend]
	if !f.setsAny(slices.Concat(settings.required, settings.naming, settings.store)) {
		return false
	}
	return saysBackend(f) || !f.isAutomatic() && !slices.ContainsFunc(f.sets, c.declares) || !f.isVarFile()
}

func saysBackend(f *inputFile) bool {
	return hasAnyWord(f.below, []string{"backend", "backends", "tfbackend"})
}

// lackedSettings returns the required settings that neither a unit's block nor any of the files has.
func lackedSettings(unit *estate.Unit, files []*inputFile) []string {
	return slices.DeleteFunc(slices.Clone(backends[unit.Backend].required), func(name string) bool {
		return blockSets(unit, name) || slices.ContainsFunc(files, func(f *inputFile) bool { return f.setsAny([]string{name}) })
	})
}

func blockSets(unit *estate.Unit, name string) bool {
	block := unit.Module().Backend.Settings
	return block.Literal[name] != "" || slices.Contains(block.Computed, name)
}

// suitsBackend reports whether a backend file can be given to a unit. One that other units
// can have too must not name the state, and must bring something that the block lacks.
func suitsBackend(c candidate, unit *estate.Unit) bool {
	settings := backends[unit.Backend]
	brings := func(name string) bool { return slices.Contains(c.sets, name) && !blockSets(unit, name) }
	return !c.shared || !c.setsAny(settings.naming) && slices.ContainsFunc(slices.Concat(settings.required, settings.store), brings)
}
