package estate

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
)

// Inputs are the files that a target's client may read. Paths are absolute, and may lead through links.
type Inputs struct {
	// Modules are the folders of the unit and of its local modules. One may not exist.
	Modules []string
	// Given are its var files and its backend's files, whether tfcache.hcl names them or the user types them.
	Given []string
	// Paths are those that its configuration reads or mentions, and those that it watches.
	Paths []evaluate.Path
	// Untraced says where and why it may read something else.
	Untraced []string
}

// Inputs traces those of a target. It is safe for concurrent use.
func (e *Estate) Inputs(t *Target) Inputs {
	e.tracing.Lock()
	defer e.tracing.Unlock()
	v := e.invoke(t)
	in := Inputs{Modules: e.moduleDirs(t.Unit), Given: v.givenFiles()}
	e.addModuleInputs(&in, v.scope)
	if e.typed.Command == "test" {
		e.addTestModules(&in, v)
	}
	for _, h := range t.Supervision.Hooks {
		if program := h.Execute[0]; strings.Contains(program, "/") {
			in.Paths = append(in.Paths, evaluate.Path{Name: e.path(program), Mentioned: true})
		}
		for _, argument := range h.Execute[1:] { // as in ["sh", "../render.sh"]
			in.Paths = append(in.Paths, v.scope.Mentions(argument)...)
		}
	}
	for _, pattern := range t.watch {
		base, below := doublestar.SplitPattern(pattern)
		in.Paths = append(in.Paths, evaluate.Path{Name: e.path(pattern)}, evaluate.Path{Name: e.path(base), Pattern: path.Join(below, "**")})
	}
	slices.SortFunc(in.Paths, func(a, b evaluate.Path) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Pattern, b.Pattern))
	})
	slices.Sort(in.Modules)
	in.Modules, in.Paths, in.Untraced = slices.Compact(in.Modules), slices.Compact(in.Paths), slices.Compact(in.Untraced)
	return in
}

func (v invocation) givenFiles() (files []string) {
	settings := slices.DeleteFunc(v.init().Values("backend-config"), func(value string) bool { return value == "" || strings.Contains(value, "=") })
	command := v.command()
	for _, file := range slices.Concat(settings, command.Values("var-file"), command.Values("target-file"), command.Values("exclude-file")) {
		files = append(files, PathFrom(v.Unit.Dir, file))
	}
	return files
}

func (e *Estate) addModuleInputs(in *Inputs, scope evaluate.Scope) {
	paths, untraced := scope.Paths()
	in.Paths = append(in.Paths, paths...)
	for _, use := range untraced {
		e.addUntraced(in, use.Position, use.Err)
	}
	for _, call := range scope.Calls() {
		if call.Err != nil {
			e.addUntraced(in, call.Position, call.Err)
		} else if call.Dir != "" {
			in.Modules = append(in.Modules, call.Dir)
		}
		for _, inner := range call.Instances() {
			e.addModuleInputs(in, inner)
		}
	}
}

func (e *Estate) addUntraced(in *Inputs, at tfconfig.Position, err error) {
	why := err.Error()
	if at.File != "" {
		why = fmt.Sprintf("%s: %v", e.place(at), err)
	}
	in.Untraced = append(in.Untraced, why)
}

// addTestModules adds the local modules that a unit's tests run.
func (e *Estate) addTestModules(in *Inputs, v invocation) {
	dir := v.Unit.Dir
	calls, _ := tfconfig.TestCalls(dir, tfconfig.Search{Dialect: e.options.Dialect(dir), TestDirectory: v.command().Value("test-directory"), Memo: e.options.Memo})
	for _, call := range calls {
		if call.Local() {
			in.Modules = append(append(in.Modules, call.LocalDir(dir)), e.moduleDirs(&Unit{Dir: e.resolve(call.LocalDir(dir))})...)
		}
	}
}

// Dependents returns the targets that depend on any of these, directly or not.
func (e *Estate) Dependents(targets []*Target) map[*Target]bool { return e.reach(targets, true) }

// LoadCopy reads an earlier copy of the estate, in which dir stands for the folder asked
// for. original gives the present path of a folder in the copy.
func (e *Estate) LoadCopy(dir string, original func(string) string) (*Estate, error) {
	options := e.options
	options.partialCopy = true
	options.Dialect = func(dir string) tfconfig.Dialect {
		if e.byName[e.name(original(dir))] == nil {
			return tfconfig.Dialect{OpenTofu: true} // it reads the files of both clients
		}
		return e.options.Dialect(original(dir))
	}
	return Load(dir, options)
}

// DescribedAlike reports whether tfcache.hcl gives the same to t as to a target of another estate.
func (e *Estate) DescribedAlike(t *Target, other *Estate, counterpart *Target) bool {
	return reflect.DeepEqual(e.descriptionOf(t), other.descriptionOf(counterpart))
}

// targetDescription is what tfcache.hcl gives a target and can change its plan. It has no
// line numbers, and its paths start from the root.
type targetDescription struct {
	env, vars, varFiles, backendConfig []string
	hooks                              hook.List
}

func (e *Estate) descriptionOf(t *Target) targetDescription {
	values := func(inputs []Input) (values []string) {
		for _, input := range inputs {
			if input.File {
				input.Value = e.name(input.Value)
			}
			values = append(values, input.Value)
		}
		return values
	}
	return targetDescription{env: t.Env, vars: t.VarArgs(), varFiles: values(t.VarFiles), backendConfig: values(t.BackendConfig), hooks: t.Supervision.Hooks}
}

// Hides reports whether a folder has configuration, and is left out only because it is
// excluded or has a name like "examples".
func (e *Estate) Hides(dir string) bool {
	folder := e.byName[e.name(dir)]
	return folder != nil && folder.Unit == nil && (folder.excludedBy != "" || folder.skippedBy != "")
}
