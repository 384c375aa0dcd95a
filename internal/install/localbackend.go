package install

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Where the client keeps the states of a unit that has no backend.
const (
	defaultStateFile    = "terraform.tfstate"
	defaultWorkspaceDir = "terraform.tfstate.d"
)

// adoptLocalStates sets up the local backend in an environment's new data folder, if that
// backend keeps the unit's states where they already are. The client would else find the
// other environments' workspaces there, and stop to ask whether to copy them onto themselves.
func (u *unit) adoptLocalStates() error {
	backend := u.needs.Root.Backend
	isFirstInit := u.data.Backend().Type == "" && u.args.SetsUpBackend() && !u.args.Bool("reconfigure") && !u.args.MigratesState()
	if !u.data.IsOfEnvironment() || backend == nil || backend.Type != "local" || !isFirstInit {
		return nil
	}
	settings, known := u.localSettings(backend)
	_, noState := os.Lstat(filepath.Join(u.root, defaultStateFile))
	isDefault := func(name, byDefault string) bool {
		return filepath.Clean(cmp.Or(settings[name], byDefault)) == byDefault
	}
	if !known || !isDefault("workspace_dir", defaultWorkspaceDir) || !isDefault("path", defaultStateFile) && noState == nil {
		return nil
	}
	return u.data.WriteLocalBackend(settings)
}

// localSettings returns what the init gives a local backend. known is false if only the client can tell.
func (u *unit) localSettings(backend *tfconfig.Backend) (settings map[string]string, known bool) {
	if len(backend.Settings.Computed)+len(u.piped) > 0 {
		return nil, false
	}
	given, err := tfconfig.BackendConfig(u.root, u.args.Values("backend-config"))
	settings = map[string]string{}
	maps.Copy(settings, backend.Settings.Literal)
	for name, expr := range given {
		value, _ := userfile.Evaluate(expr, nil) // one that is in error is no text
		if settings[name], known = tfconfig.Text(value); !known {
			return nil, false
		}
	}
	for name := range settings {
		if name != "path" && name != "workspace_dir" {
			return nil, false
		}
	}
	return settings, err == nil
}
