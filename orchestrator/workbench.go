package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/install/proof"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/history"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
	"github.com/tfcache/tfcache/orchestrator/internal/terragrunt"
	"github.com/tfcache/tfcache/storage"
)

// workbench holds what a command opens and then shares among its units.
type workbench struct {
	Options // with its defaults filled in

	cache     *cache.Cache
	picker    *pick.Picker
	prover    *proof.Prover
	session   *install.Session
	processes *process.Group
	console   *console.Console
	configs   *tfconfig.Memo
	screen    *screen.Screen // nil where no rule can apply
	assembled []terragrunt.Assembled

	stopListening, stopAskingRules func()
}

// open readies the cache, the choice of clients and a session. Until Close, SIGINT and
// SIGTERM end the returned context and reach each child once.
func open(ctx context.Context, options Options) (_ *workbench, _ context.Context, err error) {
	w := &workbench{configs: new(tfconfig.Memo)}
	if w.Options, err = options.withDefaults(); err != nil {
		return nil, nil, err
	}
	ownRules, signers, err := w.Rules.parse()
	if err != nil {
		return nil, nil, err
	}
	w.console = console.New(w.Stdout, w.Stderr, w.Env)
	w.Log = w.console.Logger(w.Log)
	w.processes = process.NewGroup(w.Parallelism)
	interruptible, stop := w.processes.Listen(ctx)
	w.stopListening = stop

	w.cache, err = openCache(interruptible, w.Options)
	if err == nil {
		w.openScreen(interruptible, ownRules)
		if w.derived.ExecStarted.IsZero() { // beneath exec, that is done once and not by every shim
			w.moveOldLogs(w.cache)
			shimsDir().Sweep()
		}
		w.picker = w.newInstallingPicker()
		if !w.derived.ClientOptional || w.ClientPath != "" {
			err = w.picker.Check(interruptible)
		}
	}
	if err == nil {
		w.prover = proof.NewProver(interruptible, proof.Options{Verdicts: w.cache.Local("clients"), Scratch: w.cache.Scratch, Log: w.Log})
		w.session, err = install.Open(interruptible, install.Options{
			Cache: w.cache, Notes: w.notes(w.cache), Processes: w.processes, Env: w.Env, Configs: w.configs,
			Route: install.Route(w.Route), Link: link.Mode(w.Link), FastInit: !w.OrdinaryInit, Prover: w.prover,
			Screen: w.screen, Signers: signers, ForceDestroy: w.Rules.ForceDestroy,
			Server: w.Server, ServerOnly: w.ServerOnly, UserAgent: w.UserAgent, Started: w.derived.ExecStarted, Log: w.Log,
		})
	}
	if err != nil {
		return nil, nil, errors.Join(err, w.Close())
	}
	return w, interruptible, nil
}

// exitOrFailure keeps a command's exit code, unless tfcache itself failed.
func exitOrFailure(exit int, failures ...error) (int, error) {
	if err := errors.Join(failures...); err != nil {
		return 1, err
	}
	return exit, nil
}

// openCache takes options whose defaults are filled in.
func openCache(ctx context.Context, o Options) (_ *cache.Cache, err error) {
	options := cache.Options{Dir: o.CacheDir, Offline: o.Offline, MaxSize: o.MaxSize, Log: o.Log}
	if o.Storage.URL != "" {
		o.Storage.SkipProbe = true // opening the cache checks the bucket
		if options.Bucket, err = storage.Open(ctx, o.Storage); err != nil {
			return nil, err
		}
	}
	return cache.Open(ctx, options)
}

// notes returns the state folder, with its counterpart in the cache.
func (o Options) notes(c *cache.Cache) statedir.Notes {
	return statedir.Open(o.derived.StateDir, c.Local(""), !o.derived.DefaultCache)
}

// moveOldLogs keeps a cache that is saved or shared from carrying a run's output.
func (o Options) moveOldLogs(c *cache.Cache) {
	if err := history.MoveLogsOutOfCache(o.notes(c)); err != nil {
		o.Log.Warn("the cache folder holds logs of earlier runs, which may have secrets and cannot be moved; delete v1/local/runs in it before you share it", zap.Error(err))
	}
}

// Close may wait for uploads to a bucket, which a signal can cut short.
func (w *workbench) Close() (err error) {
	for _, root := range w.assembled {
		root.Remove()
	}
	if w.session != nil {
		err = w.session.Close()
	}
	if w.prover != nil {
		w.prover.Close()
	}
	if w.stopAskingRules != nil {
		w.stopAskingRules()
	}
	w.stopListening()
	if w.cache != nil {
		err = errors.Join(err, w.cache.Close())
	}
	return err
}

func (w *workbench) traffic() report.Traffic {
	stats := w.cache.Stats()
	return report.Traffic{Downloads: int(stats.Downloads), Downloaded: stats.BytesIn, Saved: max(0, stats.BytesSaved-w.session.UnusedBytes())}
}

// downloading describes the live downloads for a status line, or is empty.
func (w *workbench) downloading() string {
	var names []string
	var done, total int64
	sized := true
	for _, flight := range w.cache.Flights() {
		names = append(names, flight.Package.Provider.Type)
		done, total, sized = done+flight.Done, total+max(flight.Total, flight.Done), sized && flight.Total > 0
	}
	if len(names) == 0 {
		return ""
	}
	progress := quantity.Size(done).String()
	if sized {
		progress += " of " + quantity.Size(total).String()
	}
	return fmt.Sprintf("downloading %s (%s)", progress, strings.Join(names, ", "))
}
