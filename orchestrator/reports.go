package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/changes"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// reportFile is a file to write after a run.
type reportFile struct {
	path   string
	render func(report.Run) ([]byte, error)
}

// reportFiles checks the paths before the run, so that no run is wasted on a bad one.
func (o Options) reportFiles() (files []reportFile, err error) {
	if summary, _ := o.actionsFiles(); o.Run.ReportDiffs && !report.IsMarkdown(o.Run.ReportFile) && summary == "" {
		return nil, remedy.Add(errors.New("--report-diffs needs a Markdown report"), "add --report-file plan.md")
	}
	if o.Run.ReportFile != "" {
		render, err := report.Format(o.Run.ReportFile)
		if err != nil {
			return nil, fmt.Errorf("--report-file %w", err)
		}
		files = append(files, reportFile{o.Run.ReportFile, render})
	}
	if o.Run.TraceFile != "" {
		files = append(files, reportFile{o.Run.TraceFile, report.Run.Trace})
	}
	for _, file := range files {
		if info, err := os.Stat(file.path); err == nil && info.IsDir() {
			return nil, fmt.Errorf("cannot write %s: it is a folder", file.path)
		}
		if err := os.MkdirAll(filepath.Dir(file.path), 0o777); err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", file.path, err)
		}
	}
	return files, nil
}

func (f reportFile) write(summary report.Run) error {
	data, err := f.render(summary)
	if err != nil {
		return err
	}
	// A link, a pipe or a device is written through, not replaced.
	if info, err := os.Lstat(f.path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(f.path, data, 0o666)
	}
	return atomicfile.Write(f.path, data, 0o666)
}

// actionsFiles returns the files in which GitHub Actions takes a step's summary and outputs, or none.
func (o Options) actionsFiles() (summary, outputs string) {
	env := client.Env(o.Env)
	if env == nil {
		env = os.Environ()
	}
	if env.Get("GITHUB_ACTIONS") != "true" {
		return "", ""
	}
	return env.Get("GITHUB_STEP_SUMMARY"), env.Get("GITHUB_OUTPUT")
}

// reports is true if the run's results go anywhere but the terminal.
func (o Options) reports() bool {
	summary, outputs := o.actionsFiles()
	return o.Run.ReportFile+summary+outputs != ""
}

// earlierFile reads the files with which a report compares the units' lock files. It is nil if there is no report.
func (o Options) earlierFile(ctx context.Context, changed *changes.Changes) func(path string) ([]byte, error) {
	if !o.reports() {
		return nil
	}
	if changed != nil {
		return func(path string) ([]byte, error) { return changed.Before(ctx, path) }
	}
	return func(path string) ([]byte, error) { return userfile.ReadRegular(path, userfile.LockFile) }
}

// reportToActions only warns of a failure: the user has not asked for this, and a container may lack the files.
func (o Options) reportToActions(run report.Run) {
	summary, outputs := o.actionsFiles()
	// The blank line keeps the heading apart from what an earlier command of the step has written.
	if err := errors.Join(appendTo(summary, "\n"+run.Markdown()), appendTo(outputs, run.ActionsOutputs())); err != nil {
		o.Log.Warn("the job's summary or outputs are not filled in", zap.Error(err))
	}
}

func appendTo(path, text string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
