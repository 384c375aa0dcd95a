package transcript

import (
	"encoding/json"
	"fmt"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/tfcache/tfcache/internal/redact"
)

// sensitiveValues returns all that a plan marks as sensitive anywhere. The client
// hides a value only where it has the mark, and a provider that copies it to
// another attribute leaves the mark behind.
func sensitiveValues(plan *tfjson.Plan) (values []string) {
	add := func(change *tfjson.Change) {
		if change != nil {
			values = append(values, marked(change.Before, change.BeforeSensitive)...)
			values = append(values, marked(change.After, change.AfterSensitive)...)
		}
	}
	for _, resource := range slices.Concat(plan.ResourceChanges, plan.ResourceDrift) {
		if resource != nil {
			add(resource.Change)
		}
	}
	for _, output := range plan.OutputChanges {
		add(output)
	}
	values = append(values, markedInState(plan.PriorState)...) // a data source has no change of its own
	if plan.Config != nil && plan.Config.RootModule != nil {
		for name, variable := range plan.Config.RootModule.Variables {
			if given := plan.Variables[name]; variable != nil && variable.Sensitive && given != nil {
				values = append(values, redact.Leaves(given.Value)...)
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// SensitiveInState reads the output of "show -json" for a state, and returns the values that it marks as sensitive.
func SensitiveInState(raw []byte) ([]string, error) {
	var state tfjson.State
	if err := json.Unmarshal(raw, &state); err != nil {
		return nil, fmt.Errorf("the client's JSON is not a state: %w", err)
	}
	return markedInState(&state), nil
}

func markedInState(state *tfjson.State) (values []string) {
	if state == nil || state.Values == nil {
		return nil
	}
	for _, output := range state.Values.Outputs {
		if output != nil {
			values = append(values, marked(output.Value, output.Sensitive)...)
		}
	}
	return append(values, markedInModule(state.Values.RootModule)...)
}

func markedInModule(module *tfjson.StateModule) (values []string) {
	if module == nil {
		return nil
	}
	for _, resource := range module.Resources {
		var marks any
		if resource != nil && json.Unmarshal(resource.SensitiveValues, &marks) == nil {
			values = append(values, marked(resource.AttributeValues, marks)...)
		}
	}
	for _, child := range module.ChildModules {
		values = append(values, markedInModule(child)...)
	}
	return values
}

// marked walks a JSON value beside its marks, which have the same shape, with true for a sensitive part.
func marked(value, marks any) (values []string) {
	switch marks := marks.(type) {
	case bool:
		if marks {
			return redact.Leaves(value)
		}
	case map[string]any:
		object, _ := value.(map[string]any)
		for name, mark := range marks {
			values = append(values, marked(object[name], mark)...)
		}
	case []any:
		list, _ := value.([]any)
		for i := range min(len(list), len(marks)) {
			values = append(values, marked(list[i], marks[i])...)
		}
	}
	return values
}
