package userfile

import (
	"errors"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	maxSteps                   = 1_000_000
	errTooManySteps limitError = "it takes more than the limit of 1,000,000 steps to evaluate"

	// Turning a tuple into a list takes time in the square of its length.
	maxItems                   = 10_000
	errTooManyItems limitError = "it has a list or map longer than the limit of 10,000 items"

	// assumedLength stands for the length of a collection that depends on an outer loop.
	assumedLength = 10

	// maxExponent is maxDigits in bits. "1e999999999" is short until it becomes a string.
	maxExponent = maxDigits * 10 / 3
)

// Evaluate is expr.Value(ctx), unless that would run away: a few lines of nested
// for expressions can ask for billions of values.
func Evaluate(expr hcl.Expression, ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	e := estimate{ctx: ctx}
	if native, ok := expr.(hclsyntax.Expression); ok {
		e.addNative(native)
	} else {
		e.addJSON(expr)
	}
	if e.passed == "" {
		value, diags := expr.Value(ctx)
		if e.checkValue(value); e.passed == "" {
			return value, diags
		}
	}
	return cty.DynamicVal, e.passed.at(expr.Range())
}

// estimate adds up the work of an evaluation before it starts.
type estimate struct {
	ctx     *hcl.EvalContext
	steps   int64
	repeats int64      // how often the loops around the current node run it
	loops   []loop     // those loops, the innermost last
	passed  limitError // the limit that was passed, if any
}

type loop struct {
	*hclsyntax.ForExpr
	outerRepeats int64
}

func (e *estimate) addNative(expr hclsyntax.Expression) {
	e.repeats = 1
	_ = hclsyntax.Walk(expr, e) // Enter and Exit report nothing
}

// Enter counts a node.
func (e *estimate) Enter(node hclsyntax.Node) hcl.Diagnostics {
	if e.steps += e.repeats; e.steps > maxSteps {
		e.passed = errTooManySteps
	}
	switch node := node.(type) {
	case *hclsyntax.LiteralValueExpr:
		e.checkValue(node.Val)
	case *hclsyntax.TupleConsExpr:
		e.checkLength(len(node.Exprs))
	case *hclsyntax.ObjectConsExpr:
		e.checkLength(len(node.Items))
	case *hclsyntax.ForExpr:
		e.loops = append(e.loops, loop{node, e.repeats})
	}
	return nil
}

// Exit starts a loop once its collection, which is walked first, has proved
// cheap enough to evaluate.
func (e *estimate) Exit(node hclsyntax.Node) hcl.Diagnostics {
	if _, ends := node.(*hclsyntax.ForExpr); ends {
		last := len(e.loops) - 1
		e.repeats, e.loops = e.loops[last].outerRepeats, e.loops[:last]
	}
	expr, isExpression := node.(hclsyntax.Expression)
	if last := len(e.loops) - 1; isExpression && last >= 0 && e.passed == "" && expr == e.loops[last].CollExpr {
		length := assumedLength
		if items, diags := expr.Value(e.ctx); !diags.HasErrors() && items.IsKnown() && !items.IsNull() && items.CanIterateElements() {
			items, _ = items.Unmark()
			length = items.LengthInt()
		}
		e.repeats = min(e.repeats*int64(length), maxSteps+1)
	}
	return nil
}

// addJSON counts the strings of a JSON value, which are templates if there is a context.
func (e *estimate) addJSON(expr hcl.Expression) {
	value, _ := expr.Value(nil)
	for _, part := range cty.DeepValues(value) {
		e.checkValue(part)
		if e.passed != "" {
			return
		}
		if e.ctx == nil || part.Type() != cty.String || !part.IsKnown() || part.IsNull() || !strings.ContainsAny(part.AsString(), "$%\n") {
			continue
		}
		template, diags := ParseTemplate([]byte(part.AsString()), "", hcl.InitialPos)
		if !errors.As(OverLimit(diags), &e.passed) && !diags.HasErrors() {
			e.addNative(template)
		}
	}
}

func (e *estimate) checkValue(value cty.Value) {
	switch value, _ = value.Unmark(); {
	case !value.IsKnown() || value.IsNull():
	case value.Type().IsTupleType():
		e.checkLength(value.Type().Length())
	case value.Type().IsObjectType():
		e.checkLength(len(value.Type().AttributeTypes()))
	case value.Type() == cty.Number:
		if exponent := value.AsBigFloat().MantExp(nil); max(exponent, -exponent) > maxExponent {
			e.passed = errLongNumber
		}
	}
}

func (e *estimate) checkLength(items int) {
	if items > maxItems {
		e.passed = errTooManyItems
	}
}
