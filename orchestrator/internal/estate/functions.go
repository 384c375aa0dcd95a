package estate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/userfile"
)

// functions returns those that tfcache.hcl can call: the clients' pure ones, and some that look
// at the estate's files or the user's environment.
func (e *Estate) functions() map[string]function.Function {
	functions := evaluate.Functions()
	functions["discover"] = function.New(&function.Spec{
		Params: []function.Parameter{{Name: "pattern", Type: cty.String}},
		Type:   function.StaticReturnType(cty.List(cty.String)),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			names, err := Discover(e.Root, args[0].AsString())
			if len(names) == 0 {
				return cty.ListValEmpty(cty.String), err
			}
			var values []cty.Value
			for _, name := range names {
				values = append(values, cty.StringVal(name))
			}
			return cty.ListVal(values), nil
		},
	})
	functions["file"] = function.New(&function.Spec{
		Params: []function.Parameter{{Name: "path", Type: cty.String}},
		Type:   function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			file := e.path(args[0].AsString())
			e.DescribedBy[file] = true
			text, err := userfile.ReadText(file, userfile.Settings)
			return cty.StringVal(string(text)), err
		},
	})
	functions["fileexists"] = function.New(&function.Spec{
		Params: []function.Parameter{{Name: "path", Type: cty.String}},
		Type:   function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			_, err := os.Stat(e.path(args[0].AsString()))
			if isAbsent(err) {
				return cty.False, nil
			}
			return cty.True, err
		},
	})
	functions["get_env"] = function.New(&function.Spec{
		Params:   []function.Parameter{{Name: "name", Type: cty.String}},
		VarParam: &function.Parameter{Name: "default", Type: cty.String},
		Type:     function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			switch name := args[0].AsString(); {
			case len(args) > 2:
				return cty.NilVal, errors.New("it takes a name and at most one default")
			case e.options.Env.Get(name) != "":
				return cty.StringVal(e.options.Env.Get(name)), nil
			case len(args) == 2:
				return args[1], nil
			default:
				return cty.NilVal, fmt.Errorf(`%s is not set; set it, or give a default, as in get_env(%q, "")`, name, name)
			}
		},
	})
	return functions
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Discover returns, in order, each text that makes pattern the path of a file or
// folder when it is put in place of the pattern's one "*". No other character is
// special, so a unit's path needs no escaping. The pattern starts from root.
func Discover(root, pattern string) (names []string, _ error) {
	if strings.Count(pattern, "*") != 1 {
		return nil, fmt.Errorf(`%q must have exactly one *, like "env/*/backend.tfvars"`, pattern)
	}
	before, after, _ := strings.Cut(pattern, "*")
	folder, prefix := path.Split(before)
	suffix, _, _ := strings.Cut(after, "/")
	entries, err := os.ReadDir(PathFrom(root, folder))
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	for _, entry := range entries {
		name, starts := strings.CutPrefix(entry.Name(), prefix)
		name, ends := strings.CutSuffix(name, suffix)
		hidden := prefix == "" && strings.HasPrefix(name, ".") // as in a shell
		if !starts || !ends || name == "" || hidden {
			continue
		}
		info, err := os.Stat(PathFrom(root, before+name+after))
		if err != nil && !isAbsent(err) {
			return nil, err
		}
		if err == nil && (info.IsDir() || !strings.HasSuffix(after, "/")) {
			names = append(names, name)
		}
	}
	return names, nil
}
