package transcript

import (
	"encoding/json"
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
	if plan.PriorState != nil && plan.PriorState.Values != nil {
		values = append(values, markedInState(plan.PriorState.Values.RootModule)...)
	}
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

// markedInState covers data sources, which have no change of their own.
func markedInState(module *tfjson.StateModule) (values []string) {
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
		values = append(values, markedInState(child)...)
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
