// Package doctor looks for what would keep tfcache from working on this
// machine, and gives a remedy for each thing that it finds. It mends nothing.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Warning Level = "warning" // tfcache works, but not as well as it could
	Problem Level = "problem" // something will fail
)

// Finding is the result of one check. Remedy is set unless the level is OK.
type Finding struct {
	Check  string
	Level  Level
	Detail string
	Remedy string
}

// Options describes the machine and settings to examine.
type Options struct {
	Dir, CacheDir, ClientPath string
	Link                      link.Mode
	Env                       []string
	Storage                   storage.S3Options
	Server                    *url.URL
	Offline                   bool

	// Install is set if runs install clients. It installs none: see [NotYetInstalled].
	Install pick.Install

	Transport http.RoundTripper
	Now       time.Time
}

// examination collects findings. What a check fails to find stays nil, and
// later checks do without it.
type examination struct {
	Options
	check    string
	findings []Finding
	picker   *pick.Picker
	client   *client.Client // the first that was found
	config   *cliconfig.Config
	units    func() (units, error)
}

// Examine runs every check.
func Examine(ctx context.Context, options Options) []Finding {
	e := &examination{Options: options, picker: pick.New(pick.Options{Path: options.ClientPath, Install: options.Install, Env: options.Env})}
	e.units = sync.OnceValues(func() (units, error) { return e.findUnits(ctx) })
	for _, check := range []struct {
		name string
		run  func(context.Context)
	}{
		{"client", e.checkClients}, {"shims", e.checkShims}, {"CLI config", e.checkConfig}, {"cache", e.checkCache},
		{"disk space", e.checkSpace}, {"links", e.checkLinks}, {"bucket", e.checkBucket}, {"server", e.checkServer},
	} {
		e.check = check.name
		check.run(ctx)
	}
	return e.findings
}

func (e *examination) ok(format string, args ...any) { e.add(OK, fmt.Sprintf(format, args...), "") }

func (e *examination) add(level Level, detail, remedy string) {
	e.findings = append(e.findings, Finding{e.check, level, detail, remedy})
}

// explain adds a finding for an error. otherwise is the remedy for one that has none.
func (e *examination) explain(level Level, err error, otherwise string) {
	problem, fix := remedy.Split(err)
	firstLine, _, _ := strings.Cut(problem, "\n")
	e.add(level, firstLine, cmp.Or(fix, otherwise))
}

// describeClient reports on one of the clients that the units use.
func (e *examination) describeClient(ctx context.Context, found *client.Client, where string) {
	e.ok("%s at %s%s", found, found.Path, where)
	if !found.Known {
		e.checkProof(ctx, found)
	}
	e.checkFastPlan(found)
	if found.Platform != registry.ThisPlatform() {
		e.add(Warning, fmt.Sprintf("the client is built for %s, and tfcache for %s", found.Platform, registry.ThisPlatform()),
			fmt.Sprintf("install both for one platform, or give warm and export --platform %s", found.Platform))
	}
}

func (e *examination) checkConfig(context.Context) {
	config, err := cliconfig.Load(cliconfig.Options{Terraform: e.client != nil && !e.client.OpenTofu, Env: e.Env, WorkDir: e.Dir})
	if err != nil {
		e.explain(Problem, err, "correct the file, or its permissions")
		return
	}
	e.config = config
	if files := config.Files(); len(files) > 0 {
		e.ok("%s", strings.Join(files, ", "))
	} else {
		e.ok("none; the client's defaults apply")
	}
	for _, warning := range config.Mistakes() {
		e.explain(Warning, warning, "correct the setting")
	}
	if dir := config.PluginCacheDir(); dir != "" {
		e.add(Warning, fmt.Sprintf("the client has its own plugin cache, %s, which holds providers a second time", dir),
			"once every init goes through tfcache, remove plugin_cache_dir and TF_PLUGIN_CACHE_DIR")
	}
	if config.HasDevOverrides() {
		e.add(Warning, "dev_overrides is set: those providers bypass the cache, and init is slower",
			"remove the block when you are not developing a provider")
	}
}

// configuredServer is the tfcache server that the CLI config sends a common
// provider to, or nil.
func (e *examination) configuredServer() *url.URL {
	if e.config == nil {
		return nil
	}
	host := registry.OpenTofuHost
	if e.client != nil {
		host = e.client.DefaultHost()
	}
	for _, method := range e.config.Methods(tfaddr.NewProvider(host, "hashicorp", "null")) {
		if method.Kind == cliconfig.NetworkMirror && strings.HasSuffix(method.URL.Path, route.Mirror+"/") {
			return method.URL.ResolveReference(&url.URL{Path: "../../"})
		}
	}
	return nil
}

// cause strips the operation and path that the system's errors begin with.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
