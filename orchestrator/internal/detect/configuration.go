package detect

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// configuration is what a root module says about the inputs that it expects.
type configuration struct {
	// variables holds each variable's default, which is nil if it has none.
	variables map[string]hcl.Expression
	locals    map[string]hcl.Expression
}

// parse returns what can be read of a file. The client reports one that is broken.
func parse(path string) hcl.Body {
	text, _ := userfile.ReadRegular(path, userfile.Configuration)
	file, _ := userfile.ParseHCL(text, path)
	return file.Body
}

func readConfiguration(unit *estate.Unit) configuration {
	declared := unit.Module().Declarations()
	c := configuration{variables: map[string]hcl.Expression{}, locals: declared.Locals}
	for name, variable := range declared.Variables {
		c.variables[name] = variable.Arguments["default"]
	}
	return c
}

func (c configuration) declares(variable string) bool {
	_, declared := c.variables[variable]
	return declared
}

// required returns the variables that have no default, sorted.
func (c configuration) required() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.variables)), func(name string) bool { return c.variables[name] != nil })
}

// literal returns the string that an expression is, or "" if it needs a variable or is no string.
func literal(expr hcl.Expression) string {
	if expr == nil {
		return ""
	}
	value, problems := userfile.Evaluate(expr, nil)
	if problems.HasErrors() || value.Type() != cty.String || value.IsNull() || !value.IsKnown() {
		return ""
	}
	return value.AsString()
}

// reference takes apart an expression like var.name. Anything else gives empty strings.
func reference(expr hcl.Expression) (root, name string) {
	if wrapped, ok := expr.(*hclsyntax.TemplateWrapExpr); ok {
		expr = wrapped.Wrapped
	}
	if traversal, ok := expr.(*hclsyntax.ScopeTraversalExpr); ok && len(traversal.Traversal) == 2 {
		if attribute, ok := traversal.Traversal[1].(hcl.TraverseAttr); ok {
			return traversal.Traversal.RootName(), attribute.Name
		}
	}
	return "", ""
}

// definition follows a reference to a local, or to a variable's default, by one step.
func (c configuration) definition(expr hcl.Expression) hcl.Expression {
	switch root, name := reference(expr); root {
	case "local":
		return c.locals[name]
	case "var":
		return c.variables[name]
	}
	return expr
}
