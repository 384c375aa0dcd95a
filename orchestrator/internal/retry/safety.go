package retry

import (
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// Attempt is a run of the client that has exited with 1.
type Attempt struct {
	Args   client.Args
	Errors []transcript.Diagnostic
	// OnlyPlanned is set if its standard output shows no sign of an apply.
	OnlyPlanned bool
}

// Repeatable reports whether running it again can do nothing twice.
func (a Attempt) Repeatable() bool {
	lockedOut := len(a.Errors) > 0 && !slices.ContainsFunc(a.Errors, func(d transcript.Diagnostic) bool { return !d.LockNotAcquired() })
	switch a.Args.Name() {
	case "plan", "validate", "get", "show", "output", "graph", "providers", "providers lock", "providers mirror", "providers schema",
		"state list", "state show", "state pull", "workspace list", "workspace select":
		return true
	case "workspace new":
		return true // it fails if the first attempt has made the workspace
	case "init":
		return !a.Args.MigratesState() && !a.Args.Has("from-module")
	case "apply", "destroy":
		// With -concise, the apply of a plan file prints nothing until it has ended.
		silent := a.Args.Bool("concise") && len(a.Args.Positional) > 0
		return a.OnlyPlanned && (lockedOut || !silent) && !slices.ContainsFunc(a.Errors, transcript.Diagnostic.AfterApply)
	case "refresh", "import", "taint", "untaint", "state mv", "state rm", "state replace-provider":
		return lockedOut
	}
	return false
}
