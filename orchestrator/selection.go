package orchestrator

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/changes"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/runner"
)

// loadEstate reads the estate around o.Dir, or around the client's -chdir. args are
// the client's, if it is to be run.
func (o Options) loadEstate(ctx context.Context, picker *pick.Picker, configs *tfconfig.Memo, chdir string, args ...string) (*estate.Estate, error) {
	dir, _, err := client.Call{Dir: o.Dir}.Folders(client.Args{Chdir: chdir})
	if err != nil {
		return nil, err
	}
	return estate.Load(dir, estate.Options{
		Memo: configs, Only: chdir != "",
		Dialect:   func(dir string) tfconfig.Dialect { return picker.Dialect(ctx, dir) },
		Workspace: runner.CurrentWorkspace, Env: o.Env, Args: args,
	})
}

// refuseTerragrunt stops at an estate with Terragrunt's units, and says how to run args in those.
func refuseTerragrunt(e *estate.Estate, args ...string) error {
	if len(e.Terragrunt) == 0 {
		return nil
	}
	return fmt.Errorf("this is a Terragrunt estate (%s), whose inputs and backends only Terragrunt knows. Give it the cache like this:\n  %s\nTo run other folders without it, exclude Terragrunt's in %s, as \"tfcache detect\" does",
		filepath.Join(e.Terragrunt[0], "terragrunt.hcl"),
		redact.ShellLine(append([]string{"tfcache", "exec", "--", "terragrunt", "run", "--all", "--"}, args...)...), estate.FileName)
}

// choose applies Filters, Environments and ChangedSince. Choosing nothing is no error, but an
// estate with no unit is.
func (o Options) choose(ctx context.Context, e *estate.Estate) ([]*estate.Target, error) {
	targets, _, err := o.chooseWithChanges(ctx, e)
	return targets, err
}

// chooseWithChanges also returns what ChangedSince found, which is nil without it.
func (o Options) chooseWithChanges(ctx context.Context, e *estate.Estate) ([]*estate.Target, *changes.Changes, error) {
	if len(e.Targets()) == 0 {
		dir := filepath.Join(e.Root, e.Scope)
		if e.LeftOut() > 0 {
			return nil, nil, fmt.Errorf(`there is no unit in %s; "tfcache graph" says why its folders were left out`, dir)
		}
		return nil, nil, remedy.Add(fmt.Errorf("there is no unit in %s: no folder there has configuration", dir), "check --dir")
	}
	filtered, err := e.Filter(o.Filters)
	if err != nil {
		return nil, nil, err
	}
	targets, err := e.InEnvironments(filtered, o.Environments)
	if err == nil && len(targets) == 0 && len(filtered) > 0 {
		fmt.Fprintln(o.Stderr, usertext.Printable("--env "+strings.Join(o.Environments, ", ")+" leaves out all that --filter chooses, such as "+filtered[0].Name+"."))
	}
	if err != nil || o.ChangedSince == "" {
		return targets, nil, err
	}
	return o.keepChanged(ctx, e, targets)
}
