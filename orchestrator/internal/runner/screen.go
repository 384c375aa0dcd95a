package runner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

func (r *run) begin(j *job) {
	j.out = r.newOutput(j)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active = append(r.active, j)
}

// finish shows a job that has ended or was skipped, and lets go of its output.
func (r *run) finish(j *job) {
	if j.out != nil {
		j.out.close()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active = slices.DeleteFunc(r.active, func(other *job) bool { return other == j })
	r.ended, j.done = r.ended+1, true
	if r.alone {
		return
	}
	switch display := r.command.display(); {
	case display == whole:
		for ; r.shown < len(r.jobs) && r.jobs[r.shown].done; r.shown++ {
			r.showWhole(r.jobs[r.shown])
		}
		return
	case display == blocks && j.out != nil:
		r.Console.Out.Print(console.Mark(j.result.Name, j.out.stdout.String()))
		r.Console.Err.Print(console.Mark(j.result.Name, j.out.stderr.String()))
	}
	j.out = nil
	if !r.Console.Live {
		r.Console.Err.Print(j.result.EndLine(r.ended, len(r.jobs)))
	}
}

// showWhole keeps the unit's name off standard output where a program reads that.
func (r *run) showWhole(j *job) {
	if j.out == nil {
		return
	}
	heading := "\x1b[1m==> " + usertext.Printable(j.result.Name) + " <==\x1b[0m"
	if j.command.Bool("json") || j.command.Bool("raw") || j.command.Sub == "pull" || j.command.is("graph") {
		r.Console.Err.Print(heading)
	} else {
		r.Console.Out.Print(heading)
	}
	r.Console.Out.Print(j.out.stdout.String())
	r.Console.Err.Print(console.Mark(j.result.Name, j.out.stderr.String()))
	j.out = nil
}

// status is the terminal's live line. A lone unit has one only while it downloads.
func (r *run) status() string {
	downloading := r.Downloading()
	if r.alone {
		return downloading
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var names []string
	for _, j := range r.active {
		names = append(names, usertext.Printable(j.result.Name))
	}
	parts := []string{fmt.Sprintf("%s %d/%d", r.command.Name(), r.ended, len(r.jobs)), downloading, strings.Join(names, ", ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " | ")
}

func (r *run) announceInterrupt() {
	if !r.alone {
		r.Console.Err.Print("Interrupted: waiting for the running clients to release their state locks.\nA second interrupt is passed on to them, and may lose state.")
	}
}

// conclude prints what comes after the last unit. A lone unit gets a summary
// only when tfcache has something of its own to tell.
func (r *run) conclude(summary report.Run) {
	out, errOut := r.Console.Out, r.Console.Err
	if r.alone {
		if r.anyEnded(report.Waiting, report.HeldBack) || r.jobs[0].result.Provisional {
			errOut.Print(summary.UnitLines(errOut.Width()))
		} else if !r.command.is("init") && summary.Traffic.Downloads == 0 {
			return
		}
		errOut.Print(summary.Closing(errOut.Width()))
		return
	}
	table := errOut
	if r.command.display() == review {
		table = out
		for _, result := range summary.Results {
			if result.Diff != "" {
				out.Print("\n" + console.Mark(result.Name, result.Diff))
			}
		}
		errOut.Print(summary.Problems())
	}
	if lines := summary.UnitLines(table.Width()); lines != "" {
		table.Print("\n" + lines)
	}
	errOut.Print("\n" + summary.Closing(errOut.Width()))
}

// retry gives the command that takes up what this run left undone.
func (r *run) retry() string {
	failed := r.anyEnded(report.Failed, report.Skipped, report.Interrupted)
	words := slices.Clone(r.CommandLine)
	if !r.Retrying {
		words = append(words, "--failed")
	}
	line := redact.ShellLine(words...) + " -- "
	switch {
	case r.saved != nil && r.command.is("apply") && (failed || r.anyEnded(report.HeldBack)):
		if line += "plan"; r.destroy {
			line += " -destroy"
		}
		return "Plan the rest again, with the same variables, and then apply:\n  " + line
	case r.anyEnded(report.HeldBack):
		return "Plan the units that were held back again."
	case failed && !r.alone:
		return "Retry:\n  " + line + redact.ShellLine(r.Args...)
	case r.anyEnded(report.Waiting):
		return "Apply what the waiting units need, and then plan again."
	}
	return ""
}
