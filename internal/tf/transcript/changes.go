// Package transcript reads what a client prints: the changes in a plan, and its
// errors and warnings, whether in colour, plain or as -json lines. Nothing that
// it puts in Changes is an attribute's value.
package transcript

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
	// OutputNames are those outputs, sorted. With Outputs and no names, any may change.
	OutputNames []string `json:"output_names,omitempty"`
	// These hold resources' addresses. A replaced one is in Replaces alone.
	Creates  []string `json:"creates,omitempty"`
	Updates  []string `json:"updates,omitempty"`
	Replaces []string `json:"replaces,omitempty"`
	Deletes  []string `json:"deletes,omitempty"`
}

var (
	counts   = regexp.MustCompile(`(\d+) (?:to )?(add|change|destroy|import|forg)`)
	replaced = regexp.MustCompile(`^  # (.+?) (?:is tainted, so (?:it )?must be|must be|will be) replaced(?:$|,| due )`)
	planned  = regexp.MustCompile(`^  # (.+) will be (created|updated in-place|destroyed)$`)
	// An output's name is at the first level of indentation, and its value's lines are deeper.
	changedOutput = regexp.MustCompile(`^  [-+~] (\S+) += `)
)

// event is a line of the client's -json output.
type event struct {
	Type    string
	Changes struct{ Add, Change, Remove, Import, Forget int }
	Change  struct {
		Action   string
		Resource struct{ Addr string }
	}
	Hook struct {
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
	if !strings.HasPrefix(line, "{") {
		return event{}, false
	}
	err := json.Unmarshal([]byte(line), &e)
	return e, err == nil
}

// changeReader finds the changes in the standard output of a plan or an apply. A value
// cannot pass for one of the lines that count, as the client indents values further.
type changeReader struct {
	Changes
	// understood is set once a summary was seen, and hasPlan if that was of something to do.
	understood, hasPlan bool
}

func (c *changeReader) addLine(line string) {
	switch {
	case strings.HasPrefix(line, "  # "):
		if match := replaced.FindStringSubmatch(line); match != nil {
			c.addResource("replace", match[1])
		} else if match := planned.FindStringSubmatch(line); match != nil {
			c.addResource(match[2], match[1])
		}
	case c.Outputs && changedOutput.MatchString(line):
		c.OutputNames = append(c.OutputNames, changedOutput.FindStringSubmatch(line)[1])
	case strings.HasPrefix(line, "No changes."):
		c.understood = true
	case line == "Changes to Outputs:":
		c.Outputs = true
	case strings.HasPrefix(line, "{") && strings.Contains(line, `"@message":"Outputs: `):
		c.Outputs = true // the event is too long to read, so it counts on the careful side
	case !strings.HasPrefix(line, " "):
		if lead, rest, _ := strings.Cut(line, ": "); lead == "Plan" || strings.HasSuffix(lead, "complete! Resources") {
			c.understood, c.hasPlan = true, c.hasPlan || lead == "Plan"
			fields := map[string]*int{"add": &c.Add, "change": &c.Change, "destroy": &c.Destroy, "import": &c.Import, "forg": &c.Forget}
			for _, count := range counts.FindAllStringSubmatch(rest, -1) {
				*fields[count[2]], _ = strconv.Atoi(count[1])
			}
		}
	}
}

func (c *changeReader) addEvent(e event) {
	switch e.Type {
	case "change_summary":
		c.understood = true
		c.Add, c.Change, c.Destroy, c.Import, c.Forget = e.Changes.Add, e.Changes.Change, e.Changes.Remove, e.Changes.Import, e.Changes.Forget
	case "outputs":
		for name, output := range e.Outputs {
			if output.Action != "" && output.Action != "noop" {
				c.Outputs, c.OutputNames = true, append(c.OutputNames, name)
			}
		}
	case "planned_change":
		c.hasPlan = true
		c.addResource(e.Change.Action, e.Change.Resource.Addr)
	}
}

// addResource takes the action as an event or a line of text words it.
func (c *changeReader) addResource(action, address string) {
	switch action {
	case "create", "created":
		c.Creates = append(c.Creates, address)
	case "update", "updated in-place":
		c.Updates = append(c.Updates, address)
	case "replace":
		c.Replaces = append(c.Replaces, address)
	case "delete", "destroyed":
		c.Deletes = append(c.Deletes, address)
	}
}

func (c *changeReader) result() Changes {
	changes := c.Changes
	changes.OutputNames = slices.Compact(slices.Sorted(slices.Values(c.OutputNames)))
	changes.Any = !c.understood || c.hasPlan || c.Outputs || c.Add+c.Change+c.Destroy+c.Import+c.Forget > 0
	return changes
}
