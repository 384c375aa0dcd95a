package evaluate

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// givenVariables are the values that a root module is given.
type givenVariables struct {
	values map[string]givenValue
	// incomplete is set if a var file cannot be read. It may set any variable, so no default counts.
	incomplete bool
}

// givenValue is an expression from a file, or else text from a flag or from the environment.
type givenValue struct {
	expr hcl.Expression
	text string
}

// readVariables takes the sources in the client's order, in which a later one wins.
func readVariables(inputs Inputs) *givenVariables {
	g := &givenVariables{values: map[string]givenValue{}}
	for _, entry := range inputs.Env {
		if assignment, ok := strings.CutPrefix(entry, "TF_VAR_"); ok {
			g.assign(assignment)
		}
	}
	dir := inputs.Module.Dir
	for _, name := range tfconfig.AutomaticVarFiles(dir) {
		g.readFile(filepath.Join(dir, name))
	}
	piped, _ := client.Args{Flags: inputs.Flags()}.Pipes(dir)
	for _, flag := range inputs.Flags() {
		switch {
		case flag.Name == "var":
			g.assign(flag.Value)
		case flag.Name == "var-file" && slices.Contains(piped, flag):
			g.incomplete = true // reading it would leave the client nothing
		case flag.Name == "var-file":
			g.readFile(userpath.From(dir, flag.Value))
		}
	}
	return g
}

func (g *givenVariables) assign(assignment string) {
	if name, text, ok := strings.Cut(assignment, "="); ok {
		g.values[name] = givenValue{text: text}
	}
}

func (g *givenVariables) readFile(path string) {
	values, err := tfconfig.ReadValues(path)
	g.incomplete = g.incomplete || err != nil
	for name, expr := range values {
		g.values[name] = givenValue{expr: expr}
	}
}

// constant evaluates an expression that may use no variable and no function. A missing one is unknown.
func constant(expr hcl.Expression) cty.Value {
	if expr == nil {
		return cty.DynamicVal
	}
	value, diags := userfile.Evaluate(expr, nil)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return value
}

// variable gives a variable the value that its module is given, or its default, in its declared type.
func (i *instance) variable(name string) Result {
	block, declared := i.module.Declarations().Variables[name]
	if !declared {
		return unknown
	}
	kind, defaults := cty.DynamicPseudoType, (*typeexpr.Defaults)(nil)
	typed := block.Arguments["type"] != nil
	if typed {
		var diags hcl.Diagnostics
		if kind, defaults, diags = typeexpr.TypeConstraintWithDefaults(block.Arguments["type"]); diags.HasErrors() {
			kind, defaults = cty.DynamicPseudoType, nil
			typed = !constant(block.Arguments["type"]).RawEquals(cty.StringVal("string")) // as old configurations spell it
		}
	}
	result, given := i.givenValue(name, typed && !kind.IsPrimitiveType())
	if !given || result.Value.IsNull() && constant(block.Arguments["nullable"]).RawEquals(cty.False) {
		result.Value = constant(block.Arguments["default"])
	}
	if i.call == nil && !result.Value.IsKnown() {
		result.Missing = name
	}
	if defaults != nil {
		result.Value = defaults.Apply(result.Value)
	}
	value, err := convert.Convert(result.Value, kind)
	if err != nil {
		value = cty.DynamicVal
	}
	result.Sensitive = result.Sensitive || constant(block.Arguments["sensitive"]).RawEquals(cty.True)
	return result.with(value)
}

// givenValue returns a module's argument, or what the user gives a root module.
// parse says that text is an expression, and not itself the string.
func (i *instance) givenValue(name string, parse bool) (result Result, given bool) {
	if i.call != nil {
		expr := i.call.Arguments[name]
		if expr == nil {
			return unknown, false
		}
		return i.caller.Value(expr), true
	}
	if i.root.given == nil {
		i.root.given = readVariables(i.root.Inputs)
	}
	value, given := i.root.given.values[name]
	switch {
	case !given:
		return unknown, i.root.given.incomplete
	case value.expr != nil:
		return Result{Value: constant(value.expr)}, true
	case !parse:
		return Result{Value: cty.StringVal(value.text)}, true
	}
	expr, diags := userfile.ParseExpression([]byte(value.text), "")
	if diags.HasErrors() {
		return unknown, true
	}
	return Result{Value: constant(expr)}, true
}
