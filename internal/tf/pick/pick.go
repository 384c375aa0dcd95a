// Package pick chooses the client for each unit: OpenTofu or Terraform, and
// which installed version of it.
//
// A path that the user gives always wins. Without one the unit decides, by its
// lock file, then its version files, then its .tofu files. A unit that has none
// of these gets tofu, or else terraform. If the caller can install clients, a unit
// also gets the version that it asks for: see install.go.
package pick

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// Options are what the choices for all units share.
type Options struct {
	// Path is the user's --tf-path, or empty.
	Path string
	// Env is the environment before a unit adds its own variables.
	Env client.Env
	// Memos is where clients' versions are kept between runs. It may be zero.
	Memos atomicfile.Folder
	// Install, if set, gets the client that a unit asks for and PATH lacks.
	Install Install
	// Configs holds parsed files, to share with other readers. It may be nil.
	Configs *tfconfig.Memo
}

// Picker chooses clients. It reads each version file once, and asks a program
// for its version once for each distinct choice. It is safe for concurrent use.
type Picker struct {
	options Options
	// programs returns the clients on this process's PATH, in order, by the product that each
	// is named for. A unit's own PATH has no say: an estate does not choose what tfcache starts.
	programs func() map[Product][]string
	pins     flight.Group[string, []pin]          // by folder
	answers  flight.Group[string, *client.Client] // see identify
	chosen   sync.Map                             // has a clientrelease.Release as each key
}

// New returns a picker. It reads and starts nothing.
func New(options Options) *Picker {
	p := &Picker{options: options, programs: sync.OnceValue(programsOnPath)}
	p.pins.Keep, p.answers.Keep = flight.KeepAll, flight.KeepAll
	return p
}

// Choice is a unit's client.
type Choice struct {
	Client *client.Client
	// Warning is set if the client is not the one that the unit asks for.
	Warning error
}

// OnPath is [Picker.For] among the clients that the machine has. It installs none.
func (p *Picker) OnPath(ctx context.Context, call client.Call) (Choice, error) {
	u, err := p.unit(call)
	if err != nil {
		return Choice{}, err
	}
	if p.options.Path != "" {
		path, err := client.Locate(p.options.Path)
		if err != nil {
			return Choice{}, err
		}
		found, err := p.identify(ctx, path, u)
		return Choice{Client: found}, err
	}
	if len(p.programs()) == 0 {
		return Choice{}, client.ErrNotInstalled
	}
	wanted, err := p.wantedBy(ctx, u)
	if err != nil {
		return Choice{}, err
	}
	var choice Choice
	if choice.Client, err = p.firstOnPath(ctx, u, wanted.product); err != nil {
		return Choice{}, err
	}
	if wanted.product == "" || wanted.product == productOf(choice.Client) {
		return p.withPinnedVersion(ctx, u, choice.Client), nil
	}
	if filepath.Base(wanted.file) == lockfile.Name && !lockNeeds(u.root, wanted.product) {
		return choice, nil
	}
	// An init that the user asks for is the way to move a unit, and the other
	// commands here touch neither its lock file nor its state.
	missing := fmt.Sprintf("%s is for %s, which is not on PATH", wanted.file, wanted.product)
	if u.args.Help || slices.Contains([]string{"init", "fmt", "version"}, u.args.Command) {
		choice.Warning = fmt.Errorf("%s, so %s runs", missing, choice.Client)
		return choice, nil
	}
	return Choice{}, remedy.Add(errors.New(missing), fmt.Sprintf("install it, add --install-client, give its path with --tf-path, or run init to move the unit to %s", productOf(choice.Client)))
}

// Check finds the mistakes that would fail every unit alike, and starts no
// version manager to do so.
func (p *Picker) Check(ctx context.Context) error {
	if p.installs() {
		return nil
	}
	path, err := client.Locate(p.options.Path)
	if err != nil || p.options.Path == "" || client.IsWrapper(path) {
		return err
	}
	_, err = p.identify(ctx, path, unit{})
	return err
}

// Dialect says how the client of a folder reads its files, for a search for
// units. Only .tofu files make a difference there, so for any other folder it
// returns a likely dialect without asking a client.
func (p *Picker) Dialect(ctx context.Context, dir string) tfconfig.Dialect {
	if tofuFile, _ := tofuFiles(dir); tofuFile == "" {
		path, _ := client.Locate(p.options.Path)
		return productNamedBy(cmp.Or(path, p.options.Path)).dialect()
	}
	choice, err := p.OnPath(ctx, client.Call{Dir: dir, Env: p.options.Env, Args: []string{"plan"}})
	if err != nil {
		return tfconfig.Dialect{OpenTofu: true} // if the folder is a unit, the error is met again there
	}
	return choice.Client.Dialect()
}

// unit is a root module, and the way in which its client would be started.
type unit struct {
	call client.Call
	args client.Args
	root string
}

func (p *Picker) unit(call client.Call) (u unit, err error) {
	if u.args, err = client.ParseArgs(call.Args, call.Env); err != nil {
		return u, err
	}
	if call.Dir, err = filepath.Abs(call.Dir); err != nil {
		return u, err
	}
	if u.root, _, err = call.Folders(u.args); err != nil {
		return u, err
	}
	u.call = call
	return u, nil
}
