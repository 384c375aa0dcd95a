package pick

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
)

// Product is one of the two clients, in any version.
type Product string

// The products.
const (
	OpenTofu  Product = "OpenTofu"
	Terraform Product = "Terraform"
)

// products has them in the order of preference.
var products = []Product{OpenTofu, Terraform}

func productOf(c *client.Client) Product {
	if c.OpenTofu {
		return OpenTofu
	}
	return Terraform
}

func (p Product) command() string {
	if p == OpenTofu {
		return "tofu"
	}
	return "terraform"
}

func (p Product) other() Product {
	if p == OpenTofu {
		return Terraform
	}
	return OpenTofu
}

func (p Product) dialect() tfconfig.Dialect { return tfconfig.Dialect{OpenTofu: p == OpenTofu} }

// evidence is a file that shows which product a unit is for.
type evidence struct {
	product Product
	file    string
}

// wantedBy returns the first evidence that a unit has, or the zero value.
func (p *Picker) wantedBy(ctx context.Context, u unit) (evidence, error) {
	tofuFile, hasSharedFiles := tofuFiles(u.root)
	if tofuFile != "" && !hasSharedFiles {
		return evidence{OpenTofu, tofuFile}, nil // Terraform would find no configuration at all
	}
	other, err := nearestProduct(p.pinsAbove(ctx, u))
	// A version file outside the checkout is only the user's default for all projects.
	if tofuFile != "" && err == nil && (other.product == "" || !inCheckoutOf(u.root, other.file)) {
		other = evidence{OpenTofu, tofuFile}
	}
	locked := lockedBy(u.root)
	if locked == "" || other.product == locked.other() && !lockNeeds(u.root, locked) {
		return other, err
	}
	return evidence{locked, filepath.Join(u.root, lockfile.Name)}, nil
}

// inCheckoutOf reports whether a file is in a unit's folder, or in its git checkout.
func inCheckoutOf(root, file string) bool {
	root = userpath.Physical(root)
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			root = dir
			break
		}
	}
	return strings.HasPrefix(file, root+string(filepath.Separator))
}

// lockNeeds reports whether the other product would drop an entry from owner's
// lock file. If not, both leave the file alone, and its header may be long out of date.
func lockNeeds(root string, owner Product) bool {
	lock, _, _ := lockfile.Read(root)
	return slices.ContainsFunc(lock.Providers(), leftBehind(owner, requirements(root, owner.other())))
}

// leftBehind matches the providers that a unit loses when it leaves a product.
// One on that product's registry stays only if needs, the configuration as the
// other product reads it, names the host.
func leftBehind(from Product, needs tfconfig.Needs) func(tfaddr.Provider) bool {
	return func(provider tfaddr.Provider) bool {
		_, required := needs.Providers[provider]
		return provider.Hostname == from.dialect().Host() && !required
	}
}

// requirements returns nothing for a unit that cannot be read, which its client reports.
func requirements(root string, reader Product) tfconfig.Needs {
	needs, _ := tfconfig.Requirements(root, tfconfig.Search{Dialect: reader.dialect(), SkipTests: true})
	return needs
}

// tofuFiles returns a configuration file in dir that only OpenTofu reads, if
// there is one, and whether there is any that both clients read.
func tofuFiles(dir string) (tofuFile string, hasSharedFiles bool) {
	entries, _ := os.ReadDir(dir) // the client reports a folder that cannot be read
	for _, entry := range entries {
		switch {
		case entry.IsDir():
		case Terraform.dialect().IsConfigFile(entry.Name()):
			hasSharedFiles = true
		case OpenTofu.dialect().IsConfigFile(entry.Name()):
			tofuFile = filepath.Join(dir, entry.Name())
		}
	}
	return tofuFile, hasSharedFiles
}

// lockedBy returns the product that the lock file in root is for, or "".
func lockedBy(root string) Product {
	lock, raw, _ := lockfile.Read(root) // a broken file may still have its header
	writer := writerOf(raw)
	if writer == "" {
		return productOfHosts(hostsOf(lock.Providers()))
	}
	// People also move a unit by replacing the hosts in its lock file, which leaves
	// the old header. Then what its writer would need is locked on the other host.
	if !slices.Contains(hostsOf(lock.Providers()), writer.other().dialect().Host()) {
		return writer
	}
	for provider := range requirements(root, writer).Providers {
		twin := provider
		twin.Hostname = writer.other().dialect().Host()
		_, locked := lock[provider]
		_, twinLocked := lock[twin]
		if provider.Hostname == writer.dialect().Host() && !locked && twinLocked {
			return writer.other()
		}
	}
	return writer
}

// writerOf reads the comment that each client puts at the top of a lock file.
func writerOf(lockFile []byte) Product {
	for _, product := range products {
		if bytes.Contains(lockFile, []byte(`maintained automatically by "`+product.command()+` init"`)) {
			return product
		}
	}
	return ""
}

func hostsOf(providers []tfaddr.Provider) (hosts []svchost.Hostname) {
	for _, provider := range providers {
		hosts = append(hosts, provider.Hostname)
	}
	return hosts
}

// productOfHosts tells a product by its own registry. OpenTofu's decides, since
// its users do name Terraform's registry, and the reverse is rare.
func productOfHosts(hosts []svchost.Hostname) Product {
	for _, product := range products {
		if slices.Contains(hosts, product.dialect().Host()) {
			return product
		}
	}
	return ""
}
