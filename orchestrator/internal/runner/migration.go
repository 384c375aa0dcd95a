package runner

import (
	"regexp"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

var (
	cannotAsk      = regexp.MustCompile(`(?i)ask approval for state migration|asking for (?:state migration|confirmation)|input is disabled`)
	backendChanged = regexp.MustCompile(`Backend configuration changed|Backend initialization required`)
)

// migrationAdvice is the next step after an init that would only fail again as it
// was typed, or is empty. retry is tfcache's part of the command that takes the failed units.
func (r *run) migrationAdvice(retry string) string {
	if !r.command.is("init") || r.screen.raw {
		return ""
	}
	with := func(flag string) string {
		return "\n  " + retry + " -- " + redact.ShellLine(slices.Insert(slices.Clone(r.Args), r.command.FlagsAt, flag)...)
	}
	switch {
	case r.jobs.anyFailedWith(cannotAsk) && !r.command.Bool("force-copy"):
		return "The client asks before it copies a state, and nobody can answer here. Run each unit alone at a terminal,\n" +
			"or answer yes for all, even where that overwrites a state in the new backend:" + with("-force-copy")
	case r.jobs.anyFailedWith(backendChanged) && !r.command.MigratesState() && !r.command.Bool("reconfigure"):
		return "To move a state to its new backend, run that unit alone with --filter and -migrate-state.\n" +
			"To use the new backends as they are, and move nothing:" + with("-reconfigure")
	}
	return ""
}

func (l jobList) anyFailedWith(pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(l, func(j *job) bool {
		return j.result.Outcome == report.Failed &&
			slices.ContainsFunc(j.result.Diagnostics, func(d transcript.Diagnostic) bool { return pattern.MatchString(d.Unwrapped()) })
	})
}
