package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/datadir"
)

// Call is one run of the client.
type Call struct {
	Client         *Client  // the program; an estate may have another for each unit
	Dir            string   // where it starts, before any -chdir
	Args           []string // without the program's name
	Env            []string // the whole environment; a later entry wins
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Notice, if set, takes tfcache's own messages in place of Stderr. See [Call.Tell].
	Notice func(text string)
	// SavedPlan is the file that an apply will be given, if Args do not name it yet.
	SavedPlan string
}

// Tell gives the user tfcache's own account of why the call failed.
func (c Call) Tell(text string) {
	if c.Notice != nil {
		c.Notice(text)
		return
	}
	fmt.Fprintln(c.Stderr, "tfcache:", text)
}

// Folders returns the root module's folder, after any -chdir, and its data
// folder: .terraform, or TF_DATA_DIR. Both are absolute.
func (c Call) Folders(args Args) (root, data string, err error) {
	if root, err = filepath.Abs(c.Dir); err != nil {
		return "", "", err
	}
	if args.Chdir != "" {
		root = below(root, args.Chdir)
	}
	return root, below(root, cmp.Or(Env(c.Env).Get("TF_DATA_DIR"), datadir.DefaultName)), nil
}

// below resolves path as a process in dir would: ".." leaves the folder that a
// link leads to, not the one that holds the link.
func below(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	if !filepath.IsLocal(path) {
		if physical, err := filepath.EvalSymlinks(dir); err == nil {
			dir = physical
		}
	}
	return filepath.Join(dir, path)
}

// Env is an environment as "NAME=value" entries, of which a later one wins.
// Its methods never change it.
type Env []string

// Get returns a variable's value, or "".
func (e Env) Get(name string) string {
	for _, entry := range slices.Backward(e) {
		if key, value, _ := strings.Cut(entry, "="); sameName(key, name) {
			return value
		}
	}
	return ""
}

// With sets a variable.
func (e Env) With(name, value string) Env {
	return append(e.Without(name), name+"="+value)
}

// Without unsets variables.
func (e Env) Without(names ...string) Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(names, func(name string) bool { return sameName(key, name) })
	})
}

// WithoutArgs unsets TF_CLI_ARGS and every TF_CLI_ARGS_<command>.
func (e Env) WithoutArgs() Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		return len(entry) >= len(argsVariable) && sameName(entry[:len(argsVariable)], argsVariable)
	})
}

// ReattachVariable names providers that are running already. Init skips them.
const ReattachVariable = "TF_REATTACH_PROVIDERS"

// WithAttached names providers in [ReattachVariable]. Neither init nor
// "providers" connects to the address that it gives for them.
func (e Env) WithAttached(providers []tfaddr.Provider) Env {
	const nowhere = `{"Protocol":"grpc","ProtocolVersion":6,"Pid":1,"Test":true,"Addr":{"Network":"unix","String":"/dev/null/tfcache"}}`
	attached := map[string]json.RawMessage{}
	for _, provider := range providers {
		attached[provider.String()] = json.RawMessage(nowhere)
	}
	text, _ := json.Marshal(attached) // it cannot fail on these types
	return e.With(ReattachVariable, string(text))
}

func sameName(a, b string) bool {
	return a == b || runtime.GOOS == "windows" && strings.EqualFold(a, b)
}
