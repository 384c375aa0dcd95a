package evaluate

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// Result is the value of an expression, of which any part may be unknown.
type Result struct {
	Value cty.Value
	// Missing is a variable with no value that the expression depends on, if any.
	Missing string
	// Sensitive is set if it depends on a sensitive variable.
	Sensitive bool
	// Failed is set if the value is unknown because the expression is in error.
	Failed bool
}

var (
	unknown = Result{Value: cty.DynamicVal}
	unset   = Result{Value: cty.NullVal(cty.DynamicPseudoType)}
)

// take notes that r depends on another result, and returns that one's value.
func (r *Result) take(other Result) cty.Value {
	// The first by name is kept, so that a message does not depend on the order of evaluation.
	if other.Missing != "" && (r.Missing == "" || other.Missing < r.Missing) && !other.Value.IsWhollyKnown() {
		r.Missing = other.Missing
	}
	r.Sensitive = r.Sensitive || other.Sensitive
	return other.Value
}

// with returns another value that has the same dependencies.
func (r Result) with(value cty.Value) Result {
	r.Value = value
	return r
}

// Computed is the error for a result that is not known. what is like "its key".
func (r Result) Computed(what string) error {
	if r.Missing == "" {
		return errors.New(what + " is computed")
	}
	return fmt.Errorf("%s is computed from var.%s, which has no value", what, r.Missing)
}

// Text spells the result, which is the setting of that name. Null is empty, and a list has commas.
func (r Result) Text(name string) (string, error) {
	if !r.Value.IsWhollyKnown() {
		return "", r.Computed("its " + name)
	}
	parts := []cty.Value{r.Value}
	if !r.Value.IsNull() && r.Value.CanIterateElements() {
		parts = r.Value.AsValueSlice()
	}
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i], _ = tfconfig.Text(part)
	}
	return strings.Join(texts, ","), nil
}

// Argument evaluates one of a block's arguments, or a member of it like
// "config.workspaces.name", and as little else as it can. What is not set is null.
func (s Scope) Argument(arguments tfconfig.Arguments, dottedName string) Result {
	names := strings.Split(dottedName, ".")
	expr, names := s.narrow(arguments[names[0]], names[1:])
	if expr == nil {
		return unset
	}
	result := s.Value(expr)
	for _, name := range names {
		result.Value = memberOf(result.Value, name)
	}
	return result
}

// narrow follows names through the objects that an expression spells out, and returns the
// names that are left. The member is nil if there is none of such a name.
func (s Scope) narrow(expr hcl.Expression, names []string) (member hcl.Expression, rest []string) {
	for ; expr != nil && len(names) > 0; names = names[1:] {
		inner, written := s.writtenMember(expr, names[0])
		if !written {
			break
		}
		expr = inner
	}
	return expr, names
}

// writtenMember returns a member's expression, or nil if there is no such member.
// written is false unless expr spells out an object with known keys.
func (s Scope) writtenMember(expr hcl.Expression, name string) (member hcl.Expression, written bool) {
	pairs, diags := hcl.ExprMap(expr)
	for _, pair := range pairs {
		key := hcl.ExprAsKeyword(pair.Key)
		if key == "" {
			if key, written = tfconfig.Text(s.Value(pair.Key).Value); !written {
				return nil, false
			}
		}
		if key == name {
			member = pair.Value
		}
	}
	return member, !diags.HasErrors()
}

func memberOf(value cty.Value, name string) cty.Value {
	switch kind := value.Type(); {
	case !value.IsKnown():
		return cty.DynamicVal
	case value.IsNull():
	case kind.IsObjectType() || kind.IsMapType():
		if member, found := value.AsValueMap()[name]; found {
			return member
		}
	case value.CanIterateElements() && value.LengthInt() == 1: // JSON may put a nested block in a list
		return memberOf(value.AsValueSlice()[0], name)
	}
	return unset.Value
}
