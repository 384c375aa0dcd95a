// Package survey finds out which providers a unit needs without initialising
// it. It writes nothing in the unit, and reaches no backend.
package survey

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// Surveyor holds what the surveys of many units share.
type Surveyor struct {
	Session *install.Session
	Configs *tfconfig.Memo
	// Scratch is a private folder, which the caller removes.
	Scratch string
	// ForLock reads a unit as "providers lock" does, which in most releases leaves out test files.
	ForLock bool
	// Fresh ignores the modules that a unit has installed, as a new checkout
	// would have none, and so brings them all into the cache.
	Fresh bool
	// LockModules gathers a module lock file even for a unit that has none.
	LockModules bool
	// UpgradeModules chooses the calls that such a file no longer holds. It may be nil.
	UpgradeModules func(key string) bool
}

// Unit is a root module, and what its client would be given.
type Unit struct {
	Name, Dir string
	// LockDir is the folder that keeps its lock files, if Dir is only a copy that its runner has put together.
	LockDir string
	// RunnerSource is the address from which that runner downloads the root module, if it does.
	RunnerSource string
	// Unseen describes each part of its configuration that the runner could not work out.
	Unseen []string
	Client *client.Client
	// NoClient says why Client is nil, if it is. The survey then fails with it.
	NoClient error
	Env      client.Env
	VarFiles []string
	// Vars holds the values that it gets as -var.
	Vars []string
	// BackendConfig holds the values that its init gets as -backend-config.
	BackendConfig []string
	// OtherEnvironments are those chosen beside the one above. OmitsEnvironments is set if it has still more.
	OtherEnvironments []Environment
	OmitsEnvironments bool
}

// Survey is what was found.
type Survey struct {
	Unit
	tfconfig.Needs
	Resolver install.Resolver
	// Lock is the lock file as the client reads it. LockBytes is nil if there is none.
	Lock      lockfile.File
	LockBytes []byte
	// Others are the surveys of OtherEnvironments, if a source uses variables and the modules were fetched afresh.
	Others []*Survey

	surveyor *Surveyor
	dataDir  string // where the modules that Needs were read from are recorded
	scratch  string // this survey's scratch folder, once it has one
}

// atOnce is wide, as units mostly wait for downloads that they share.
const atOnce = 64

// Each surveys units side by side, and passes each to use with its index. It
// returns each unit's failure, or nil, in the same order.
func (s *Surveyor) Each(ctx context.Context, units []Unit, use func(int, *Survey) error) []error {
	failures := make([]error, len(units))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, unit := range units {
		group.Go(func() error {
			v := &Survey{Unit: unit, surveyor: s}
			failures[i] = v.read(ctx)
			if failures[i] == nil {
				failures[i] = use(i, v)
			}
			_ = os.RemoveAll(v.scratch) // what is left goes with the surveyor's
			return nil
		})
	}
	_ = group.Wait() // failures has the errors
	return failures
}

// read reads a unit. It uses the modules that the unit has installed, and
// fetches any others into a scratch folder.
func (v *Survey) read(ctx context.Context) (err error) {
	if err := cmp.Or(ctx.Err(), v.NoClient); err != nil {
		return err
	}
	if v.surveyor.ForLock {
		v.Client = v.surveyor.Session.Proven(ctx, v.Client)
	}
	s, call := v.surveyor, client.Call{Client: v.Client, Dir: v.Dir, Env: v.Env, Args: []string{"init"}}
	for _, value := range v.BackendConfig {
		call.Args = append(call.Args, "-backend-config="+value)
	}
	if v.Resolver, err = s.Session.Resolver(ctx, call); err != nil {
		return err
	}
	if v.Lock, v.LockBytes, err = lockfile.Read(v.Dir); err != nil {
		return err
	}
	if quirks := v.Client.Quirks; quirks.AdoptsTerraformLocks && (!s.ForLock || quirks.LockAdoptsTerraformLocks) {
		adoptTerraformEntries(v.Lock)
	}
	if _, v.dataDir, err = call.Folders(client.Args{}); err != nil {
		return err
	}
	if err := v.readNeeds(false); err != nil {
		return err
	}
	if err := v.readModuleLock(); err != nil {
		return err
	}
	if s.Fresh && len(v.RemoteCalls) > 0 || v.locksModules() {
		return v.getModulesAfresh(ctx)
	}
	if len(v.Doubts) == 0 || len(v.Uninstalled) == 0 {
		return nil
	}
	return v.getModules(ctx)
}

// adoptTerraformEntries copies inherited entries without their hashes, as the builds differ.
func adoptTerraformEntries(lock lockfile.File) {
	for _, provider := range lock.Providers() {
		own := provider
		own.Hostname = registry.OpenTofuHost
		if _, locked := lock[own]; lockfile.Inherited(provider) && !locked {
			lock[own] = lockfile.Entry{Version: lock[provider].Version, Constraints: lock[provider].Constraints}
		}
	}
}

func (v *Survey) readNeeds(installed bool) (err error) {
	s := v.surveyor
	v.Needs, err = tfconfig.Requirements(v.Dir, tfconfig.Search{
		Dialect: v.Client.Dialect(), DataDir: v.dataDir, SkipTests: s.ForLock && !v.Client.Quirks.LockReadsTestFiles, AfterInit: installed, Memo: s.Configs,
	})
	return err
}

func (v *Survey) getModules(ctx context.Context) error {
	if err := v.useOwnDataDir(); err != nil {
		return err
	}
	if err := v.run(ctx, []string{"get"}); err != nil {
		return err
	}
	return v.readNeeds(true)
}

// useOwnDataDir moves the survey to a data folder of its own, whose manifest leads to
// the same modules from any folder. The client replaces a module only inside
// the data folder that it is given, so the unit's own are safe.
func (v *Survey) useOwnDataDir() (err error) {
	if v.scratch == "" {
		if v.scratch, err = os.MkdirTemp(v.surveyor.Scratch, "unit"); err != nil {
			return err
		}
	}
	records, _ := datadir.Dir(v.dataDir).ReadManifest() // with a broken one, the modules are fetched again
	for key, record := range records {
		record.Dir = filepath.FromSlash(record.Dir)
		if !filepath.IsAbs(record.Dir) && key != "" {
			record.Dir = filepath.Join(v.Root.Dir, record.Dir)
		}
		records[key] = record
	}
	v.dataDir = filepath.Join(v.scratch, "data")
	return datadir.Dir(v.dataDir).WriteManifest(records)
}

// run runs the client on the survey's own data folder. Its output is shown only
// in the error.
func (v *Survey) run(ctx context.Context, args []string) error {
	c := v.Client
	args = append(slices.Clone(args), "-no-color")
	if c.Quirks.InitTakesVariables {
		for _, file := range v.VarFiles {
			args = append(args, "-var-file="+file)
		}
		for _, variable := range v.Vars {
			args = append(args, "-var="+variable)
		}
	}
	var stdout, stderr bytes.Buffer
	env := v.Env.WithoutArgs().With("TF_DATA_DIR", v.dataDir).With("TF_INPUT", "0").With("CHECKPOINT_DISABLE", "1")
	exit, err := v.Resolver.Run(ctx, client.Call{Client: v.Client, Dir: v.Dir, Args: args, Env: env, Stdout: &stdout, Stderr: &stderr})
	if err != nil || exit == 0 {
		return err
	}
	said := cmp.Or(string(bytes.TrimSpace(stderr.Bytes())), stdout.String())
	if alias := v.Resolver.Alias; alias.From != "" && strings.Contains(said, alias.From.String()) {
		_, err = alias.Resolve(alias.From) // the client says only that the host lacks a service
	}
	return errors.Join(fmt.Errorf("%s failed:\n%s", c.Name(), said), err)
}

// Required returns the providers that the configuration needs, sorted.
func (v *Survey) Required() []tfaddr.Provider {
	return slices.SortedFunc(maps.Keys(v.Providers), lockfile.CompareProviders)
}

// Locked returns the version to which the lock file holds a required provider.
// The error says that the configuration no longer allows it.
func (v *Survey) Locked(provider tfaddr.Provider) (_ versions.Version, locked bool, _ error) {
	entry, locked := v.Lock[provider]
	if constraints := v.Providers[provider]; locked && !constraints.Allows(entry.Version) {
		return entry.Version, true, remedy.Add(fmt.Errorf("%s holds %s at %s, which does not meet %q", lockfile.Name, provider, entry.Version, constraints),
			`run "tfcache lock --upgrade"`)
	}
	return entry.Version, locked, nil
}
