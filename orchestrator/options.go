// Package orchestrator runs OpenTofu or Terraform across many root modules
// ("units"), with every provider downloaded and unpacked once.
package orchestrator

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
	"github.com/tfcache/tfcache/storage"
)

// Options are the settings that all of this package's functions share. The
// zero value works on the current folder with the user's own cache and client.
//
// The command's flags are bound to these fields, and the shims beneath [Exec]
// get every field that is not tagged `json:"-"`.
type Options struct {
	// Dir is the folder whose units are worked on. Default: the current one.
	Dir string `json:"-"`
	// Filters choose among those units, as --filter does.
	Filters []string
	// Environments keeps the environments whose names match any of these globs, as --env does.
	Environments []string
	// ChangedSince keeps the units that differ from a git commit, and their dependents.
	ChangedSince string

	// CacheDir is the cache folder. Default: tfcache in the user's cache folder.
	// One that is given also gets a copy of the notes on units and runs that hold no secret.
	CacheDir string
	// Storage, if it has a URL, is the store, and CacheDir a cache in front of it.
	Storage storage.S3Options
	// MaxSize bounds the cache folder in front of a bucket, in bytes. 0: no bound.
	MaxSize int64
	// Offline forbids every request: only what is cached is used.
	Offline bool
	// Server is a tfcache server to fetch from in place of the origins.
	Server *url.URL
	// ServerOnly makes an unreachable Server an error, not a reason to go to the origin.
	ServerOnly bool
	// Rules say what may be installed.
	Rules Rules
	// NoUseReports keeps the Server from being told which packages the units use.
	NoUseReports bool

	// ClientPath names the client. Default: each unit's own, else tofu, else terraform.
	ClientPath string
	// InstallClient gets a unit the client that it asks for, if none on PATH will do.
	InstallClient bool
	// Parallelism is how many clients run at once. Default: twice the processors, and at least 4.
	Parallelism int
	Route       Route
	Link        Link
	// OrdinaryInit turns the fast init off.
	OrdinaryInit bool
	// PlainPlan turns the fast plan off.
	PlainPlan bool

	// Run holds the settings that only [Run] reads.
	Run RunOptions `json:"-"`

	// Env is the environment of every child. Default: this process's.
	Env []string `json:"-"`
	// Stdin, Stdout and Stderr default to this process's.
	Stdin          io.Reader `json:"-"`
	Stdout, Stderr io.Writer `json:"-"`
	// Log gets warnings and debug lines. Default: none.
	Log *zap.Logger `json:"-"`
	// UserAgent is sent with every request.
	UserAgent string

	derived derived
}

// derived is what tfcache works out for itself, and the user cannot set.
type derived struct {
	ClientOptional bool      // the work runs no client
	UpgradeClients bool      // a range of clients looks for newer releases
	StateDir       string    // the user's state folder, or empty if there is none
	DefaultCache   bool      // the user named no cache folder
	ExecStarted    time.Time // zero unless this process is a shim
}

// Route is how a client reaches the cache. The zero value is RouteRegistry.
type Route string

// The routes.
const (
	RouteRegistry Route = "registry" // the client writes its usual lock file
	RouteMirror   Route = "mirror"   // its lock file covers one platform
)

// Link is how a unit gets its providers. The zero value is LinkAuto.
type Link string

// The ways to link.
const (
	LinkAuto    Link = "auto" // a link, or a copy where none can be made
	LinkSymlink Link = "symlink"
	LinkCopy    Link = "copy"
)

// RunOptions say how [Run] treats failures and plans, and what it reports.
type RunOptions struct {
	// Failed keeps the units that the estate's last run did not bring to an end.
	Failed bool
	// FailFast starts nothing new after a failure.
	FailFast bool
	// IgnoreErrors runs a failed unit's dependents all the same, in the same order.
	IgnoreErrors bool
	// OutDir is where plan saves its plans, and where apply and show find them.
	OutDir string
	// JSONOutDir is where each plan is written as "show -json" gives it.
	JSONOutDir string
	// Replan has an apply plan again the units whose plans in OutDir are out of date.
	Replan bool
	// NoDestroy refuses any plan that deletes or replaces a resource.
	NoDestroy bool
	// ReportFile is written as JSON, CSV or Markdown, by its extension.
	ReportFile string
	// ReportDiffs puts each changed unit's diff in the Markdown report.
	ReportDiffs bool
	// TraceFile is written in Chrome's trace format.
	TraceFile string
	// Timings prints the slowest units and phases, and the critical path.
	Timings bool
	// CommandLine is the user's command up to the client's arguments, from which
	// the command that retries is made. Default: "tfcache run".
	CommandLine []string
}

// withDefaults fills in what is left to the machine.
func (o Options) withDefaults() (Options, error) {
	o.Dir = cmp.Or(o.Dir, ".")
	if o.Parallelism <= 0 {
		o.Parallelism = max(4, 2*runtime.GOMAXPROCS(0))
	}
	if o.Env == nil {
		o.Env = os.Environ()
	}
	o.Stdin = cmp.Or[io.Reader](o.Stdin, os.Stdin)
	o.Stdout, o.Stderr = cmp.Or[io.Writer](o.Stdout, os.Stdout), cmp.Or[io.Writer](o.Stderr, os.Stderr)
	o.Log = cmp.Or(o.Log, zap.NewNop())
	// Beneath exec, a path to the client may be a shim's.
	if outer, _ := shim.Recognise(o.ClientPath, nil); outer != nil {
		o.ClientPath = outer.Client
	}
	// Clients start in their units, where a relative path would lead elsewhere.
	for _, name := range []string{"TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"} {
		if path := client.Env(o.Env).Get(name); path != "" && !filepath.IsAbs(path) {
			path, err := filepath.Abs(path)
			if err != nil {
				return o, err
			}
			o.Env = client.Env(o.Env).With(name, path)
		}
	}
	o.derived.StateDir = cmp.Or(o.derived.StateDir, statedir.Locate(client.Env(o.Env).Get), statedir.Locate(os.Getenv))
	if o.CacheDir == "" {
		dir, err := os.UserCacheDir()
		if err != nil {
			return o, remedy.Add(fmt.Errorf("cannot place the cache: %w", err), "give a cache folder")
		}
		o.CacheDir, o.derived.DefaultCache = filepath.Join(dir, "tfcache"), true
	}
	return o, nil
}
