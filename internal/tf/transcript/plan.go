package transcript

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// Plan is a saved plan, as "show -json" gives it.
type Plan struct {
	Changes Changes
	// Teardown is set if it removes something and leaves nothing, as the plan of a destroy does.
	Teardown bool
	// Sensitive holds the values that it marks as sensitive.
	Sensitive []string
}

// ReadPlan reads the output of "show -json" for a plan file. It fails on
// anything else, so that a check of the plan cannot pass by mistake.
func ReadPlan(raw []byte) (Plan, error) {
	var plan tfjson.Plan
	if err := json.Unmarshal(raw, &plan); err != nil {
		return Plan{}, fmt.Errorf("the client's JSON is not a plan: %w", err)
	}
	if plan.PlannedValues == nil && plan.Config == nil && plan.ResourceChanges == nil {
		return Plan{}, errors.New("the client's JSON is not a plan")
	}
	var c Changes
	keeps := false
	for _, resource := range plan.ResourceChanges {
		if resource == nil || resource.Change == nil || resource.Mode == tfjson.DataResourceMode {
			continue
		}
		has := map[tfjson.Action]bool{}
		for _, action := range resource.Change.Actions {
			has[action] = true
		}
		for action, count := range map[tfjson.Action]*int{
			tfjson.ActionCreate: &c.Add, tfjson.ActionUpdate: &c.Change, tfjson.ActionDelete: &c.Destroy, tfjson.ActionForget: &c.Forget,
		} {
			if has[action] {
				*count++
			}
		}
		if resource.Change.Importing != nil {
			c.Import++
		}
		switch gone := has[tfjson.ActionDelete] || has[tfjson.ActionForget]; {
		case gone && has[tfjson.ActionCreate]:
			c.Replaces, keeps = append(c.Replaces, resource.Address), true
		case has[tfjson.ActionDelete]:
			c.Deletes = append(c.Deletes, resource.Address)
		case has[tfjson.ActionCreate]:
			c.Creates, keeps = append(c.Creates, resource.Address), true
		case has[tfjson.ActionUpdate]:
			c.Updates, keeps = append(c.Updates, resource.Address), true
		case !gone:
			keeps = true
		}
		c.Any = c.Any || !has[tfjson.ActionNoop] || resource.Change.Importing != nil || resource.PreviousAddress != ""
	}
	for name, output := range plan.OutputChanges {
		keeps = keeps || output != nil && !output.Actions.Delete()
		if output != nil && !output.Actions.NoOp() {
			c.Outputs, c.OutputNames = true, append(c.OutputNames, name)
		}
	}
	slices.Sort(c.OutputNames)
	c.Any = c.Any || c.Outputs
	return Plan{Changes: c, Teardown: c.Any && !keeps, Sensitive: sensitiveValues(&plan)}, nil
}

// EmptyState reports whether the output of "state pull" holds no resource and no output.
func EmptyState(raw []byte) bool {
	var state struct {
		Outputs   map[string]struct{}
		Resources []struct{}
	}
	if strings.TrimSpace(string(raw)) == "" {
		return true
	}
	return json.Unmarshal(raw, &state) == nil && len(state.Outputs)+len(state.Resources) == 0
}
