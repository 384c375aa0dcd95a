package estate

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// The only unknown value in tfcache.hcl is unit.environment, for a unit that has
// none. The functions here with "known" in their name leave out whatever uses it,
// so that one block can describe units with environments and without.

const listExample = `a list of strings, like ["a", "b"]`

func wrongType(key *hcl.Attribute, example string) error {
	return fmt.Errorf("%s: %s takes %s", place(key.Range), key.Name, example)
}

// evaluateKnown gives a key's value as the type wanted. Neither it nor any of its elements is null.
func evaluateKnown(key *hcl.Attribute, scope *hcl.EvalContext, want cty.Type, example string) (cty.Value, error) {
	value, problems := userfile.Evaluate(key.Expr, scope)
	if problems.HasErrors() && usesAbsentEnvironment(key, scope) {
		return value, remedy.Add(fmt.Errorf("%s: %s uses unit.environment, which has no value here", place(key.Range), key.Name), "it stands for each name that a unit block lists in environments")
	} else if problems.HasErrors() {
		return value, firstProblem(problems)
	}
	value, err := convertValue(value, want)
	if err != nil || value.IsNull() || value.IsKnown() && value.CanIterateElements() && slices.ContainsFunc(value.AsValueSlice(), cty.Value.IsNull) {
		return value, wrongType(key, example)
	}
	return value, nil
}

// usesAbsentEnvironment is true in the environments key itself, and in a file that has no such key.
func usesAbsentEnvironment(key *hcl.Attribute, scope *hcl.EvalContext) bool {
	return slices.ContainsFunc(key.Expr.Variables(), func(reference hcl.Traversal) bool {
		_, problems := reference.TraverseAbs(scope)
		return problems.HasErrors() && slices.Equal(tfconfig.StepNames(reference), []string{"unit", "environment"})
	})
}

// convertValue converts a tuple's items one by one. The library compares each with
// every other, which takes seconds for a long list.
func convertValue(value cty.Value, want cty.Type) (_ cty.Value, err error) {
	if !want.IsListType() || want.HasDynamicTypes() || !value.Type().IsTupleType() || !value.IsKnown() || value.IsNull() || value.LengthInt() == 0 {
		return convert.Convert(value, want)
	}
	items := value.AsValueSlice()
	for i := range items {
		if items[i], err = convert.Convert(items[i], want.ElementType()); err != nil {
			return value, err
		}
	}
	return cty.ListVal(items), nil
}

// evaluateWhole is evaluateKnown for a value of which no part can be left out.
func evaluateWhole(key *hcl.Attribute, scope *hcl.EvalContext, want cty.Type, example string) (cty.Value, error) {
	value, err := evaluateKnown(key, scope, want, example)
	if err == nil && !value.IsWhollyKnown() {
		err = remedy.Add(fmt.Errorf("%s: %s uses unit.environment, and the unit has none", place(key.Range), key.Name), "give it environments, or move this into a unit block that matches only units which have some")
	}
	return value, err
}

// stringList evaluates a key, which may be absent.
func stringList(key *hcl.Attribute, scope *hcl.EvalContext) ([]entry, error) {
	if key == nil {
		return nil, nil
	}
	value, err := evaluateWhole(key, scope, cty.List(cty.String), listExample)
	if err != nil {
		return nil, err
	}
	return knownEntries(key, value)
}

// knownStrings evaluates a key, which may be absent.
func knownStrings(key *hcl.Attribute, scope *hcl.EvalContext) ([]entry, error) {
	if key == nil {
		return nil, nil
	}
	value, err := evaluateKnown(key, scope, cty.List(cty.String), listExample)
	if err != nil || !value.IsKnown() {
		return nil, err
	}
	return knownEntries(key, value)
}

func knownEntries(key *hcl.Attribute, list cty.Value) (entries []entry, _ error) {
	written, _ := hcl.ExprList(key.Expr) // none if the list is computed
	for i, element := range list.AsValueSlice() {
		at := key.Range
		if i < len(written) {
			at = written[i].Range()
		}
		switch {
		case !element.IsKnown():
		case element.AsString() == "":
			return nil, fmt.Errorf("%s: %s holds an empty string", place(at), key.Name)
		default:
			entries = append(entries, entry{text: element.AsString(), at: place(at)})
		}
	}
	return entries, nil
}

// knownValues evaluates a key that holds names and values, and may be absent.
func knownValues(key *hcl.Attribute, scope *hcl.EvalContext, want cty.Type, example string) (map[string]cty.Value, error) {
	if key == nil {
		return nil, nil
	}
	object, err := evaluateKnown(key, scope, cty.DynamicPseudoType, example)
	if err != nil || !object.IsKnown() {
		return nil, err
	}
	if !object.Type().IsObjectType() && !object.Type().IsMapType() {
		return nil, wrongType(key, example)
	}
	values := map[string]cty.Value{}
	for name, value := range object.AsValueMap() {
		if value, err = convert.Convert(value, want); err != nil {
			return nil, wrongType(key, example)
		}
		if value.IsWhollyKnown() {
			values[name] = value
		}
	}
	return values, nil
}

func patternList(key *hcl.Attribute, scope *hcl.EvalContext) ([]entry, error) {
	entries, err := knownStrings(key, scope)
	for i, entry := range entries {
		if entries[i].text, err = cleanPattern(entry.text); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", entry.at, key.Name, err)
		}
	}
	return entries, err
}
