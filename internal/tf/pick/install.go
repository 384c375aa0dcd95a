package pick

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/registry"
)

// Install returns the path of a client for the first of the wants that has a release.
type Install func(ctx context.Context, wants []clientrelease.Want) (path string, err error)

// For returns the client for a call, of which it reads the folder, the environment
// and the arguments. With [Options.Install], it installs one if none on PATH will do.
func (p *Picker) For(ctx context.Context, call client.Call) (Choice, error) {
	if p.installs() {
		return p.installing(ctx, call, p.options.Path)
	}
	return p.OnPath(ctx, call)
}

// IsCommand reports whether a path is just "tofu" or "terraform". Where clients are
// installed, such a path chooses the product, and leaves the version to each unit.
func IsCommand(path string) bool { return path == OpenTofu.command() || path == Terraform.command() }

func (p *Picker) installs() bool {
	return p.options.Install != nil && (p.options.Path == "" || IsCommand(p.options.Path))
}

// Chosen lists the releases that units were given while clients could be installed, in no set order.
func (p *Picker) Chosen() (releases []clientrelease.Release) {
	for release := range p.chosen.Range {
		releases = append(releases, release.(clientrelease.Release))
	}
	return releases
}

// installing takes the name of the client's command, or "" if the unit decides.
func (p *Picker) installing(ctx context.Context, call client.Call, command string) (choice Choice, _ error) {
	u, err := p.unit(call)
	if err != nil {
		return choice, err
	}
	candidates, err := p.candidatesFor(ctx, u, command)
	if err != nil {
		return choice, err
	}
	path, err := p.findOrInstall(ctx, u, candidates, p.programs())
	if err != nil {
		return choice, err
	}
	if choice.Client, err = p.identify(ctx, path, u); err == nil {
		p.chosen.Store(clientrelease.Release{Product: productOf(choice.Client).release(), Version: choice.Client.Version}, struct{}{})
	}
	return choice, err
}

// candidatesFor lists the products that a unit may get, the preferred one first. Where
// the unit leaves that open, it stays with one that the machine has.
func (p *Picker) candidatesFor(ctx context.Context, u unit, command string) ([]Product, error) {
	if command != "" {
		return []Product{productNamedBy(command)}, nil
	}
	switch wanted, err := p.wantedBy(ctx, u); {
	case err != nil:
		return nil, err
	case wanted.product != "":
		return []Product{wanted.product}, nil
	case p.hasOnly(Terraform):
		return []Product{Terraform, OpenTofu}, nil
	}
	return products, nil
}

func (p *Picker) hasOnly(product Product) bool {
	return len(p.programs()[product]) > 0 && len(p.programs()[product.other()]) == 0
}

// Named returns the program for a call that was made to "tofu" or "terraform", and
// so to that product. It is the found one, which may be empty, if the unit allows its version.
func (p *Picker) Named(ctx context.Context, call client.Call, name, found string) (path string, err error) {
	u, err := p.unit(call)
	if err != nil { // the client reports what is wrong with its arguments
		u, err = p.unit(client.Call{Dir: call.Dir, Env: client.Env(call.Env).WithoutArgs()})
	}
	if err != nil {
		return "", err
	}
	product, programs := productNamedBy(name), map[Product][]string{}
	if found != "" {
		programs[product] = []string{found}
	} else if err := p.checkNotTheOthers(ctx, u, product); err != nil {
		return "", err
	}
	return p.findOrInstall(ctx, u, []Product{product}, programs)
}

// checkNotTheOthers keeps a product that the machine lacks out of the other product's
// units. Terragrunt calls tofu wherever it finds one, and its init would move the unit.
func (p *Picker) checkNotTheOthers(ctx context.Context, u unit, product Product) error {
	wanted, _ := p.wantedBy(ctx, u) // a version file that cannot be read is met again
	pinned, err := p.pinFor(ctx, u, product)
	if err != nil || wanted.product != product.other() || pinned.file != "" || p.options.Path == product.command() {
		return err
	}
	return remedy.Add(fmt.Errorf("%s is for %s, so %s is not installed for it", wanted.file, wanted.product, product),
		fmt.Sprintf("call %s, as Terragrunt does with TG_TF_PATH=%[1]s; to move the unit, name %s in its version file", wanted.product.command(), product))
}

// Commands lists the clients that should seem to be installed to a program that starts
// in a folder. Terragrunt takes tofu if there is one, so that must not appear where
// Terraform is meant.
func (p *Picker) Commands(ctx context.Context, call client.Call) []string {
	u, _ := p.unit(call) // whatever is wrong with the folder, each shim meets it again
	switch wanted, _ := p.wantedBy(ctx, u); {
	case wanted.product != "":
		return []string{wanted.product.command()}
	case p.hasOnly(Terraform):
		return nil
	}
	return []string{OpenTofu.command(), Terraform.command()}
}

// findOrInstall returns the first of the programs whose version the unit allows, and
// else installs one of the candidates.
func (p *Picker) findOrInstall(ctx context.Context, u unit, candidates []Product, programs map[Product][]string) (string, error) {
	var wants []clientrelease.Want
	var asker string
	for _, product := range candidates {
		pinned, err := p.pinFor(ctx, u, product)
		if err != nil {
			return "", err
		}
		want, err := p.wantOf(u, product, pinned)
		if err != nil && len(programs[product]) > 0 {
			return programs[product][0], nil // a word like "system" is for a version manager to judge
		} else if err != nil {
			return "", pinned.namesNoRelease()
		}
		for _, path := range programs[product] {
			if p.willDo(ctx, u, path, want) {
				return path, nil
			}
		}
		wants, asker = append(wants, want), cmp.Or(asker, pinned.file)
	}
	path, err := p.options.Install(ctx, wants)
	if errors.Is(err, registry.ErrNotFound) {
		err = remedy.Add(err, "check the version that the unit asks for")
	}
	if err != nil {
		return "", fmt.Errorf("installing the client for %s: %w", cmp.Or(asker, filepath.Clean(u.root)), err)
	}
	return path, nil
}

// willDo reports whether a program meets a want. A version manager that lacks the
// pinned version gives no answer, and so will not do.
func (p *Picker) willDo(ctx context.Context, u unit, path string, want clientrelease.Want) bool {
	found, err := p.identify(ctx, path, u)
	return err == nil && productOf(found).release() == want.Product && want.Allows(found.Version)
}
