// Package fastplan runs plan, validate and show without the cost of a large provider.
//
// A plain client hashes the provider's package, starts it three times or more,
// and decodes the schema of every type in it, all before its first cloud call.
// Here the client attaches to a proxy instead (see package proxy), through
// TF_REATTACH_PROVIDERS. That turns off the client's own checks of the lock file,
// so tfcache makes them (packages.go).
//
// In any doubt the plain client runs. If the doubt comes only once the client has
// started, its output is dropped and the command runs again.
package fastplan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/fastplan/holdback"
	"github.com/tfcache/tfcache/internal/fastplan/proxy"
	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// Launch runs a call's client to its end. Cancelling ctx interrupts the client.
type Launch func(context.Context, client.Call) (exit int, err error)

// Planner holds what all units share. It is safe for concurrent use.
type Planner struct {
	// Launch starts every client, the plain one included.
	Launch  Launch
	Records records.Folder
	// Scratch returns a private folder that somebody else removes, even after a kill.
	Scratch func() (string, error)
	// Configs holds parsed files, to share with other readers. It may be nil.
	Configs *tfconfig.Memo
	Log     *zap.Logger
}

// Run runs any call, whose Client must be set, and proven if it is new: behind the proxy where that is
// safe and pays, and otherwise as it is.
func (p *Planner) Run(ctx context.Context, call client.Call) (exit int, err error) {
	if plan := p.Prepare(ctx, call); plan != nil {
		return plan.Run(ctx)
	}
	return p.Launch(ctx, call)
}

// Plan is a call that has passed every check that can be made before it runs.
type Plan struct {
	planner *Planner
	log     *zap.Logger
	command
	packages []installed
	// types are those whose schemas the client needs, or nil for all.
	types schema.Types
	// backendEnv is what the client adds to its own environment before it starts a provider.
	backendEnv client.Env
	verdict    Verdict
	// onConnect, if set, can still refuse the client when it first connects.
	onConnect func() error
}

// Prepare returns nil for a call that the plain client should run, and logs why.
func (p *Planner) Prepare(ctx context.Context, call client.Call) *Plan {
	command, err := readCommand(call)
	if errors.Is(err, errOtherCommand) {
		return nil
	}
	plan := &Plan{planner: p, log: p.Log.WithLazy(zap.String("unit", command.root)), command: command}
	if err == nil {
		err = plan.check(ctx)
	}
	if err != nil {
		plan.log.Debug("plain "+command.args.Command, zap.String("reason", err.Error()))
		return nil
	}
	if call.Client.Wrapper {
		plan.onConnect = func() error { return plan.checkAgain(ctx) }
	}
	return plan
}

// check returns the reason why the plain client must run, if there is one. Its
// steps go from the cheapest to the dearest.
func (p *Plan) check(ctx context.Context) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("only Linux can end a provider when tfcache is killed, and say which program has connected")
	}
	if p.packages, err = listPackages(p.command); err != nil {
		return err
	}
	if !p.call.Client.Quirks.PredictableLocks {
		return fmt.Errorf("%s may check its lock file by rules that tfcache does not know", p.call.Client)
	}
	if err := errors.Join(p.checkWrapper(), p.checkCLIConfig()); err != nil {
		return err
	}
	needs, err := p.readConfiguration(p.planner.Configs)
	if err != nil {
		return err
	}
	if p.backendEnv, err = p.setByBackend(needs); err != nil {
		return err
	}
	if err := meetConstraints(p.packages, needs); err != nil {
		return err
	}
	if p.types, err = p.typesNeeded(needs); err != nil {
		return err
	}
	// Each of these takes about a second on its first use, and no time after that.
	var proving sync.WaitGroup
	proving.Go(func() { p.verdict = p.planner.Prove(ctx, p.call) })
	err = matchHashes(ctx, p.packages, p.planner.Records)
	proving.Wait()
	if err == nil && p.verdict.Failure != "" {
		return fmt.Errorf("%s failed a check: %s", p.call.Client, p.verdict.Failure)
	}
	return err
}

// Run runs the command. The streams and the exit code are those of the plain client.
func (p *Plan) Run(ctx context.Context) (exit int, err error) {
	scratch, err := p.planner.Scratch()
	if err != nil {
		p.log.Debug("plain "+p.args.Command, zap.String("reason", err.Error()))
		return p.planner.Launch(ctx, p.call)
	}
	output := holdback.New(p.call.Stdout, p.call.Stderr, scratch)
	exit, err = p.runAttached(ctx, scratch, output)
	if reason, failed := errors.AsType[fault](err); failed {
		p.log.Debug("plain "+p.args.Command, zap.String("reason", reason.Error()))
		return p.runPlain(ctx, output)
	}
	return exit, err
}

// runAttached runs the client behind the proxy: with stubs first, and again
// without them if the state turns out to have a type that was stubbed.
func (p *Plan) runAttached(ctx context.Context, scratch string, output *holdback.Output) (exit int, err error) {
	exit, err = p.attempt(ctx, scratch, output, p.types)
	if stubbed, is := errors.AsType[proxy.StubbedError](err); is {
		p.log.Debug("running again with whole schemas", zap.String("type", stubbed.Type))
		exit, err = p.attempt(ctx, scratch, output, nil)
	}
	return exit, err
}

// runPlain runs the plain client after a fault, without repeating any progress.
func (p *Plan) runPlain(ctx context.Context, output *holdback.Output) (exit int, err error) {
	if !output.NeedsFilter() {
		return p.planner.Launch(ctx, p.call)
	}
	run, err := output.Begin()
	if err != nil {
		return p.planner.Launch(ctx, p.call)
	}
	defer run.Close()
	run.PassThrough()
	call := p.call
	call.Stdout, call.Stderr = run.Stdout, run.Stderr
	exit, err = p.planner.Launch(ctx, call)
	if err = errors.Join(err, run.End(), run.Release()); err != nil {
		return 1, err
	}
	return exit, nil
}

// fault is a reason why an attempt's result may not be the plain client's.
type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

func write(to io.Writer, text string) error {
	if to == nil {
		return nil
	}
	_, err := io.WriteString(to, text)
	return err
}
