package pick

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"

	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/registry"
)

func (p Product) release() clientrelease.Product {
	product, _ := clientrelease.ParseProduct(p.command())
	return product
}

// versionVariable is the variable by which tenv, tfenv and tofuenv override a version file.
func (p Product) versionVariable() string {
	if p == OpenTofu {
		return "TOFUENV_TOFU_VERSION"
	}
	return "TFENV_TERRAFORM_VERSION"
}

// pinFor returns the pin that counts for a product, or the zero value.
func (p *Picker) pinFor(ctx context.Context, u unit, product Product) (pin, error) {
	if version := client.Env(u.call.Env).Get(product.versionVariable()); version != "" {
		return pin{file: product.versionVariable(), product: product, version: version}, nil
	}
	for _, found := range slices.Concat(p.pinsAbove(ctx, u)...) {
		if found.err != nil {
			return pin{}, found.unreadable()
		}
		if found.product == product {
			return found, nil
		}
	}
	return pin{}, nil
}

// wantOf reads a pin as the version managers do. Unless it names one release, the
// unit's required_version narrows it.
func (p *Picker) wantOf(u unit, product Product, pinned pin) (want clientrelease.Want, err error) {
	want.Product = product.release()
	text := pinned.version
	if filepath.Base(pinned.file) == ".tool-versions" {
		text, _, _ = strings.Cut(text, " ") // asdf's further versions are fallbacks
	}
	pattern, hasPattern := strings.CutPrefix(text, "latest:")
	switch numbered := numberedVersion.FindStringSubmatch(text); {
	case numbered != nil && numbered[2] != "":
		return exactly(product, numbered[1])
	case numbered != nil:
		want.Constraints, err = goversion.NewConstraint("~> " + numbered[1] + ".0")
	case hasPattern:
		want.Pattern, err = regexp.Compile(pattern)
	case text == "min-required":
		want.Oldest = true
	case !slices.Contains([]string{"", "latest", "latest-stable", "latest-allowed"}, text):
		want.Constraints, err = goversion.NewConstraint(text)
	}
	if err != nil {
		return want, err
	}
	want.Constraints = append(want.Constraints, p.requiredVersions(u.root, product, map[string]bool{})...)
	for _, constraint := range want.Constraints {
		only := pin{version: strings.Trim(constraint.String(), "= \t")}
		if exact, err := exactly(product, only.version); only.isExact() && err == nil && want.Allows(*exact.Exact) {
			return exact, nil
		}
	}
	return want, nil
}

func exactly(product Product, text string) (clientrelease.Want, error) {
	version, err := registry.ParseVersion(text)
	return clientrelease.Want{Product: product.release(), Exact: &version}, err
}

// requiredVersions returns the required_version of a folder, and of the local modules
// that it calls. What cannot be read or parsed is left for the client to report.
func (p *Picker) requiredVersions(dir string, product Product, seen map[string]bool) (all goversion.Constraints) {
	dir = userpath.Physical(dir)
	if seen[dir] {
		return nil
	}
	seen[dir] = true
	module, err := p.options.Configs.Load(dir, product.dialect())
	if err != nil {
		return nil
	}
	for _, text := range module.RequiredVersions {
		constraints, _ := goversion.NewConstraint(text)
		all = append(all, constraints...)
	}
	for _, call := range module.Calls {
		if call.Local() {
			all = append(all, p.requiredVersions(call.LocalDir(dir), product, seen)...)
		}
	}
	return all
}

func (p pin) unreadable() error {
	return remedy.Add(fmt.Errorf("cannot tell which client %s names: %w", p.file, p.err), "correct it, or give --tf-path")
}

func (p pin) namesNoRelease() error {
	return remedy.Add(fmt.Errorf("%s asks for %s %.40q, which is no release that can be installed", p.file, p.product, p.version),
		`write a version like 1.9.8, a series like 1.9, a constraint or "latest"`)
}
