package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/install/stamp"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/userfile"
)

// unit is one call's view of one root module.
type unit struct {
	*Session
	client  *client.Client
	call    client.Call
	env     client.Env
	args    client.Args
	piped   []client.Flag // those of args whose file can be read only once
	root    string
	data    datadir.Dir
	fetcher *fetch.Fetcher
	stamp   stamp.Unit
	log     *zap.Logger
	// gitDir is the folder in which git's settings are read, as they can depend on it.
	gitDir string
	// inScratch is set if the call works on a scratch data folder, and must write nothing in the unit.
	inScratch bool
	// moduleLock is nil unless the call installs modules, and they are locked.
	moduleLock *modulelock.Draft

	// What read found.
	lock      lockfile.File
	lockBytes []byte // nil if there is no lock file
	lockErr   error
	needs     tfconfig.Needs

	clients int // how many have been run
}

func (s *Session) newUnit(ctx context.Context, call client.Call) (_ *unit, err error) {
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
	u := &unit{Session: s, client: call.Client, call: call, env: call.Env}
	if u.args, err = client.ParseArgs(call.Args, call.Env); err != nil {
		return nil, err
	}
	root, data, rootErr := call.Folders(u.args)
	start, _, startErr := call.Folders(client.Args{})
	if err := cmp.Or(rootErr, startErr); err != nil {
		return nil, err
	}
	u.root, u.data, u.log = root, datadir.Dir(data), s.options.Log.WithLazy(zap.String("unit", root))
	u.gitDir, u.stamp = u.data.Modules(), stamp.Unit{Notes: s.options.Notes.In("stamps"), Root: root, Data: u.data}
	u.piped, _ = u.args.Pipes(root)
	var alias hostalias.Alias
	if module, err := s.options.Configs.Load(root, u.client.Dialect()); err == nil { // or else the client reports it
		alias = hostalias.Find(hostalias.Unit{OpenTofu: u.client.OpenTofu, Root: module, Args: u.args, Env: u.env, Saved: u.data.Backend()})
	}
	u.fetcher, err = s.fetching.NewFetcher(ctx, u.client, u.env, start, alias, u.args.SetsUpBackend())
	if err != nil {
		return nil, err
	}
	u.fetcher.Forced, u.fetcher.Lock = u.isForced(), sync.OnceValue(func() lockfile.File {
		lock, _, _ := lockfile.Read(root) // a broken one locks nothing
		return lock
	})
	return u, nil
}

// turnTimeout bounds the wait for another process in the same unit. That one may
// be at a prompt, or may have started this one through a script named tofu.
const turnTimeout = 30 * time.Second

// takeTurn keeps other calls out of the unit's data folder, and away from its
// lock file, which the data folders of one root module share.
func (u *unit) takeTurn(ctx context.Context) (end func()) {
	lock := func(folder string) (unlock func()) {
		shared, _ := u.folderLocks.LoadOrStore(folder, new(sync.Mutex))
		mu := shared.(*sync.Mutex)
		mu.Lock()
		return mu.Unlock
	}
	unlockRoot := lock("root " + u.root)
	unlockData := lock("data " + string(u.data))
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	machine, _ := os.Hostname() // machines that share a cache may have units at the same path
	unlockOthers := u.options.Cache.Store.Locks.Lock(ctx, "unit "+machine+" "+u.root)
	return func() {
		unlockOthers()
		unlockData()
		unlockRoot()
	}
}

// read takes in the lock file and the configuration as they now are. What
// cannot be read is for the client to report.
func (u *unit) read() {
	u.lock, u.lockBytes, u.lockErr = lockfile.Read(u.root)
	u.needs = u.readNeeds(false)
}

// readWithinLimits is read, but refuses a lock file that is past a limit. No
// client wrote that one, and it would cost a client gigabytes to find that out.
func (u *unit) readWithinLimits() error {
	u.read()
	if errors.Is(u.lockErr, userfile.ErrOverLimit) {
		return u.lockErr
	}
	return nil
}

func (u *unit) readNeeds(afterInit bool) tfconfig.Needs {
	needs, err := tfconfig.Requirements(u.root, tfconfig.Search{
		Dialect: u.client.Dialect(), DataDir: string(u.data), TestDirectory: u.args.Value("test-directory"),
		SkipTests: u.args.Command != "init" && u.args.Command != "test" && u.args.Command != "validate",
		AfterInit: afterInit, Memo: u.options.Configs,
	})
	if err != nil {
		return tfconfig.Needs{Root: &tfconfig.Module{}, Doubts: []tfconfig.Doubt{{Position: tfconfig.Position{File: u.root}, Reason: err.Error()}}}
	}
	return needs
}

// init takes the fast init if it can, and else the ordinary one.
func (u *unit) init(ctx context.Context) (exit int, err error) {
	if u.proves() { // the proof of a new client runs beside the downloads
		u.options.Prover.Start(u.client)
	}
	if err := u.readWithinLimits(); err != nil {
		return 1, err
	}
	if err := u.checkBeforeInit(); err != nil {
		return 1, err
	}
	oldLock, oldLockBytes := u.lock, u.lockBytes
	if move, moves := u.wouldChangeClient(); moves {
		u.log.Warn(fmt.Sprintf("this init moves the unit from %s to %s", move.From, move.To))
	}
	if err := u.installModules(ctx); err != nil {
		return 1, err
	}
	predicted := u.predictProviders(ctx)
	if predicted.loginRejected {
		return 1, errors.Join(predicted.showGetOutput(u), fmt.Errorf("a git host refused the client; %w", gitclone.ErrLoginSpent))
	}
	if u, err = u.awaitProof(ctx); err != nil {
		return 1, err
	}
	resetsBackend := u.data.Backend().Type == "" || u.args.Bool("reconfigure") || u.args.MigratesState()
	if err := u.adoptLocalStates(); err != nil {
		return 1, err
	}
	exit, err = u.fastInit(ctx, predicted)
	if reason, ok := errors.AsType[resolve.FallbackReason](err); ok {
		u.log.Debug("ordinary init", zap.String("reason", string(reason)))
		u.read() // the attempt may have installed modules
		exit, err = u.ordinaryInit(ctx, predicted)
	} else if err == nil && exit == 0 {
		u.log.Debug("fast init", zap.Int("clients", u.clients))
	}
	if err == nil && exit == 0 {
		err = u.checkAfterInit(ctx, oldLock, oldLockBytes)
	} else if err == nil {
		u.explainRefusedLock()
	}
	if err != nil {
		return 1, err
	}
	if exit == 0 {
		predicted.saveHint(u)
		u.stampInit(resetsBackend)
		u.noteLockedProviders()
		if err := u.closeModuleLock(); err != nil {
			return 1, err
		}
	}
	return exit, nil
}

func (u *unit) run(ctx context.Context, call client.Call) (exit int, err error) {
	u.clients++
	// An init moves state when a flag or an answer says so, and a kill must not cut that short.
	if call.Stdin != nil || u.args.MigratesState() {
		return u.options.Processes.RunSheltered(ctx, u.client.Command(call))
	}
	return u.options.Processes.Run(ctx, u.client.Command(call))
}

// extraCall is for a command of tfcache's own choosing. It reads the
// configuration with the same variables as the user's command, and asks nothing.
func (u *unit) extraCall(command string, output *transcript.Recording) client.Call {
	call := client.Call{Dir: u.call.Dir, Env: withLessGC(u.env).WithoutArgs().With("TF_INPUT", "0")}
	call.Stdout, call.Stderr = output.Streams()
	call.Args = append(u.args.WithChdir(command), u.args.Words("no-color", "test-directory")...)
	if u.client.Quirks.InitTakesVariables {
		call.Args = append(call.Args, u.args.Words("var", "var-file")...)
	}
	return call
}

// withLessGC is the environment for a client that will live for a moment. It
// would spend a quarter of that collecting garbage, and look for a newer release.
func withLessGC(env client.Env) client.Env {
	return env.With("GOGC", cmp.Or(env.Get("GOGC"), "400")).With("CHECKPOINT_DISABLE", "1")
}
