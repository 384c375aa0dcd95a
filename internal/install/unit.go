package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// unit is one call's view of one root module.
type unit struct {
	*Session
	client  *client.Client
	call    client.Call
	args    client.Args
	piped   []client.Flag // those of args that only one client can read
	root    string
	data    string // .terraform, or TF_DATA_DIR
	profile *profile
	config  *cliconfig.Config
	alias   hostalias.Alias
	log     *zap.Logger
	// gitPlace, if set, is where git's settings are read in place of the data folder.
	gitPlace string

	// What read found.
	lock      lockfile.File
	lockBytes []byte // nil if there is no lock file
	lockErr   error
	needs     tfconfig.Needs

	clients int // how many have been run
	// failures keeps this call from trying one fetch twice.
	failures sync.Map // of wishKey to error
}

func (s *Session) unit(ctx context.Context, call client.Call) (_ *unit, err error) {
	call.Client = cmp.Or(call.Client, s.options.Client)
	if call.Env == nil {
		call.Env = s.options.Env
	}
	if s.options.Cache.Offline() {
		call.Env = client.Env(call.Env).With("CHECKPOINT_DISABLE", "1")
	}
	if call.Stdout == nil {
		call.Stdout = io.Discard
	}
	if call.Stderr == nil {
		call.Stderr = io.Discard
	}
	u := &unit{Session: s, client: call.Client, call: call}
	if u.args, err = client.ParseArgs(call.Args, call.Env); err != nil {
		return nil, err
	}
	if u.root, u.data, err = call.Folders(u.args); err != nil {
		return nil, err
	}
	u.piped, _ = u.args.Pipes(u.root)
	start, _, err := call.Folders(client.Args{})
	if err != nil {
		return nil, err
	}
	if u.profile, err = s.profile(ctx, u.client, call.Env, start); err != nil {
		return nil, err
	}
	if err := u.findAlias(ctx, start); err != nil {
		return nil, err
	}
	u.config, u.log = u.profile.config.In(start), s.options.Log.WithLazy(zap.String("unit", u.root))
	return u, nil
}

// hold keeps the session's other calls out of the unit's data folder.
func (u *unit) hold(ctx context.Context) (release func()) {
	mu, _ := u.busy.get(context.WithoutCancel(ctx), u.data, forever, func() (*sync.Mutex, error) { return new(sync.Mutex), nil })
	mu.Lock()
	return mu.Unlock
}

// read takes in the lock file and the configuration as they now are. What
// cannot be read is for the client to report.
func (u *unit) read() {
	u.lock, u.lockBytes, u.lockErr = lockfile.Read(u.root)
	u.needs = u.readNeeds(false)
}

func (u *unit) readNeeds(afterInit bool) tfconfig.Needs {
	needs, err := tfconfig.Requirements(u.root, tfconfig.Search{
		Dialect: u.client.Dialect(), DataDir: u.data, TestDirectory: u.args.Value("test-directory"),
		SkipTests: u.args.Command != "init" && u.args.Command != "test" && u.args.Command != "validate",
		AfterInit: afterInit, Memo: u.options.Configs,
	})
	if err != nil {
		return tfconfig.Needs{Root: &tfconfig.Module{}, Doubts: []tfconfig.Doubt{{Position: tfconfig.Position{File: u.root}, Reason: err.Error()}}}
	}
	return needs
}

func (u *unit) upgrading() bool { return u.args.Bool("upgrade") }

func (u *unit) skipsBackend() bool { return u.args.Off("backend") || u.args.Off("cloud") }

func (u *unit) readOnly() bool { return u.args.Value("lockfile") == "readonly" }

// misused reports whether the client will refuse the arguments. It may do so
// before it installs a module, and then tfcache must install none either.
func (u *unit) misused() bool { return len(u.args.Positional) > 0 || u.upgrading() && u.readOnly() }

func (u *unit) run(ctx context.Context, call client.Call) (exit int, err error) {
	u.clients++
	// An init moves state when a flag or an answer says so, and a kill must not cut that short.
	if call.Stdin != nil || u.args.MigratesState() {
		return u.options.Processes.RunSheltered(ctx, u.client.Command(call))
	}
	return u.options.Processes.Run(ctx, u.client.Command(call))
}

// aside is a call for a command of tfcache's own choosing. It reads the
// configuration with the same variables as the user's command, and asks nothing.
func (u *unit) aside(command string, output *transcript) client.Call {
	call := client.Call{Dir: u.call.Dir, Env: brisk(u.call.Env).WithoutArgs().With("TF_INPUT", "0"), Stdout: output.stdout(), Stderr: output.stderr()}
	if u.args.Chdir != "" {
		call.Args = []string{"-chdir=" + u.args.Chdir}
	}
	call.Args = append(append(call.Args, command), u.args.Words("no-color", "test-directory")...)
	if u.client.Quirks.InitTakesVariables {
		call.Args = append(call.Args, u.args.Words("var", "var-file")...)
	}
	return call
}

// brisk is the environment for a client that will live for a moment. It would
// spend a quarter of that collecting garbage, and look for a newer release.
func brisk(env client.Env) client.Env {
	if env.Get("GOGC") == "" {
		env = env.With("GOGC", "400")
	}
	return env.With("CHECKPOINT_DISABLE", "1")
}

// init takes the fast init if it can, and else the ordinary one.
func (u *unit) init(ctx context.Context) (exit int, err error) {
	u.startProof()
	u.read()
	if move, moves := u.wouldMove(); moves {
		u.log.Warn(fmt.Sprintf("this init moves the unit from %s to %s", move.From, move.To))
	}
	if err := u.installModules(ctx); err != nil {
		return 1, err
	}
	ahead := u.foresee(ctx)
	if ahead.loginRejected {
		return 1, errors.Join(u.showScouting(ahead), fmt.Errorf("a git host refused the client; %w", gitclone.ErrLoginSpent))
	}
	if u, err = u.awaitProof(ctx); err != nil {
		return 1, err
	}
	setsBackend := u.savedBackend() == "" || u.args.Bool("reconfigure") || u.args.MigratesState()
	exit, err = u.fastInit(ctx, ahead)
	if reason, ok := errors.AsType[doubt](err); ok {
		u.log.Debug("ordinary init", zap.String("reason", string(reason)))
		u.read() // the attempt may have installed modules
		exit, err = u.ordinaryInit(ctx, ahead)
	} else if err == nil && exit == 0 {
		u.log.Debug("fast init", zap.Int("clients", u.clients))
	}
	if err != nil {
		return 1, err
	}
	if exit == 0 {
		u.keepHint(ahead)
		u.keepStamp(setsBackend)
	}
	return exit, nil
}

// doubt is a reason for the ordinary init. It is no failure.
type doubt string

func (d doubt) Error() string { return string(d) }

func doubtf(format string, args ...any) error { return doubt(fmt.Sprintf(format, args...)) }
