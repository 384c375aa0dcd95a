package runner

import (
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// warnOfDependentsLeftStanding names the targets that depend on one which a destroy
// takes, and that it does not take. Their states are not read, as the run may have no
// credentials for them. The warning is also the job's reason, so that a report shows it.
func (r *run) warnOfDependentsLeftStanding() {
	left := map[*estate.Target][]string{}
	for _, instance := range r.Estate.Instances() {
		for _, target := range instance.Targets {
			if _, planned := r.outDir.records[target.Name]; planned && r.Retrying || r.worker.jobs[target.Name] != nil {
				continue
			}
			for _, edge := range target.After {
				left[edge.To] = append(left[edge.To], target.Name)
			}
		}
	}
	var lines []string
	for _, j := range r.jobs {
		if names := left[j.target]; len(names) > 0 {
			slices.Sort(names)
			j.result.Reason = "still needed by " + someOf(names)
			lines = append(lines, usertext.Printable(j.target.Name+" is "+j.result.Reason))
		}
	}
	if len(lines) > 0 {
		r.Console.Err.Print("Warning: this destroys what other units depend on, and leaves those standing:\n  " + strings.Join(lines, "\n  ") +
			"\nUnless they are destroyed already, take them too, as with " + usertext.ShellLine("--filter", "...UNIT") + ".")
	}
}
