package pick

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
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
	if product := lockedBy(u.root); product != "" {
		return evidence{product, filepath.Join(u.root, lockfile.Name)}, nil
	}
	if pinned, err := nearestProduct(p.pinsAbove(ctx, u)); err != nil || pinned.product != "" {
		return pinned, err
	}
	if tofuFile != "" {
		return evidence{OpenTofu, tofuFile}, nil
	}
	return evidence{}, nil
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
	needs, _ := tfconfig.Requirements(root, tfconfig.Search{Dialect: writer.dialect(), DataDir: filepath.Join(root, ".terraform"), SkipTests: true})
	for provider := range needs.Providers {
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
