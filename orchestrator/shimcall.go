package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tfcache/tfcache/internal/fastplan"
	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
	"github.com/tfcache/tfcache/storage"
)

// shimCall is one command that a shim was given.
type shimCall struct {
	me      *shim.Shim
	options Options
	call    client.Call
	// bucketEnv has the variables with which exec opened its bucket.
	bucketEnv []string

	// The rest is set by readUnit.
	args          client.Args
	root, dataDir string
	links         []string // the unit's links to providers
	dangling      bool     // some of them lead nowhere
	installs      bool     // the command downloads providers or modules
	plans         bool     // the fast plan may take it
	ruled         bool     // a rule may refuse it
	locked        bool     // it evaluates modules that are locked
}

// runAsShim handles the commands that install, repairs links before any other,
// and then takes the fast plan or replaces this process with the real client.
func runAsShim(ctx context.Context, me *shim.Shim, options Options, args []string) (exit int, err error) {
	env, bucketEnv := shim.SplitBucketEnv(os.Environ())
	options.Env = env
	if options.ClientPath, err = options.programBehind(ctx, me, args); err != nil {
		return 1, err
	}
	call := client.Call{Dir: ".", Args: args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	s := &shimCall{me: me, options: options, call: call, bucketEnv: bucketEnv}
	if inUnit := s.readUnit(); !inUnit || !s.needsCache() {
		return s.become()
	}
	if s.installs && shim.UnderTerragruntCache(env) {
		if err := s.makeWayForTerragrunt(ctx); err != nil {
			return 1, err
		}
		return s.become()
	}
	if done, exit, err := s.useCache(ctx); done {
		return exit, err
	}
	return s.become()
}

// become leaves the command to the real client.
func (s *shimCall) become() (exit int, err error) {
	return shim.Become(s.options.ClientPath, s.call.Args, s.call.Env)
}

// readUnit finds out what the command asks of its unit, and reports whether it has one.
// If its arguments or its folder are wrong, it has none: the client then says what is wrong.
func (s *shimCall) readUnit() bool {
	var err error
	if s.args, err = client.ParseArgs(s.call.Args, s.call.Env); err != nil || touchesNoUnit(s.args) {
		return false
	}
	if s.root, s.dataDir, err = s.call.Folders(s.args); err != nil {
		return false
	}
	if info, err := os.Stat(s.root); err != nil || !info.IsDir() {
		return false
	}
	s.links, s.dangling = shim.Links(s.dataDir)
	s.installs = s.isInit() || slices.Contains([]string{"get", "providers lock", "providers mirror"}, s.args.Name())
	s.plans = !s.options.PlainPlan && fastplan.MayPay(s.call)
	s.ruled = s.options.mayRefuse() && install.MayStartProviders(s.args)
	s.locked = install.UsesLockedModules(s.args, s.root)
	return true
}

func (s *shimCall) isInit() bool { return s.args.Command == "init" }

// needsCache reports whether there is anything to do but pass the command on.
func (s *shimCall) needsCache() bool {
	switch {
	case s.installs || s.dangling:
		return true
	case s.me.Installed && !install.MayStartProviders(s.args):
		return false // prompts and editors call these often; the next plan checks the links' trees
	}
	return len(s.links) > 0 || s.plans || s.ruled || s.locked
}

// makeWayForTerragrunt readies the unit for an install by Terragrunt's provider cache.
// That has no modules, so the locked ones are still for tfcache to install.
func (s *shimCall) makeWayForTerragrunt(ctx context.Context) error {
	// A client may unpack through a link, into the cache's tree.
	for _, link := range s.links {
		if err := os.Remove(link); err != nil {
			return err
		}
	}
	_ = s.me.Journal.Add(shim.Entry{DataDir: s.dataDir, LeftToTerragrunt: true}) // only exec's last warning needs it
	if !modulelock.Exists(s.root) {
		return nil
	}
	if err := s.takeBucketEnv(); err != nil {
		return err
	}
	w, ctx, err := open(ctx, s.options)
	if err != nil {
		return err
	}
	call, err := w.completeCall(ctx, s.call)
	if err == nil {
		err = w.session.PlaceLockedModules(ctx, call)
	}
	return errors.Join(err, context.Cause(ctx), w.Close())
}

// takeBucketEnv has a shim of exec's open the bucket with the credentials that exec was given.
func (s *shimCall) takeBucketEnv() error {
	if s.options.Storage.URL == "" || s.me.Installed {
		return nil
	}
	return shim.UseBucketEnv(s.options.Storage, s.bucketEnv)
}

// useCache does tfcache's part of the command. Unless done is set, the client is still to run.
func (s *shimCall) useCache(ctx context.Context) (done bool, exit int, err error) {
	if !s.installs && !s.dangling {
		// Links that lead somewhere are checked without the bucket and the server.
		s.options.Storage = storage.S3Options{}
		s.options.Rules.NoServerRules = s.options.Rules.NoServerRules || !s.ruled
	}
	if err := s.takeBucketEnv(); err != nil {
		return true, 1, err
	}
	finishReport := s.options.startShimReport(ctx, s.me, s.root, s.dataDir)
	defer finishReport()

	w, ctx, err := open(ctx, s.options)
	if err != nil {
		done, exit = s.installs || s.ruled || s.locked, 1
	} else {
		done, exit, err = s.work(ctx, w)
		err = errors.Join(err, w.Close())
	}
	if done || err == nil {
		return done, exit, err
	}
	// The command may need no provider. If it does, the client fails.
	fmt.Fprintln(os.Stderr, "tfcache:", redact.Text(err.Error()))
	return false, 1, nil
}

// work is [shimCall.useCache] once the cache is open.
func (s *shimCall) work(ctx context.Context, w *workbench) (done bool, exit int, err error) {
	if err := s.check(ctx, w); err != nil {
		return true, 1, err
	}
	done = s.installs
	exit, err = s.installOrRepair(ctx, w)
	if s.plans && err == nil {
		done, exit, err = w.planAsShim(ctx, s.call)
	}
	traffic := w.traffic()
	_ = s.me.Journal.Add(shim.Entry{DataDir: s.dataDir, Init: s.isInit(), Downloaded: traffic.Downloaded, Saved: traffic.Saved})
	return done || w.processes.Interrupted(), exit, err // after an interrupt, nothing new may start
}

// check returns an error if the command would use what a rule refuses, or a module that is not as locked.
func (s *shimCall) check(ctx context.Context, w *workbench) error {
	if s.ruled {
		if err := w.checkRulesAsShim(ctx, s.call); err != nil {
			return err
		}
	}
	if !s.locked {
		return nil
	}
	call, err := w.completeCall(ctx, s.call)
	if err != nil {
		return err
	}
	return w.session.CheckModules(ctx, call)
}

// installOrRepair runs a command that installs, and readies the unit for any other.
func (s *shimCall) installOrRepair(ctx context.Context, w *workbench) (exit int, err error) {
	call, err := w.completeCall(ctx, s.call)
	switch {
	case err != nil:
		return 1, err
	case s.isInit():
		return w.session.Init(ctx, call)
	case s.installs:
		return w.session.Run(ctx, call)
	}
	return 1, w.session.Repair(ctx, call)
}

// completeCall gives a shim's call its client, and the environment with tfcache's defaults.
func (w *workbench) completeCall(ctx context.Context, call client.Call) (_ client.Call, err error) {
	call.Env = w.Env
	call.Client, err = w.clientFor(ctx, call)
	return call, err
}
