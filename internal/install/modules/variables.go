package modules

import (
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// scope gives the values in one module. It is made on first use, as few sources need any.
// It is nil if the client takes no variable in a source, or tfcache cannot tell the values there.
type scope func() evaluate.Scope

// scopeOf is given a module once it has been read, and returns its scope.
type scopeOf func(*tfconfig.Module) scope

func noScope(*tfconfig.Module) scope { return nil }

// rootScope is the [scopeOf] the unit's root module.
func (u Unit) rootScope(module *tfconfig.Module) scope {
	if u.Variables == nil {
		return nil
	}
	return sync.OnceValue(func() evaluate.Scope {
		inputs := u.Variables()
		// No module's outputs exist when the client installs modules.
		inputs.Module, inputs.Load = module, func(string) *tfconfig.Module { return nil }
		return evaluate.Root(inputs)
	})
}

// inside is the [scopeOf] the module that one of this scope's calls leads to.
func (s scope) inside(name string) scopeOf {
	if s == nil {
		return noScope
	}
	return func(module *tfconfig.Module) scope {
		return sync.OnceValue(func() evaluate.Scope { return s().Enter(name, module) })
	}
}

// resolve fills in a source and a version that use variables or locals. If either is in
// doubt, the call stays computed. A wrong value could do no harm: the client works
// out its own, and replaces a module whose record does not fit that.
func (s scope) resolve(call tfconfig.Call) tfconfig.Call {
	if s == nil || !call.Computed {
		return call
	}
	arguments := s().Module().Declarations().Calls[call.Name].Arguments
	source, sourceKnown := s.text(arguments["source"])
	version, versionKnown := s.text(arguments["version"])
	if sourceKnown && versionKnown {
		call.Source, call.Version, call.Computed = source, version, false
	}
	return call
}

// text evaluates an argument, which is empty if it is missing or null.
func (s scope) text(expr hcl.Expression) (text string, known bool) {
	if expr == nil {
		return "", true
	}
	result := s().Value(expr)
	text, known = tfconfig.Text(result.Value)
	// Clients refuse a sensitive value here, so it must not reach the cache's records.
	return text, (known || result.Value.IsNull()) && !result.Sensitive
}
