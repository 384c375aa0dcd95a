package install

import (
	"context"
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/install/stamp"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// stampInit follows an init that succeeded. resetBackend says that the init
// started the backend's settings afresh.
func (u *unit) stampInit(resetBackend bool) {
	next := u.stamp.Read()
	switch {
	case u.args.SkipsBackend():
	case u.args.Has("backend-config"):
		next = stamp.Stamp{Backend: u.stamp.BackendInputs(u.args)}
	case resetBackend:
		next = stamp.Stamp{}
	}
	// The manifest does not tell whether it answers a call whose source is computed.
	next.Modules = ""
	if len(u.needs.Uninstalled) > 0 && len(u.readNeeds(false).Uninstalled) > 0 {
		next.Modules = u.stamp.ModuleInputs(u.call, u.args, u.readNeeds(true).Dirs)
	}
	u.writeStamp(next.WithSavedBackend(u.needs.Root.Backend, u.data.Backend()))
}

// stampTypedValues follows an init that the user may have given -backend-config
// beside that in initArgs. Later commands come with initArgs alone, and must not
// take that for a change.
func (u *unit) stampTypedValues(ctx context.Context, initArgs []string) error {
	setup, err := u.unaskedInit(ctx, initArgs, io.Discard)
	if err != nil || u.args.SkipsBackend() || !setup.args.Has("backend-config") {
		return err
	}
	if last, own := u.stamp.Read(), u.stamp.BackendInputs(setup.args); last.Backend != own {
		u.writeStamp(stamp.Stamp{Backend: own, Modules: last.Modules, Settings: last.Settings, Typed: true})
	}
	return nil
}

// lacksSettings reports whether this init would give the backend less than the last one did.
func (u *unit) lacksSettings(last stamp.Stamp) bool {
	given := tfconfig.BackendConfigNames(u.root, u.args.Values("backend-config"))
	if len(u.piped) == 0 && slices.ContainsFunc(strings.Fields(last.Settings), func(name string) bool { return !slices.Contains(given, name) }) {
		return true
	}
	return last.Typed || last.Backend != "" && !u.args.Has("backend-config")
}

func (u *unit) writeStamp(s stamp.Stamp) {
	err := u.stamp.Write(s)
	if err != nil && (s.Backend != "" || s.Settings != "" || s.Typed) {
		u.logOnce.Warn("cannot record that a unit's init was given -backend-config. If its data folder is deleted, run init yourself "+
			"before any other command, which could else start on an empty state; "+statedir.Remedy, zap.String("unit", u.root), zap.Error(err))
	} else if err != nil {
		u.log.Debug("a stamp is not kept", zap.Error(err)) // that costs one more init at most
	}
}
