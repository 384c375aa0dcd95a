// Package transcript reads what a client prints: the changes in a plan, and its
// errors and warnings, whether in colour, plain or as -json lines. Nothing that
// it puts in Changes is an attribute's value.
package transcript

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// Changes is what a plan would do, or an apply did. As the client counts, a
// replacement is one addition and one destruction.
type Changes struct {
	// Any is false only if the client found nothing at all to do.
	Any     bool `json:"any"`
	Add     int  `json:"add"`
	Change  int  `json:"change"`
	Destroy int  `json:"destroy"`
	Import  int  `json:"import"`
	Forget  int  `json:"forget"`
	// Outputs is set if an output's value changes.
	Outputs bool `json:"outputs"`
	// Replaces and Deletes hold resources' addresses.
	Replaces []string `json:"replaces,omitempty"`
	Deletes  []string `json:"deletes,omitempty"`
}

var (
	colours  = regexp.MustCompile("\x1b\\[[0-9;]*m")
	counts   = regexp.MustCompile(`(\d+) (?:to )?(add|change|destroy|import|forg)`)
	replaced = regexp.MustCompile(`^  # (.+?) (?:is tainted, so (?:it )?must be|must be|will be) replaced(?:$|,| due )`)
	deleted  = regexp.MustCompile(`^  # (.+) will be destroyed$`)
	progress = regexp.MustCompile(`^\S.*: (?:Refreshing state|Preparing import|Reading|Still reading)\.\.\.|^\S.*: Read complete after |^(?:Acquiring|Releasing) state lock`)
	nextStep = regexp.MustCompile(`^─+\s+(?:Saved the plan to|Note: You didn't use the -out)`)
)

// Plain removes the client's colours.
func Plain(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return colours.ReplaceAllString(text, "")
}

func plainLine(line string) string { return strings.TrimRight(Plain(line), "\r\n") }

// event is a line of the client's -json output.
type event struct {
	Type    string
	Changes struct{ Add, Change, Remove, Import, Forget int }
	Change  struct {
		Action   string
		Resource struct{ Addr string }
	}
	Outputs    map[string]struct{ Action string }
	Diagnostic struct {
		Severity, Summary, Detail, Address string
		Snippet                            struct {
			Values []struct{ Traversal, Statement string }
		}
	}
}

func parseEvent(line string) (e event, ok bool) {
	return e, strings.HasPrefix(line, "{") && json.Unmarshal([]byte(line), &e) == nil
}

// ReadChanges reads the standard output of a plan or an apply. A value cannot
// pass for one of the lines that count, as the client indents values further.
// Output that it does not know is taken for a change.
func ReadChanges(stdout string) Changes {
	var c Changes
	quiet, planned := false, false
	for line := range strings.Lines(stdout) {
		line = plainLine(line)
		if e, ok := parseEvent(line); ok {
			quiet = quiet || e.Type == "change_summary"
			planned = c.addEvent(e) || planned
		} else if strings.HasPrefix(line, "No changes.") {
			quiet = true
		} else if line == "Changes to Outputs:" {
			c.Outputs = true
		} else if match := replaced.FindStringSubmatch(line); match != nil {
			c.Replaces = append(c.Replaces, match[1])
		} else if match := deleted.FindStringSubmatch(line); match != nil {
			c.Deletes = append(c.Deletes, match[1])
		} else if lead, rest, _ := strings.Cut(line, ": "); lead == "Plan" || strings.HasSuffix(lead, "complete! Resources") {
			planned = planned || lead == "Plan"
			quiet = true
			fields := map[string]*int{"add": &c.Add, "change": &c.Change, "destroy": &c.Destroy, "import": &c.Import, "forg": &c.Forget}
			for _, count := range counts.FindAllStringSubmatch(rest, -1) {
				*fields[count[2]], _ = strconv.Atoi(count[1])
			}
		}
	}
	c.Any = !quiet || planned || c.Outputs || c.Add+c.Change+c.Destroy+c.Import+c.Forget > 0
	return c
}

func (c *Changes) addEvent(e event) (planned bool) {
	switch e.Type {
	case "change_summary":
		c.Add, c.Change, c.Destroy, c.Import, c.Forget = e.Changes.Add, e.Changes.Change, e.Changes.Remove, e.Changes.Import, e.Changes.Forget
	case "outputs":
		for _, output := range e.Outputs {
			c.Outputs = c.Outputs || output.Action != "" && output.Action != "noop"
		}
	case "planned_change":
		switch e.Change.Action {
		case "replace":
			c.Replaces = append(c.Replaces, e.Change.Resource.Addr)
		case "delete":
			c.Deletes = append(c.Deletes, e.Change.Resource.Addr)
		}
		return true
	}
	return false
}

// Diff is a plan's output without the progress lines before it and the advice
// after it, which is for a client that is run by hand.
func Diff(stdout string) string {
	lines := strings.SplitAfter(stdout, "\n")
	for len(lines) > 0 && (plainLine(lines[0]) == "" || progress.MatchString(plainLine(lines[0]))) {
		lines = lines[1:]
	}
	for i, line := range lines {
		if strings.HasPrefix(Plain(line), "─") && nextStep.MatchString(Plain(strings.Join(lines[i:], ""))) {
			lines = lines[:i]
			break
		}
	}
	for len(lines) > 0 && plainLine(lines[len(lines)-1]) == "" {
		lines = lines[:len(lines)-1]
	}
	return strings.Join(lines, "")
}

// Plan is a saved plan, as "show -json" gives it.
type Plan struct {
	Changes Changes
	// Teardown is set if it removes something and leaves nothing, as the plan of a destroy does.
	Teardown bool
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
		case !gone:
			keeps = true
		}
		c.Any = c.Any || !has[tfjson.ActionNoop] || resource.Change.Importing != nil || resource.PreviousAddress != ""
	}
	for _, output := range plan.OutputChanges {
		if output != nil {
			c.Outputs, keeps = c.Outputs || !output.Actions.NoOp(), keeps || !output.Actions.Delete()
		}
	}
	c.Any = c.Any || c.Outputs
	return Plan{Changes: c, Teardown: c.Any && !keeps}, nil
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
