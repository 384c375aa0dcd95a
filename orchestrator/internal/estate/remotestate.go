package estate

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/usertext"
)

// UnresolvedRead is a terraform_remote_state that could not be traced to a unit.
type UnresolvedRead struct {
	Name   string `json:"name"`
	Source string `json:"source"` // its file and line
	Why    string `json:"why"`
}

// location is where a backend keeps one workspace's state.
type location struct{ backend, store, key string }

func (l location) String() string { return l.backend + " state " + path.Join(l.store, l.key) }

// state is the one that an instance keeps for a workspace.
type state struct {
	instance  *Instance
	workspace string
	at        location
}

// inferEdges makes each target follow those whose state it reads.
func (e *Estate) inferEdges() {
	owners := map[location][]state{}
	for _, instance := range e.Instances() {
		for _, kept := range e.states(instance) {
			if others := owners[kept.at]; len(others) > 0 && others[0].instance.Targets[0].Unit != instance.Targets[0].Unit {
				instance.Targets[0].SharesStateWith = others[0].instance.Targets[0]
			}
			owners[kept.at] = append(owners[kept.at], kept)
		}
	}
	for _, unit := range e.Units {
		for _, dir := range e.moduleDirs(unit) {
			if module := e.moduleAt(dir); module != nil {
				for _, read := range module.RemoteStates {
					for _, target := range unit.Targets {
						e.addEdgeForRead(target, dir, read, owners)
					}
				}
			}
		}
	}
}

func (e *Estate) addEdgeForRead(target *Target, moduleDir string, read tfconfig.RemoteState, owners map[location][]state) {
	unit := target.Unit
	source := fmt.Sprintf("%s:%d", e.name(read.Position.File), read.Position.Line)
	// Whichever workspace is read, the unit is the one whose default state is there.
	at, why := e.locateState(read.Backend, read.Config, unit.Dir, "default")
	if why == "" && read.Backend == "local" && len(owners[at]) == 0 {
		// The path may start with path.module, which reads as ".".
		if inModule, _ := e.locateState(read.Backend, read.Config, moduleDir, "default"); len(owners[inModule]) > 0 {
			at = inModule
		}
	}
	if why == "" && len(owners[at]) == 0 {
		why = "no unit is known to keep " + at.String()
	}
	if why != "" {
		target.Unresolved = append(target.Unresolved, UnresolvedRead{Name: read.Name, Source: source, Why: why})
		return
	}
	for _, owner := range owners[at] {
		workspace := read.Workspace
		if owner.workspace != "default" {
			workspace = owner.workspace // the address is that workspace's own
		}
		needed := owner.instance.Targets
		if at := slices.IndexFunc(needed, func(other *Target) bool { return other.Workspace == cmp.Or(workspace, target.Workspace) }); at >= 0 {
			needed = needed[at : at+1]
		}
		for _, other := range needed {
			target.addEdge(Edge{To: other, Source: source, Inferred: true})
		}
	}
}

// states lists an instance's states, as far as their addresses are literal.
func (e *Estate) states(instance *Instance) (states []state) {
	unit := instance.Targets[0].Unit
	settings := tfconfig.Settings{Literal: map[string]string{}}
	if backend := unit.module.Backend; backend != nil {
		maps.Copy(settings.Literal, backend.Settings.Literal)
		settings.Computed = slices.Clone(backend.Settings.Computed)
	}
	for _, input := range instance.Targets[0].BackendConfig {
		for name, value := range input.settings() {
			settings.Literal[name] = value
			settings.Computed = slices.DeleteFunc(settings.Computed, func(computed string) bool { return computed == name })
		}
	}
	workspaces := []string{"default"}
	for _, target := range instance.Targets {
		if target.Workspace != "" && target.Workspace != "default" {
			workspaces = append(workspaces, target.Workspace)
		}
	}
	for _, workspace := range workspaces {
		if at, why := e.locateState(cmp.Or(unit.Backend, "local"), settings, unit.Dir, workspace); why == "" {
			states = append(states, state{instance, workspace, at})
		}
	}
	return states
}

// settings reads the strings of a -backend-config value. The client reports a
// file that is missing or broken.
func (i Input) settings() map[string]string {
	if !i.File {
		name, value, _ := strings.Cut(i.Value, "=")
		return map[string]string{name: value}
	}
	text, _ := usertext.ReadFile(i.Value)
	file, _ := hclsyntax.ParseConfig(text, i.Value, hcl.InitialPos)
	keys, _ := file.Body.JustAttributes()
	settings := map[string]string{}
	for name, key := range keys {
		if value, problems := key.Expr.Value(nil); !problems.HasErrors() && value.Type() == cty.String && !value.IsNull() {
			settings[name] = value.AsString()
		}
	}
	return settings
}

// locateState finds a workspace's state for a client that runs in dir, or says why it cannot.
func (e *Estate) locateState(backend string, settings tfconfig.Settings, dir, workspace string) (at location, why string) {
	get := func(name, fallback string) string {
		switch value := settings.Literal[name]; {
		case why != "":
		case settings.Opaque:
			why = "its config is computed"
		case slices.Contains(settings.Computed, name):
			why = "its " + name + " is computed"
		case value == "" && fallback == "":
			why = "it has no " + name
		default:
			return cmp.Or(value, fallback)
		}
		return ""
	}
	at.backend = backend
	named := workspace != "default"
	switch backend {
	case "":
		why = "its backend is computed"
	case "local":
		file := get("path", "terraform.tfstate")
		if named {
			file = filepath.Join(get("workspace_dir", "terraform.tfstate.d"), workspace, "terraform.tfstate")
		}
		file = PathFrom(dir, file)
		at.key = e.name(filepath.Join(e.resolve(filepath.Dir(file)), filepath.Base(file)))
	case "s3":
		at.store, at.key = get("bucket", ""), get("key", "")
		if named {
			at.key = path.Join(get("workspace_key_prefix", "env:"), workspace, at.key)
		}
	case "gcs":
		at.store, at.key = get("bucket", ""), path.Join(strings.Trim(get("prefix", "/"), "/"), workspace+".tfstate")
	case "azurerm":
		at.store, at.key = path.Join(get("storage_account_name", ""), get("container_name", "")), get("key", "")
		if named {
			at.key += "env:" + workspace
		}
	default:
		why = "the " + backend + " backend is not followed"
	}
	return at, why
}
