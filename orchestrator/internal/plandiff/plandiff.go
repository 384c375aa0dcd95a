// Package plandiff decides whether the review of one plan also covers a later
// one. It reads the two as "show -json" gives them, and does no I/O.
package plandiff

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Plan holds the changes of a plan. The zero Plan has none.
type Plan struct{ changes map[string]change }

// change is what a plan does to one resource or output, or one call of a
// Terraform action. Its values are decoded JSON, of whatever shape the provider gave.
type change struct {
	Actions []string `json:"actions"`
	Before  any      `json:"before"`
	After   any      `json:"after"`
	// Unknown mirrors After, with true in the place of each value that the apply will decide.
	Unknown   any `json:"after_unknown"`
	Importing any `json:"importing"`
	movedFrom string
}

func (c change) doesNothing() bool {
	return slices.Equal(c.Actions, []string{"no-op"}) && c.Importing == nil && c.movedFrom == ""
}

type resourceChange struct {
	Address, Mode, Deposed string
	MovedFrom              string `json:"previous_address"`
	Change                 change
}

// Parse reads a plan. It fails on anything else, which must not pass for a plan with no changes.
func Parse(planJSON []byte) (Plan, error) {
	var shown struct {
		Version   string            `json:"format_version"`
		Resources []resourceChange  `json:"resource_changes"`
		Drift     []resourceChange  `json:"resource_drift"`
		Outputs   map[string]change `json:"output_changes"`
		Calls     []struct {
			Address string
			Values  any `json:"config_values"`
			Unknown any `json:"config_unknown"`
			Trigger struct {
				Resource string `json:"triggering_resource_address"`
				Event    string `json:"action_trigger_event"`
			} `json:"lifecycle_action_trigger"`
		} `json:"action_invocations"`
	}
	decoder := json.NewDecoder(bytes.NewReader(planJSON))
	decoder.UseNumber() // as floats, two long numbers could pass for one
	if err := decoder.Decode(&shown); err != nil {
		return Plan{}, fmt.Errorf("the client's JSON is not a plan: %w", err)
	} else if shown.Version == "" {
		return Plan{}, errors.New("the client's JSON is not a plan")
	}
	// A plan that only refreshes lists no resource, and what it changes in the state is its drift.
	if len(shown.Resources) == 0 {
		shown.Resources = shown.Drift
	}
	changes := map[string]change{}
	for _, resource := range shown.Resources {
		address := resource.Address
		if resource.Deposed != "" {
			address += " (deposed object " + resource.Deposed + ")"
		}
		resource.Change.movedFrom = resource.MovedFrom
		// Reading a data source changes nothing, and what uses its result is compared in its own right.
		if resource.Mode != "data" {
			changes[address] = resource.Change
		}
	}
	for name, output := range shown.Outputs {
		changes["output."+name] = output
	}
	for _, call := range shown.Calls {
		address := call.Address
		if call.Trigger.Resource != "" {
			address += " (" + call.Trigger.Event + " of " + call.Trigger.Resource + ")"
		}
		changes[address] = change{Actions: []string{"invoke"}, After: call.Values, Unknown: call.Unknown}
	}
	maps.DeleteFunc(changes, func(_ string, c change) bool { return c.doesNothing() })
	return Plan{changes}, nil
}

// Difference is a change that was not reviewed. It holds no value.
type Difference struct {
	// Address is a resource's, or like "output.id".
	Address string
	Kind    Kind
}

// Kind says how a change differs, as the end of a sentence that starts with its address.
type Kind string

// The kinds.
const (
	New         Kind = "had no change in the saved plan"
	OtherAction Kind = "has another action than in the saved plan"
	OtherValues Kind = "has other values than in the saved plan"
)

func (d Difference) String() string { return d.Address + " " + string(d.Kind) }

// Unreviewed returns, sorted by address, the changes of fresh that are not in saved
// with the same address, action and known values. Only a value that was unknown
// in saved may differ. A change that fresh no longer makes is no difference.
func Unreviewed(saved, fresh Plan) (differences []Difference) {
	for _, address := range slices.Sorted(maps.Keys(fresh.changes)) {
		now := fresh.changes[address]
		switch then, planned := saved.changes[address]; {
		case !planned:
			differences = append(differences, Difference{address, New})
		case !slices.Equal(then.Actions, now.Actions) || then.movedFrom != now.movedFrom || !reflect.DeepEqual(then.Importing, now.Importing):
			differences = append(differences, Difference{address, OtherAction})
		// With another value before, the same value after would undo something that nobody saw.
		case !reflect.DeepEqual(then.Before, now.Before) || !(value{then.After, then.Unknown}).allows(value{now.After, now.Unknown}):
			differences = append(differences, Difference{address, OtherValues})
		}
	}
	return differences
}

// value is a part of a change's After, with the same part of its Unknown.
type value struct{ known, unknown any }

// allows reports whether later has every known value of v.
//
// The JSON does not tell a set from a list, so elements are compared in order. A
// set that is sorted anew around a value that was unknown therefore differs.
func (v value) allows(later value) bool {
	if v.unknown == true || later.unknown == true {
		return v.unknown == true
	}
	switch known := v.known.(type) {
	case map[string]any:
		_, isObject := later.known.(map[string]any)
		return isObject && slices.Equal(v.names(), later.names()) &&
			!slices.ContainsFunc(v.names(), func(name string) bool { return !v.attribute(name).allows(later.attribute(name)) })
	case []any:
		list, isList := later.known.([]any)
		if !isList || len(list) != len(known) {
			return false
		}
		for i := range known {
			if !v.element(i).allows(later.element(i)) {
				return false
			}
		}
		return true
	}
	return v.known == later.known
}

// names lists an object's attributes. The client leaves the unknown ones out of After.
func (v value) names() []string {
	known, _ := v.known.(map[string]any)
	unknown, _ := v.unknown.(map[string]any)
	names := slices.Collect(maps.Keys(known))
	for name, mark := range unknown {
		if mark == true {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (v value) attribute(name string) value {
	known, _ := v.known.(map[string]any)
	unknown, _ := v.unknown.(map[string]any)
	return value{known[name], unknown[name]}
}

func (v value) element(i int) (part value) {
	if known, _ := v.known.([]any); i < len(known) {
		part.known = known[i]
	}
	if unknown, _ := v.unknown.([]any); i < len(unknown) {
		part.unknown = unknown[i]
	}
	return part
}
