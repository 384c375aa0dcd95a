package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/stateaddr"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// planOptions are what a plan's command line said about what to plan. See [plans.Origin].
type planOptions struct{ flags, variables []string }

func optionsOf(j *job, e *estate.Estate) (options planOptions) {
	options.variables = j.command.variableNames()
	for _, flag := range j.command.Flags {
		switch flag.Name {
		case "var-file", "target-file", "exclude-file":
			// The next job may have its checkout elsewhere.
			if inside, err := filepath.Rel(e.Root, flag.Value); err == nil && filepath.IsLocal(inside) {
				flag.Value, _ = filepath.Rel(j.target.Unit.Dir, flag.Value)
			}
			fallthrough
		case "destroy", "exclude", "invoke", "refresh", "refresh-only", "replace", "target":
			options.flags = append(options.flags, flag.String())
		}
	}
	return options
}

// variableNames lists the variables that the command gives with -var.
func (c command) variableNames() (names []string) {
	for _, variable := range c.Values("var") {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return names
}

// parseFlags reads the flags in a plan's record.
func parseFlags(flags []string) client.Args {
	args, _ := client.ParseArgs(slices.Concat([]string{"plan"}, flags), nil) // only -chdir and the environment can make that fail
	return args
}

// newRecord describes the plan that a job has just made. shown is zero if it is waiting and has no file.
func (w *worker) newRecord(j *job, made time.Time, shown shownPlan, options planOptions) (plans.Record, error) {
	origin := &plans.Origin{Commit: w.Commit(), Flags: options.flags, Variables: options.variables, SecretVariables: j.secretVariables}
	for _, read := range j.target.Reads {
		if read.Upstream != nil {
			origin.Reads = append(origin.Reads, read.Upstream.Name)
		}
	}
	if j.given.Origin != nil {
		origin.Reads = append(origin.Reads, j.given.Origin.Reads...)
		origin.SecretVariables = slices.Concat(origin.SecretVariables, j.given.Origin.SecretVariables)
	}
	origin.Reads, origin.SecretVariables = sortedSet(origin.Reads), sortedSet(origin.SecretVariables)

	record := plans.Record{State: plans.Ready, Reason: j.result.Reason, Made: made, Workspace: j.workspace(), Stateless: j.stateless, Origin: origin}
	if j.result.Outcome == report.Waiting {
		record.State = plans.Waiting
	} else if j.result.Provisional {
		record.State = plans.Provisional
	}
	if j.result.Changes != nil {
		record.Changes = *j.result.Changes
	}
	if shown.file == "" {
		origin.Backend = j.backend(nil)
		return record, nil
	}
	key, err := plans.KeyOf(shown.file)
	if err != nil {
		return record, err
	}
	origin.Backend, origin.Inputs = j.backend(&key), inputDigests(w.Estate, j.target, inputFiles(w.Estate, j.target), key)
	if origin.Unread, err = j.unread(shown, options.flags); err == nil && !key.Encrypted {
		origin.Upstream, err = upstreamOf(j.target, shown, origin.Unread, key)
	}
	return record, err
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// backend describes the backend that a job's init has set up. With no key, it has no digests.
func (j *job) backend(key *plans.Key) (described plans.Backend) {
	_, data, _ := j.ownCall().Folders(j.command.Args) // checkJobs has seen that this works
	saved := datadir.Dir(data).Backend()
	if saved.Type == "" {
		saved.Type = "local"
	}
	// With no Dir, a local state's path stays as it was written, and so is the same in every checkout.
	config := stateaddr.Backend{Type: saved.Type, Env: j.env, Setting: func(name string) (string, error) { return saved.Text(name), nil }}
	address, unknown := config.Locate(j.workspace(), filepath.ToSlash)
	if unknown == nil {
		described.State = address.String()
	}
	if key == nil || key.Encrypted {
		return described
	}
	if address.Certain() {
		described.Server = key.Digest("server", address.Server())
	}
	described.Settings = plans.Digests{}
	for name, value := range saved.Config {
		if string(value) != "null" {
			described.Settings[name] = key.Digest(name, value)
		}
	}
	return described
}

// whyOtherState says so if a job's saved plan is for another state than the one
// that its backend now names. It warns of any other setting that differs.
func (w *worker) whyOtherState(j *job) (reason string, _ error) {
	if j.given.Origin == nil {
		return "", nil
	}
	var key *plans.Key
	if j.given.SHA256 != "" {
		// A plan that is only held back has not been checked yet.
		if err := w.outDir.folder.CheckFile(j.target); err != nil {
			return "", err
		}
		made, err := plans.KeyOf(j.given.file)
		if err != nil {
			return "", err
		}
		key = &made
	}
	then, now := j.given.Origin.Backend, j.backend(key)
	switch differing := then.Settings.Differing(now.Settings); {
	case then.OtherState(now) && then.State == now.State:
		return "its plan is for the " + then.State + " on another server", nil
	case then.OtherState(now):
		return fmt.Sprintf("its plan is for the %s, not the %s", then.State, now.State), nil
	case len(differing) > 0:
		w.Console.Err.Print(usertext.Printable(fmt.Sprintf("Warning: the backend of %s has another %s than when it was planned. A saved plan is applied with its own settings.",
			j.target.Name, someOf(differing))))
	}
	return "", nil
}

// someOf names the first few of a list.
func someOf(names []string) string {
	const limit = 3
	if len(names) <= limit {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:limit], ", "), len(names)-limit)
}
