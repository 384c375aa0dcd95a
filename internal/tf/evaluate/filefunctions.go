package evaluate

import (
	"cmp"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

var pureFunctions = sync.OnceValue(Functions)

// allFunctions adds those that depend on the root module's folder.
func (r *root) allFunctions() *hcl.EvalContext {
	if r.functions != nil {
		return r.functions
	}
	functions := map[string]function.Function{
		"abspath":    textFunc(func(name string) string { return filepath.ToSlash(filepath.Clean(userpath.From(r.Module.Dir, name))) }),
		"pathexpand": textFunc(r.expandHome),
		"file":       define(stringParams("path"), nil, r.file),
		"fileexists": define(stringParams("path"), nil, r.fileExists),
		"fileset":    define(stringParams("path", "pattern"), nil, r.fileSet),
	}
	maps.Copy(functions, pureFunctions())
	maps.Copy(functions, decoders(leaveUnknown))
	r.functions = &hcl.EvalContext{Functions: functions}
	return r.functions
}

func (r *root) expandHome(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return cmp.Or(r.Env.Get("HOME"), r.Env.Get("USERPROFILE")) + name[1:]
	}
	return name
}

// path places a name that a configuration gives. A relative one starts from the root module.
func (r *root) path(name string) string {
	return filepath.Clean(userpath.From(r.Module.Dir, filepath.FromSlash(r.expandHome(name))))
}

// file leaves unknown a file that cannot be read, as a step before the client may yet write it.
func (r *root) file(args []cty.Value) (cty.Value, error) {
	if text, err := userfile.ReadRegular(r.path(args[0].AsString()), userfile.Configuration); err == nil && utf8.Valid(text) {
		return cty.StringVal(string(text)), nil
	}
	return cty.UnknownVal(cty.String), nil
}

func (r *root) fileExists(args []cty.Value) (cty.Value, error) {
	info, err := os.Stat(r.path(args[0].AsString()))
	return cty.BoolVal(err == nil && info.Mode().IsRegular()), nil
}

func (r *root) fileSet(args []cty.Value) (cty.Value, error) {
	dir := r.path(args[0].AsString())
	if err := userfile.CheckPattern(args[1].AsString()); err != nil {
		return cty.NilVal, err
	}
	base, pattern := doublestar.SplitPattern(path.Clean(args[1].AsString()))
	names, err := doublestar.Glob(os.DirFS(filepath.Join(dir, base)), pattern, doublestar.WithFilesOnly())
	if len(names) == 0 {
		return cty.SetValEmpty(cty.String), err
	}
	var values []cty.Value
	for _, name := range names {
		values = append(values, cty.StringVal(path.Join(base, name)))
	}
	return cty.SetVal(values), err
}
