package tfconfig

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfcache/tfcache/internal/userfile"
)

// argument is a string that a block may leave out, or compute.
type argument struct {
	text          string
	set, computed bool
}

func readArgument(attr *hcl.Attribute) argument {
	if attr == nil {
		return argument{}
	}
	// With a context, even an empty one, a JSON string is read as a template.
	text, ok := primitive(attr.Expr, &hcl.EvalContext{})
	return argument{text: text, set: true, computed: !ok}
}

// or returns a if it is set, and else the argument that it overrides.
func (a argument) or(base argument) argument {
	if a.set {
		return a
	}
	return base
}

// primitive evaluates a string, number or boolean.
func primitive(expr hcl.Expression, ctx *hcl.EvalContext) (string, bool) {
	value, diags := userfile.Evaluate(expr, ctx)
	if diags.HasErrors() {
		return "", false
	}
	return Text(value)
}

// Text spells a known string, number or boolean.
func Text(value cty.Value) (string, bool) {
	if value.IsNull() || !value.IsKnown() {
		return "", false
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil {
		return "", false
	}
	return text.AsString(), true
}

// referenceNames returns the names in a reference like a.b[key].c, without its
// keys, and nil for any other expression. The reference may be quoted, as JSON
// and old configurations have it.
func referenceNames(expr hcl.Expression) []string {
	if text, quoted := primitive(expr, nil); quoted {
		parsed, diags := userfile.ParseExpression([]byte(text), "")
		if diags.HasErrors() {
			return nil
		}
		expr = parsed
	}
	return stepNames(expr)
}

func stepNames(expr hcl.Expression) (names []string) {
	var steps hcl.Traversal
	switch expr := expr.(type) {
	case *hclsyntax.IndexExpr:
		return stepNames(expr.Collection)
	case *hclsyntax.ScopeTraversalExpr:
		steps = expr.Traversal
	case *hclsyntax.RelativeTraversalExpr:
		if names = stepNames(expr.Source); names != nil {
			steps = expr.Traversal
		}
	}
	for _, step := range steps {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			names = append(names, step.Name)
		case hcl.TraverseAttr:
			names = append(names, step.Name)
		}
	}
	return names
}

func bodySettings(body hcl.Body) Settings {
	s := Settings{Literal: map[string]string{}}
	s.addBody("", body)
	slices.Sort(s.Computed)
	return s
}

func (s *Settings) addBody(prefix string, body hcl.Body) {
	// This complains of nested blocks, but still returns the arguments.
	attrs, _ := body.JustAttributes()
	for name, attr := range attrs {
		s.add(prefix+name, attr.Expr)
	}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, block := range native.Blocks {
			s.addBody(prefix+block.Type+".", block.Body)
		}
	}
}

// addObject reports whether expr is an object with literal keys.
func (s *Settings) addObject(prefix string, expr hcl.Expression) bool {
	pairs, diags := hcl.ExprMap(expr)
	whole := !diags.HasErrors()
	for _, pair := range pairs {
		if key, ok := primitive(pair.Key, &hcl.EvalContext{}); ok {
			s.add(prefix+key, pair.Value)
		} else {
			whole = false
		}
	}
	return whole
}

func (s *Settings) add(name string, expr hcl.Expression) {
	here := cty.StringVal(".")
	ctx := &hcl.EvalContext{Variables: map[string]cty.Value{"path": cty.ObjectVal(map[string]cty.Value{"module": here, "root": here})}}
	if text, ok := primitive(expr, ctx); ok {
		s.Literal[name] = text
	} else if _, diags := userfile.Evaluate(expr, ctx); !s.addObject(name+".", expr) && diags.HasErrors() {
		s.Computed = append(s.Computed, name)
	}
}
