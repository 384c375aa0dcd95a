// Package hook describes the programs that tfcache.hcl runs around a unit's
// command, and reads the credentials that they print. It starts none.
package hook

import (
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// The kinds of hook, as tfcache.hcl names their blocks.
const (
	Before = "before_hook"
	After  = "after_hook"
)

// Each is what a hook's commands call "tfcache each".
const Each = "each"

// Commands are those that a hook can name.
var Commands = []string{
	"apply", "console", "destroy", Each, "fmt", "force-unlock", "get", "graph", "import", "init", "metadata", "modules", "output",
	"plan", "providers", "query", "refresh", "show", "state", "taint", "test", "untaint", "validate", "workspace",
}

// Hook is one block, evaluated for one unit.
type Hook struct {
	Kind, Name string
	// Commands are those that it runs for, unless Always is set.
	Commands []string
	Always   bool
	// Execute is a program and its arguments.
	Execute []string
	// SetsEnv makes its standard output the unit's credentials.
	SetsEnv bool
	// RunOnError runs it after a failure too.
	RunOnError bool
}

func (h Hook) String() string { return h.Kind + ` "` + h.Name + `"` }

// RunsFor reports whether the hook belongs to a command.
func (h Hook) RunsFor(args client.Args) bool {
	names := []string{args.Command}
	// A guard on apply must not be passed by another spelling of it.
	if args.Command == "destroy" || args.Command == "apply" && args.Bool("destroy") {
		names = []string{"apply", "destroy"}
	}
	// Any of these may begin with an init, and what the hook makes can decide whether it does.
	if h.Kind == Before && args.Command != "fmt" && args.Command != Each {
		names = append(names, "init")
	}
	return h.Always || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(h.Commands, name) })
}

// List holds a unit's hooks in the order in which they run.
type List []Hook

// With returns the list with one more hook, or with it in place of the one of its kind and name.
func (l List) With(h Hook) List {
	l = slices.Clone(l)
	if i := slices.IndexFunc(l, func(other Hook) bool { return other.Kind == h.Kind && other.Name == h.Name }); i >= 0 {
		l[i] = h
		return l
	}
	return append(l, h)
}

// For returns the hooks of one kind that belong to a command.
func (l List) For(kind string, args client.Args) List {
	return slices.DeleteFunc(slices.Clone(l), func(h Hook) bool { return h.Kind != kind || !h.RunsFor(args) })
}
