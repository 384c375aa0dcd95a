package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-getter"
	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
)

// unitWalk goes through one unit's calls in the client's order, and keeps or
// replaces each by the client's rules. Folders are spelled as the client records
// them: relative to the root module, unless the data folder is absolute.
type unitWalk struct {
	*Installer
	Result
	ctx      context.Context
	unit     Unit
	manifest *manifest
	calls    int
	// placedIn has the folder of each package's first copy.
	placedIn map[packageID]string
	// hashes is nil unless the unit is locked.
	hashes *installedHashes
	// started has the fetches that were started ahead of their calls.
	started []*download
}

func (in *Installer) newWalk(ctx context.Context, unit Unit) (w *unitWalk, err error) {
	if unit.Dir, err = filepath.EvalSymlinks(unit.Dir); err != nil {
		return nil, err
	}
	unit.DataDir = cmp.Or(unit.DataDir, datadir.DefaultName)
	w = &unitWalk{Installer: in, Result: Result{Complete: true}, ctx: ctx, unit: unit, placedIn: map[packageID]string{}}
	if unit.Lock != nil {
		w.hashes = readInstalledHashes(datadir.Dir(w.path(unit.DataDir)))
		w.unit.RefRule = gitclone.ResolveRef // the others may take a branch for a tag of the same name
	}
	w.manifest, err = readManifest(w.path(unit.DataDir))
	return w, err
}

// path is where a recorded folder is.
func (w *unitWalk) path(dir string) string { return userpath.From(w.unit.Dir, dir) }

// leaveToClient hands a call, and all below it, to the client.
func (w *unitWalk) leaveToClient(key string, reason error) error {
	w.Complete = false
	w.Log.Debug("a module is left to the client", zap.String("unit", w.unit.Dir), zap.String("module", key), zap.Error(reason))
	return nil
}

func (w *unitWalk) root() error {
	if err := w.descend("", ".", 0, w.unit.rootScope); err != nil {
		return err
	}
	search := tfconfig.Search{Dialect: w.unit.Dialect, TestDirectory: w.unit.TestDirectory, Memo: w.Memo}
	runs, sure := tfconfig.TestCalls(w.unit.Dir, search)
	w.Complete = w.Complete && sure
	if w.unit.Lock != nil && (w.unit.TestDirectory != "" || w.unit.Dialect.IgnoresTestFiles) {
		w.unit.Lock.NoteVarying("test") // another init sees other tests
	}
	return w.installAll(runs, ".", 1, nil)
}

// descend installs the calls of the module in dir.
func (w *unitWalk) descend(key, dir string, depth int, scopeOf scopeOf) error {
	module, err := w.Memo.Load(w.path(dir), w.unit.Dialect)
	if err != nil {
		return w.leaveToClient(key, err)
	}
	if len(module.Doubts) > 0 {
		w.Complete = false
	}
	calls, values := make([]tfconfig.KeyedCall, len(module.Calls)), scopeOf(module)
	for i, call := range module.Calls {
		calls[i] = tfconfig.KeyedCall{Call: values.resolve(call), Key: strings.TrimPrefix(key+"."+call.Name, ".")}
		if call.Computed && w.unit.Lock != nil {
			w.unit.Lock.NoteVarying(calls[i].Key)
		}
	}
	return w.installAll(calls, dir, depth+1, values)
}

func (w *unitWalk) installAll(calls []tfconfig.KeyedCall, from string, depth int, values scope) error {
	// All of these are downloaded at once, and then placed in order.
	for _, call := range calls {
		if _, installed := w.installedDir(call); !installed && checkUnderstood(call) == nil && !call.Local() {
			if pending, err := w.startFetchOf(call); err == nil {
				w.started = append(w.started, pending.download)
			}
		}
	}
	for _, call := range calls {
		if depth > tfconfig.MaxDepth {
			return remedy.Add(fmt.Errorf("%s: modules are nested more than %d deep", call.Position, tfconfig.MaxDepth), "look for one that calls itself")
		}
		w.calls++
		if w.calls > tfconfig.MaxCalls {
			return remedy.Add(fmt.Errorf("%s has more than %d module calls", w.unit.Dir, tfconfig.MaxCalls), "split it into several units")
		}
		dir, err := w.install(call, from)
		if err == nil && dir != "" {
			err = w.descend(call.Key, dir, depth, values.inside(call.Name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkUnderstood(call tfconfig.KeyedCall) error {
	switch {
	case call.Computed || call.Source == "":
		return errors.New("its source or version cannot be worked out")
	case !hclsyntax.ValidIdentifier(call.Name):
		return errors.New("its name is not valid")
	case call.Local() && call.Version != "":
		return errors.New("it has a version, and is local")
	}
	return nil
}

// recordFits reports whether the manifest has a record that the client takes for this call.
func (w *unitWalk) recordFits(call tfconfig.KeyedCall) bool {
	record, ok := w.manifest.records[call.Key]
	if !ok || w.unit.Upgrade || w.unit.Dialect.NormalSource(record.Source) != w.unit.Dialect.NormalSource(call.Source) {
		return false
	}
	if record.Version == "" {
		return true
	}
	versions, err := parseConstraint(call.Version)
	installed, versionErr := goversion.NewVersion(record.Version)
	return err == nil && versionErr == nil && versions.terms.Check(installed)
}

// installedDir returns the folder of a call that is already installed.
func (w *unitWalk) installedDir(call tfconfig.KeyedCall) (dir string, ok bool) {
	if !w.recordFits(call) {
		return "", false
	}
	dir = filepath.FromSlash(w.manifest.records[call.Key].Dir)
	return dir, isFolder(w.path(dir)) && (!w.isLockable(call) || w.isInstalledAsLocked(w.entryOf(call)))
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// install returns the folder of a call made in from, or "" if it is left.
func (w *unitWalk) install(call tfconfig.KeyedCall, from string) (string, error) {
	if slices.Contains(w.unit.ClientInstalled, call.Key) {
		return w.takeFromClient(call)
	}
	dir, err := w.keepOrReplace(call, from)
	if dir == "" && err == nil && w.unit.Lock != nil {
		err = w.awaitClient(call)
	}
	return dir, err
}

func (w *unitWalk) keepOrReplace(call tfconfig.KeyedCall, from string) (string, error) {
	if err := checkUnderstood(call); err != nil {
		return "", w.leaveToClient(call.Key, err)
	}
	if dir, ok := w.installedDir(call); ok {
		if entry := w.entryOf(call); entry != nil {
			w.use(*entry)
		}
		return dir, nil
	}
	record := datadir.ModuleRecord{Key: call.Key, Source: w.unit.Dialect.NormalSource(call.Source)}
	var err error
	if call.Local() {
		record.Dir, err = w.installLocal(call, filepath.Join(from, record.Source))
	} else {
		record.Dir, record.Version, err = w.installRemote(call)
	}
	dir := record.Dir
	if err == nil && dir != "" {
		record.Dir = filepath.ToSlash(dir)
		w.manifest.records[call.Key] = record
	}
	return dir, err
}

func (w *unitWalk) installLocal(call tfconfig.KeyedCall, dir string) (string, error) {
	dir, err := withoutLinks(w.unit.Dir, dir)
	if err != nil {
		return "", w.leaveToClient(call.Key, err)
	}
	return dir, w.clear(call)
}

// clear removes what was installed under a call's key.
func (w *unitWalk) clear(call tfconfig.KeyedCall) error {
	// A module whose folder alone is missing keeps the records below it.
	w.manifest.drop(call.Key, !w.recordFits(call) || w.isLockable(call))
	if w.hashes != nil {
		w.hashes.forget(call.Key)
	}
	folder := filepath.Join(w.manifest.data.Modules(), call.Key)
	if _, err := os.Lstat(folder); err != nil && call.Local() {
		return nil
	}
	if err := w.manifest.saveIfStale(); err != nil {
		return err
	}
	return os.RemoveAll(folder)
}

// startFetchOf starts the fetch of what the lock file holds a call to, or else of what the client would take.
func (w *unitWalk) startFetchOf(call tfconfig.KeyedCall) (pendingCall, error) {
	unit := w.unit
	if unit.Lock != nil {
		unit.Upgrade = unit.Lock.Upgrading(call.Key)
	}
	return w.startFetch(unit, call.Call, w.entryOf(call))
}

func (w *unitWalk) installRemote(call tfconfig.KeyedCall) (dir, version string, err error) {
	entry := w.entryOf(call)
	if entry == nil && w.isLockable(call) {
		if err := w.checkMayAdd(call); err != nil {
			return "", "", err
		}
	}
	pending, err := w.startFetchOf(call)
	if rules.IsRefusal(err) {
		return "", "", err
	} else if err != nil {
		return "", "", w.leaveToClient(call.Key, err)
	}
	archive, err := pending.Wait(w.ctx)
	switch {
	case err != nil && (w.ctx.Err() != nil || errors.Is(err, flight.ErrStopped)):
		return "", "", cmp.Or(w.ctx.Err(), err)
	case mustFail(err):
		return "", "", fmt.Errorf("%s: %w", call.Position, err)
	case err != nil:
		return "", "", w.leaveToClient(call.Key, err)
	}

	top := filepath.Join(w.unit.DataDir, "modules", call.Key)
	if err := w.clear(call); err != nil {
		return "", "", fmt.Errorf("%s: installing module %q: %w", call.Position, call.Name, err)
	}
	w.Placed++
	if err := w.placeCall(call, entry, archive, pending.remote, w.path(top)); err != nil {
		_ = os.RemoveAll(w.path(top)) // no record names it, so the next init replaces what stays
		if w.Cache.Offline() || w.ctx.Err() != nil || mustFail(err) {
			return "", "", fmt.Errorf("%s: installing module %q: %w", call.Position, call.Name, err)
		}
		return "", "", w.leaveToClient(call.Key, err)
	}
	inside := filepath.Join(filepath.FromSlash(archive.Subdir), filepath.FromSlash(pending.subdir))
	if !pending.fromRegistry {
		var match string
		if match, err = getter.SubdirGlob(w.path(top), inside); err == nil {
			inside, err = filepath.Rel(w.path(top), match)
		}
	}
	dir = filepath.Join(top, inside)
	if err != nil || !isFolder(w.path(dir)) {
		return "", "", w.leaveToClient(call.Key, fmt.Errorf("its package has no folder %q", inside))
	}
	return dir, archive.Version, nil
}
