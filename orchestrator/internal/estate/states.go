package estate

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/tf/stateaddr"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
)

// invocation is a target with all that its client will be given: by tfcache.hcl, by
// the user's own arguments and by the environment.
type invocation struct {
	*Target
	env       client.Env
	workspace string
	// command is the one being run, or a plan. init is the one that sets up its backend.
	command, init func() client.Args
	scope         evaluate.Scope
}

func (e *Estate) invoke(t *Target) invocation {
	v := invocation{Target: t, env: e.options.Env, workspace: t.Workspace}
	if len(t.Env) > 0 {
		v.env = slices.Concat(v.env, t.Env)
	}
	if v.workspace == "" && e.options.Workspace != nil {
		v.workspace = e.options.Workspace(t.Unit.Dir, v.env)
	}
	v.workspace = cmp.Or(v.workspace, "default")
	v.command = sync.OnceValue(func() client.Args {
		var flags []string
		for _, file := range t.VarFiles {
			flags = append(flags, "-var-file="+file.Value)
		}
		for _, variable := range t.VarArgs() {
			flags = append(flags, "-var="+variable)
		}
		if e.typed.Command == "" {
			return parseArgs(v.env, []string{"plan"}, flags)
		}
		return parseArgs(v.env, e.options.Args[:e.typed.FlagsAt], flags, e.options.Args[e.typed.FlagsAt:])
	})
	v.init = sync.OnceValue(func() client.Args {
		var flags []string
		for _, setting := range t.BackendConfig {
			flags = append(flags, "-backend-config="+setting.Value)
		}
		if e.typed.Command != "init" {
			return parseArgs(v.env, []string{"init"}, flags)
		}
		return parseArgs(v.env, []string{"init"}, flags, e.options.Args[e.typed.FlagsAt:])
	})
	v.scope = evaluate.Root(evaluate.Inputs{
		Module: t.Unit.module, Workspace: v.workspace, Env: v.env,
		Flags: func() []client.Flag { return v.command().Flags },
		Load:  func(dir string) *tfconfig.Module { return e.moduleAt(e.resolve(dir)) },
	})
	return v
}

func parseArgs(env client.Env, words ...[]string) client.Args {
	args, _ := client.ParseArgs(slices.Concat(words...), env) // the run reports a TF_CLI_ARGS that cannot be split
	return args
}

// locateState returns the address of the target's own state, which is zero if it cannot be told.
func (e *Estate) locateState(v invocation) stateaddr.Address {
	settings, err := e.backendSettings(v)
	if err != nil {
		return stateaddr.Address{}
	}
	config := stateaddr.Backend{Type: cmp.Or(v.Unit.Backend, "local"), Dir: v.Unit.Dir, Env: v.env}
	config.Setting = func(name string) (string, error) { return v.scope.Argument(settings, name).Text(name) }
	address, _ := config.Locate(v.workspace, e.stateFileName) // the client says what its backend lacks
	return address
}

// backendSettings returns those that the client would use now.
func (e *Estate) backendSettings(v invocation) (tfconfig.Arguments, error) {
	if v.Unit.Backend == "" {
		return nil, nil // the client then ignores -backend-config
	}
	// The client keeps to what its last init was given, until the user runs another.
	if e.typed.Command != "init" && !e.sharesDataDir(v) {
		_, data, _ := client.Call{Dir: v.Unit.Dir, Env: v.env}.Folders(client.Args{}) // the unit's folder is absolute
		if saved := datadir.Dir(data).Backend(); saved.Type == v.Unit.Backend && len(saved.Config) > 0 {
			return savedSettings(saved), nil
		}
	}
	piped, args := v.init().Pipes(v.Unit.Dir)
	if slices.ContainsFunc(piped, func(flag client.Flag) bool { return flag.Name == "backend-config" }) {
		return nil, errors.New("reading a pipe would leave the client nothing")
	}
	given, err := tfconfig.BackendConfig(v.Unit.Dir, args.Values("backend-config"))
	settings := tfconfig.Arguments{}
	maps.Copy(settings, v.Unit.module.Declarations().Backend)
	maps.Copy(settings, given)
	return settings, err
}

// sharesDataDir reports whether the user's TF_DATA_DIR leads every unit to one
// folder, so that what is saved there may be any other unit's.
func (e *Estate) sharesDataDir(v invocation) bool {
	given := filepath.Clean(e.options.Env.Get(dataDirVariable))
	return len(e.Units) > 1 && !filepath.IsLocal(given) && strings.HasPrefix(filepath.Clean(v.env.Get(dataDirVariable)), given)
}

func savedSettings(saved datadir.Backend) tfconfig.Arguments {
	settings := tfconfig.Arguments{}
	for name, raw := range saved.Config {
		var value ctyjson.SimpleJSONValue
		if json.Unmarshal(raw, &value) != nil {
			value.Value = cty.DynamicVal
		}
		settings[name] = hcl.StaticExpr(value.Value, hcl.Range{})
	}
	return settings
}

// stateFileName names a local state, which need not exist yet, by its path from the root.
func (e *Estate) stateFileName(file string) string {
	dir := filepath.Dir(file)
	if e.modules[dir] == nil {
		dir = userpath.Physical(dir)
	}
	return e.name(filepath.Join(dir, filepath.Base(file)))
}
