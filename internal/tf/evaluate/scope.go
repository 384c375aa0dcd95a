// Package evaluate works out a configuration's expressions without a client, a
// provider or a state: from variables, local values, module calls and files. What
// needs more is unknown, never a guess. Nothing is evaluated until it is asked for.
package evaluate

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Inputs are what a client is given in a root module.
type Inputs struct {
	Module    *tfconfig.Module
	Workspace string
	Env       client.Env
	// Flags returns the command's flags, of which -var and -var-file count.
	Flags func() []client.Flag
	// Load returns the configuration in a folder, or nil if it cannot be read. The
	// module's Dir has its links resolved.
	Load func(dir string) *tfconfig.Module
}

// root is what the module instances of one configuration share.
type root struct {
	Inputs
	given     *givenVariables // read on first use
	functions *hcl.EvalContext
	instances int
}

// instance is one instance of a module.
type instance struct {
	root   *root
	module *tfconfig.Module
	// call is nil in the root module. Its arguments are evaluated in caller.
	call   *Call
	caller Scope
	depth  int

	values map[reference]Result
	calls  map[string]*Call
}

// reference names a variable, a local value or an output of a module.
type reference struct{ kind, name string }

// Scope is a place in which expressions are evaluated: an instance of a module, and
// one turn of each loop around them. It is not safe for concurrent use.
type Scope struct {
	*instance
	names map[string]Result
}

// Root returns the scope of a root module.
func Root(inputs Inputs) Scope {
	return Scope{instance: &instance{root: &root{Inputs: inputs}, module: inputs.Module}}
}

// Module is the scope's configuration.
func (s Scope) Module() *tfconfig.Module { return s.module }

// Address is like "module.a.module.b.", without instance keys. It is empty in the root module.
func (s Scope) Address() string {
	if s.call == nil {
		return ""
	}
	return s.caller.Address() + "module." + s.call.Name + "."
}

// Value evaluates an expression of the scope's module.
func (s Scope) Value(expr hcl.Expression) Result {
	var result Result
	ctx := s.functionsFor(expr)
	ctx.Variables = map[string]cty.Value{}
	for kind, traversals := range byRootName(expr.Variables()) {
		ctx.Variables[kind] = result.take(s.named(kind, traversals))
	}
	value, diags := userfile.Evaluate(expr, ctx)
	if result.Value = value; diags.HasErrors() || isHuge(value) {
		// What comes with an error may be known and yet wrong, like a string with a part left out.
		result.Value, result.Failed = cty.DynamicVal, diags.HasErrors() && userfile.OverLimit(diags) == nil
	}
	return result
}

// isHuge stops a chain of values of which each doubles the last.
func isHuge(value cty.Value) bool {
	const maxText = 4 << 20
	parts, text := 0, 0
	for _, part := range cty.DeepValues(value) {
		if parts++; part.Type() == cty.String && part.IsKnown() && !part.IsNull() {
			text += len(part.AsString())
		}
		if parts > maxElements || text > maxText {
			return true
		}
	}
	return false
}

func byRootName(traversals []hcl.Traversal) map[string][]hcl.Traversal {
	groups := map[string][]hcl.Traversal{}
	for _, traversal := range traversals {
		groups[traversal.RootName()] = append(groups[traversal.RootName()], traversal)
	}
	return groups
}

// step returns the name at one place in a reference, or "" if it is shorter.
func step(traversal hcl.Traversal, at int) string {
	if at >= len(traversal) {
		return ""
	}
	return tfconfig.StepName(traversal[at])
}

// named returns what a name like "var" stands for, with only the members that traversals use.
func (s Scope) named(kind string, traversals []hcl.Traversal) (result Result) {
	if value, bound := s.names[kind]; bound {
		return value
	}
	members := map[string]cty.Value{}
	for _, traversal := range traversals {
		name := step(traversal, 1)
		if _, done := members[name]; done {
			continue
		}
		var member Result
		switch {
		case name == "":
			return unknown
		case kind == "var":
			member = s.once(reference{kind: kind, name: name}, func() Result { return s.variable(name) })
		case kind == "local":
			member = s.once(reference{kind: kind, name: name}, func() Result { return s.declared(s.module.Declarations().Locals[name]) })
		case kind == "module":
			member = s.outputsOf(name, slices.DeleteFunc(slices.Clone(traversals), func(t hcl.Traversal) bool { return step(t, 1) != name }))
		default:
			member = Result{Value: s.builtIn(kind + "." + name)}
		}
		members[name] = result.take(member)
	}
	result.Value = cty.ObjectVal(members)
	return result
}

func (i *instance) builtIn(name string) cty.Value {
	switch name {
	case "path.root":
		return cty.StringVal(".")
	case "path.cwd":
		return cty.StringVal(filepath.ToSlash(i.root.Module.Dir))
	case "path.module":
		dir, err := filepath.Rel(i.root.Module.Dir, i.module.Dir)
		if err != nil {
			dir = i.module.Dir
		}
		return cty.StringVal(filepath.ToSlash(dir))
	case "terraform.workspace", "tofu.workspace":
		return cty.StringVal(cmp.Or(i.root.Workspace, "default"))
	}
	return cty.DynamicVal // a resource, a data source, or what only an apply knows
}

// once remembers a value. One that depends on itself finds itself unknown.
func (i *instance) once(ref reference, evaluate func() Result) Result {
	if result, known := i.values[ref]; known {
		return result
	}
	if i.values == nil {
		i.values = map[reference]Result{}
	}
	i.values[ref] = unknown
	result := evaluate()
	i.values[ref] = result
	return result
}

// declared evaluates an expression that is outside any loop, and that may be missing.
func (i *instance) declared(expr hcl.Expression) Result {
	if expr == nil {
		return unknown
	}
	return Scope{instance: i}.Value(expr)
}

var unknownFunc = define(nil, &anyParam, func([]cty.Value) (cty.Value, error) { return cty.DynamicVal, nil })

// functionsFor returns a context in which each function that this package lacks gives
// an unknown value. Were it an error, try would go on to a value that the client never uses.
func (s Scope) functionsFor(expr hcl.Expression) *hcl.EvalContext {
	ctx := &hcl.EvalContext{Functions: map[string]function.Function{}}
	native, isNative := expr.(hclsyntax.Expression)
	if !isNative {
		// The calls in JSON cannot be listed, so there try and can are unknown themselves.
		ctx = s.root.allFunctions().NewChild()
		ctx.Functions = map[string]function.Function{"try": unknownFunc, "can": unknownFunc}
		return ctx
	}
	_ = hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics { // the function reports nothing
		if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
			found, exists := s.root.allFunctions().Functions[strings.TrimPrefix(call.Name, "core::")]
			if !exists {
				found = unknownFunc
			}
			ctx.Functions[call.Name] = found
		}
		return nil
	})
	return ctx
}
