package orchestrator

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/runner"
)

// loadEstate reads the estate around o.Dir, or around the client's -chdir.
func (o Options) loadEstate(ctx context.Context, picker *pick.Picker, configs *tfconfig.Memo, chdir string) (*estate.Estate, error) {
	dir, _, err := client.Call{Dir: o.Dir}.Folders(client.Args{Chdir: chdir})
	if err != nil {
		return nil, err
	}
	return estate.Load(dir, estate.Options{
		Memo: configs, Only: chdir != "",
		Dialect:   func(dir string) tfconfig.Dialect { return picker.Dialect(ctx, dir) },
		Workspace: runner.CurrentWorkspace, Env: o.Env,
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
// estate with no unit is. namedFiles are those in the client's arguments.
func (o Options) choose(ctx context.Context, e *estate.Estate, namedFiles ...string) ([]*estate.Target, error) {
	if len(e.Targets()) == 0 {
		dir := filepath.Join(e.Root, e.Scope)
		if e.LeftOut() > 0 {
			return nil, fmt.Errorf(`there is no unit in %s; "tfcache graph" says why its folders were left out`, dir)
		}
		return nil, remedy.Add(fmt.Errorf("there is no unit in %s: no folder there has configuration", dir), "check --dir")
	}
	targets, err := e.Filter(o.Filters)
	if err == nil {
		targets, err = e.InEnvironments(targets, o.Environments)
	}
	if err != nil || o.ChangedSince == "" {
		return targets, err
	}
	files, err := e.ChangedFiles(ctx, o.ChangedSince, o.Env)
	if err != nil {
		return nil, err
	}
	// What an earlier run wrote is no change.
	for _, own := range []string{o.Run.ReportFile, o.Run.TraceFile} {
		if path, err := filepath.Abs(own); own != "" && err == nil {
			files = slices.DeleteFunc(files, func(file string) bool { return file == path })
		}
	}
	affected := e.AffectedBy(files, namedFiles)
	return slices.DeleteFunc(targets, func(t *estate.Target) bool { return !affected[t.Unit] }), nil
}
