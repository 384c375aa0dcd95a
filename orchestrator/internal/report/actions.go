package report

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tfcache/tfcache/internal/usertext"
)

// ActionsOutputs is the text for the file that GITHUB_OUTPUT names. Each value is
// one line, so that no unit's name can set another output.
func (r Run) ActionsOutputs() string {
	var add, change, destroy int
	var changed, failed, heldBack, removed []string
	unsettled := false
	for _, u := range r.Results {
		unsettled = unsettled || u.Provisional || u.Outcome == Waiting
		switch {
		case u.Outcome == Failed:
			failed = append(failed, u.Name)
		case u.Outcome == HeldBack:
			heldBack = append(heldBack, u.Name)
		case u.Outcome == Succeeded && u.changed():
			changed = append(changed, u.Name)
			add, change, destroy = add+u.Changes.Add, change+u.Changes.Change, destroy+u.Changes.Destroy
		}
	}
	for _, unit := range r.Removed {
		removed = append(removed, unit.Name)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "exit_code=%d\nhas_changes=%t\n", r.Exit, len(changed)+len(removed) > 0 || unsettled)
	fmt.Fprintf(&text, "add=%d\nchange=%d\ndestroy=%d\n", add, change, destroy)
	fmt.Fprintf(&text, "changed_units=%s\nfailed_units=%s\n", jsonList(changed), jsonList(failed))
	fmt.Fprintf(&text, "held_back_units=%s\nremoved_units=%s\n", jsonList(heldBack), jsonList(removed))
	fmt.Fprintf(&text, "summary=%s\n", usertext.Printable(r.headline()))
	return text.String()
}

func jsonList(names []string) []byte {
	list, _ := json.Marshal(append([]string{}, names...)) // it cannot fail on strings
	return list
}
