package estate

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/stateaddr"
)

// Instance is a unit in one environment, or the whole of a unit that has none.
// It has one data folder, one init and one place in the order.
type Instance struct {
	// Name is the unit's, with "@environment" if it has one.
	Name string
	// Targets has one entry for each of its workspaces, and at least one.
	Targets []*Target
}

// Target is a unit in one environment and one workspace: what a command is run on.
type Target struct {
	Unit     *Unit
	Instance *Instance
	// Name is like "app", "app@dev" for an environment, "app@blue" for a workspace,
	// or "app@dev@blue" for one of an environment's several workspaces.
	Name string
	// Environment and Workspace are empty unless tfcache.hcl lists some.
	Environment, Workspace string

	// Env holds "NAME=value" entries to add. It has an environment's TF_DATA_DIR,
	// and never TF_WORKSPACE.
	Env      []string
	VarFiles []Input
	// Vars come after VarFiles, and so win.
	Vars map[string]cty.Value
	// BackendConfig holds values for -backend-config. An instance's targets all have the same.
	BackendConfig []Input

	Supervision Supervision

	// After lists the targets that it depends on, sorted by name.
	After []Edge
	// Unresolved are its reads of remote state that gave no edge.
	Unresolved []UnresolvedRead
	// State is the address of its own state, which is zero if it cannot be worked out.
	State stateaddr.Address
	// Reads are all its reads of remote state.
	Reads []Read
	// SharesStateWith is another target whose backend names the same state, or nil.
	SharesStateWith *Target

	watch    []string // patterns
	notAfter []*Target
}

// Input is a file, or a backend's "key=value", that tfcache.hcl gives a unit.
type Input struct {
	// Value is an absolute path if File is set.
	Value string
	File  bool
	// Source is the place in tfcache.hcl that names it.
	Source string
}

// Variant tells a unit's targets apart: it is what follows the unit's name and
// its "@", if anything does. It can be part of a file's name.
func (t *Target) Variant() string {
	return strings.TrimPrefix(strings.TrimPrefix(t.Name, t.Unit.Name), "@")
}

// Place tells its instance from every other on this machine, whichever folder a
// run starts from. It is the unit's folder, with "@environment" if it has one.
func (t *Target) Place() string { return qualified(t.Unit.Dir, t.Environment) }

// VarArgs returns Vars as values for -var, sorted by name. The client takes a
// string as it is, unless the variable's type is any, and reads a list or an object as HCL.
func (t *Target) VarArgs() (args []string) {
	for _, name := range slices.Sorted(maps.Keys(t.Vars)) {
		if value := t.Vars[name]; value.Type() == cty.String && !t.Unit.variableTakesAny(name) {
			args = append(args, name+"="+value.AsString())
		} else {
			args = append(args, name+"="+string(hclwrite.TokensForValue(value).Bytes()))
		}
	}
	return args
}

func (u *Unit) variableTakesAny(name string) bool {
	kind := u.module.Declarations().Variables[name].Arguments["type"]
	return kind != nil && hcl.ExprAsKeyword(kind) == "any"
}

// FirstOfEachUnit returns one target for each unit, of targets that are sorted by unit.
func FirstOfEachUnit(targets []*Target) []*Target {
	return slices.CompactFunc(slices.Clone(targets), func(a, b *Target) bool { return a.Unit == b.Unit })
}

// FirstOfEachInstance returns one target for each instance, of targets in the estate's own order.
func FirstOfEachInstance(targets []*Target) []*Target {
	return slices.CompactFunc(slices.Clone(targets), func(a, b *Target) bool { return a.Instance == b.Instance })
}

// UnitsOf returns the units of targets that are sorted by unit, each once.
func UnitsOf(targets []*Target) (units []*Unit) {
	for _, target := range FirstOfEachUnit(targets) {
		units = append(units, target.Unit)
	}
	return units
}

// InstancesOf returns the instances of targets in the estate's own order, each once.
func InstancesOf(targets []*Target) (instances []*Instance) {
	for _, target := range FirstOfEachInstance(targets) {
		instances = append(instances, target.Instance)
	}
	return instances
}
