package evaluate

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// Call is a module block in one instance of a module.
type Call struct {
	tfconfig.Block
	// Dir is the local folder that it names, with no link resolved. It is empty
	// for a module that is downloaded, and if Err is set.
	Dir string
	// Module is nil unless Dir can be read.
	Module *tfconfig.Module
	// Err says why the call cannot be followed.
	Err error

	caller    *instance
	expanded  bool
	instances []Scope
	// keys holds the key of each instance, or is nil if they are not known.
	keys []cty.Value
}

// Calls returns the scope's module blocks, sorted by name.
func (s Scope) Calls() (calls []*Call) {
	for _, call := range s.module.Calls {
		calls = append(calls, s.callNamed(call.Name))
	}
	return calls
}

// callNamed returns nil if there is no such block.
func (i *instance) callNamed(name string) *Call {
	block, declared := i.module.Declarations().Calls[name]
	if call := i.calls[name]; call != nil || !declared {
		return call
	}
	if i.calls == nil {
		i.calls = map[string]*Call{}
	}
	call := &Call{Block: block, caller: i}
	i.calls[name] = call
	result := i.declared(block.Arguments["source"])
	source, known := tfconfig.Text(result.Value)
	switch local := (tfconfig.Call{Source: source}); {
	case !known:
		call.Err = result.Computed(fmt.Sprintf("the source of module %q", name))
	case i.depth >= tfconfig.MaxDepth || i.root.instances >= tfconfig.MaxCalls:
		call.Err = fmt.Errorf("module %q is nested too deep, or is one of too many", name)
	case local.Local():
		call.Dir = local.LocalDir(i.module.Dir)
	case filepath.IsAbs(source):
		call.Dir = filepath.Clean(source)
	}
	if call.Dir != "" {
		call.Module = i.root.Load(call.Dir)
	}
	return call
}

// Instances returns a scope inside each instance of the called module, or none if
// the module is not at hand. If count or for_each is not known, one stands for all.
func (c *Call) Instances() []Scope {
	if c.expanded || c.Module == nil {
		return c.instances
	}
	c.expanded = true
	outside := Scope{instance: c.caller}
	callers := []Scope{outside}
	for _, loop := range c.Loops() {
		over := outside.Value(loop.Over)
		turns, known := turnsOf(loop.Kind, over.Value, maxTurns)
		callers = nil
		keys := []cty.Value{}
		for _, turn := range turns {
			callers, keys = append(callers, outside.inTurn(loop, over, turn)), append(keys, turn.key)
		}
		if known {
			c.keys = keys
		}
	}
	for _, caller := range callers {
		c.instances = append(c.instances, Scope{instance: &instance{
			root: c.caller.root, module: c.Module, call: c, caller: caller, depth: c.caller.depth + 1,
		}})
	}
	c.caller.root.instances += len(callers)
	return c.instances
}

// Enter returns the scope inside a called module, which may be a downloaded one, as the client
// sees it when it installs modules. No instance exists then, so count and each are unknown.
func (s Scope) Enter(name string, module *tfconfig.Module) Scope {
	call := &Call{Block: s.module.Declarations().Calls[name], caller: s.instance}
	return Scope{instance: &instance{root: s.root, module: module, call: call, caller: Scope{instance: s.instance}, depth: s.depth + 1}}
}

// outputsOf returns what "module.<name>" stands for, with at least the outputs that traversals use.
func (i *instance) outputsOf(name string, traversals []hcl.Traversal) (result Result) {
	call := i.callNamed(name)
	if call == nil || call.Module == nil {
		return unknown
	}
	outputAt := 2
	if call.Repeats() {
		outputAt++
	}
	var wanted []string
	for _, traversal := range traversals {
		wanted = append(wanted, step(traversal, outputAt))
	}
	if slices.Contains(wanted, "") {
		wanted = slices.Sorted(maps.Keys(call.Module.Declarations().Outputs))
	}
	var objects []cty.Value
	for _, called := range call.Instances() {
		outputs := map[string]cty.Value{}
		for _, output := range wanted {
			if block, declared := called.module.Declarations().Outputs[output]; declared {
				outputs[output] = result.take(called.once(reference{kind: "output", name: output}, func() Result { return called.declared(block.Arguments["value"]) }))
			}
		}
		objects = append(objects, cty.ObjectVal(outputs))
	}
	return result.with(call.collect(objects))
}

// collect puts a value for each instance together as the client does: alone, in a list, or by key.
func (c *Call) collect(values []cty.Value) cty.Value {
	switch {
	case !c.Repeats() && len(values) == 1:
		return values[0]
	case c.keys == nil:
		return cty.DynamicVal
	case c.Arguments["for_each"] == nil:
		return cty.TupleVal(values)
	}
	byKey := map[string]cty.Value{}
	for at, key := range c.keys {
		name, _ := tfconfig.Text(key)
		byKey[name] = values[at]
	}
	return cty.ObjectVal(byKey)
}
