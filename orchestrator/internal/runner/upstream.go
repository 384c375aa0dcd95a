package runner

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/remotestate"
)

// upstreamOf records the outputs of other states that a plan has used, leaving out the reads in unread.
func upstreamOf(target *estate.Target, shown shownPlan, unread []string, key plans.Key) ([]remotestate.Used, error) {
	reads, err := remotestate.ReadsIn(shown.JSON)
	reads = slices.DeleteFunc(reads, func(read remotestate.Read) bool { return slices.Contains(unread, read.Address) })
	return remotestate.Record(reads, target.OutputsUsed, key.Digest), err
}

// unread returns the addresses of the reads that the job's plan, which was made with flags, did not
// repeat. A plan of only some resources holds those too, as an earlier apply left them. Its
// JSON does not tell them from the others, so this goes by what the client printed.
func (j *job) unread(shown shownPlan, flags []string) (addresses []string, _ error) {
	if len(parseFlags(flags).Words("target", "target-file", "exclude", "exclude-file")) == 0 || j.command.Bool("concise") {
		return nil, nil
	}
	reads, err := remotestate.ReadsIn(shown.JSON)
	repeated := j.out.dataSourcesRead()
	for _, read := range reads {
		if !read.FeedsChanges && !slices.Contains(repeated, read.Address) {
			addresses = append(addresses, read.Address)
		}
	}
	return addresses, err
}

// upstreamReader has a job's client read again the other states that its saved plan used.
type upstreamReader struct{ launcher }

// whyChanged compares the outputs that a job's saved plan used with the
// other states as they are now. It says what differs or cannot be read, or is empty.
// show gives that plan, which alone knows the reads' settings, as they may hold secrets.
func (u upstreamReader) whyChanged(ctx context.Context, j *job, show func() (shownPlan, error)) (reason string, _ error) {
	var origin plans.Origin
	if j.given.Origin != nil {
		origin = *j.given.Origin
	}
	if origin.Upstream != nil && len(origin.Upstream) == 0 {
		return "", nil
	}
	shown, err := show()
	if err != nil {
		return "", err
	}
	key, err := plans.KeyOf(shown.file)
	if err == nil && origin.Upstream == nil {
		origin.Upstream, err = upstreamOf(j.target, shown, origin.Unread, key)
	}
	if err != nil || len(origin.Upstream) == 0 {
		return "", err
	}
	then, err := readsOf(shown.JSON, origin.Upstream)
	if err != nil {
		return "", err
	}

	now, err := u.readInProbe(ctx, j, then)
	if err != nil && ctx.Err() == nil {
		// The read may need what only the unit has: a key, a provider, or a file beside it.
		if inUnit, failed := u.readInUnit(ctx, j, shown, origin.Upstream); failed == nil {
			now, err = inUnit, nil
		}
	}
	if err != nil && (ctx.Err() != nil || u.interrupted()) {
		return "", err
	} else if err != nil {
		j.out.notice(redact.Text("cannot read the state that the saved plan used: " + err.Error()))
		var names []string
		for _, read := range then {
			names = append(names, upstreamName(j.target, read))
		}
		return "what it read from " + someOf(slices.Compact(names)) + " cannot be read now", nil
	}
	for i, used := range origin.Upstream {
		if changed := used.Changed(now[i], key.Digest); len(changed) > 0 {
			return fmt.Sprintf("%s was changed after this plan was made (%s)", upstreamName(j.target, now[i]), someOf(changed)), nil
		}
	}
	return "", nil
}

// upstreamName is the name of the one target that a read was traced to, or else the read's address.
func upstreamName(target *estate.Target, read remotestate.Read) string {
	instances := slices.DeleteFunc(slices.Clone(target.Reads), func(traced estate.Read) bool { return traced.Address != read.Block() })
	if len(instances) == 1 && instances[0].Upstream != nil {
		return instances[0].Upstream.Name
	}
	return read.Address
}

func readsOf(planJSON []byte, record []remotestate.Used) ([]remotestate.Read, error) {
	reads, err := remotestate.ReadsIn(planJSON)
	if err != nil {
		return nil, err
	}
	return remotestate.Select(reads, record)
}

// readInProbe repeats reads with the job's client and credentials, and none of its configuration.
func (u upstreamReader) readInProbe(ctx context.Context, j *job, reads []remotestate.Read) (now []remotestate.Read, _ error) {
	err := u.withPlanFile(func(file string) error {
		dir := filepath.Dir(file)
		probe, err := remotestate.WriteProbe(dir, j.target.Unit.Dir, reads)
		if err != nil {
			return err
		}
		// The client starts in the unit, where a version manager picks the same version.
		call := client.Call{Client: j.client, Dir: j.dir, Env: j.env.WithoutArgs().Without("TF_DATA_DIR", workspaceVariable)}
		call.Args = []string{"-chdir=" + dir, "plan", "-input=false", "-no-color", "-out=" + file}
		if _, err := u.queryWith(ctx, j, call, "plan"); err != nil {
			return err
		}
		call.Args = []string{"-chdir=" + dir, "show", "-json", file}
		planJSON, err := u.queryWith(ctx, j, call, "show")
		if err == nil {
			now, err = probe.Result(planJSON)
		}
		return err
	})
	return now, err
}

// readInUnit repeats reads by a plan of nothing else, in the unit as the checkout has it.
func (u upstreamReader) readInUnit(ctx context.Context, j *job, saved shownPlan, record []remotestate.Used) (now []remotestate.Read, _ error) {
	err := u.withPlanFile(func(file string) error {
		variables, err := j.savedVariables(saved)
		if err != nil {
			return err
		}
		varFile, err := variables.writeBeside(file)
		if err != nil {
			return err
		}
		args := slices.Concat([]string{"plan", "-refresh-only", "-lock=false", "-input=false", "-out=" + file}, j.variableFlags(), []string{varFile})
		for _, used := range record {
			args = append(args, "-target="+used.Address)
		}
		if _, err := u.queryWith(ctx, j, j.ownCall(args...), "plan"); err != nil {
			return err
		}
		shown, err := u.inspect(ctx, j, file)
		if err == nil {
			now, err = readsOf(shown.JSON, record)
		}
		return err
	})
	return now, err
}
