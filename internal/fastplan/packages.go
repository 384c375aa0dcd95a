package fastplan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/fastplan/treehash"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// LargePackage is the unpacked size from which a provider makes the fast plan pay.
const LargePackage = 100 << 20

// installed is a locked provider, as it is in a unit.
type installed struct {
	address    tfaddr.Provider
	locked     lockfile.Entry
	executable string
	files      treehash.Listing
	large      bool
	hash       registry.Hash // set by matchHashes
}

// hasLargePackage looks at every installed package, locked or not.
func (c command) hasLargePackage() bool {
	providers := c.data.Providers()
	folders, _ := fs.Glob(os.DirFS(providers), "*/*/*/*/*")
	return slices.ContainsFunc(folders, func(folder string) bool {
		files, err := treehash.List(filepath.Join(providers, folder))
		return err == nil && files.Size >= LargePackage
	})
}

// listPackages finds every locked provider. All of them go behind the proxy,
// since one that the client started would inherit TF_REATTACH_PROVIDERS.
func listPackages(c command) (packages []installed, _ error) {
	if !c.hasLargePackage() {
		return nil, errors.New("its providers are small")
	}
	lock, _, err := lockfile.Read(c.root)
	if err != nil {
		return nil, err
	}
	for address, entry := range lock {
		dir := c.data.ProviderDir(registry.Package{Provider: address, Version: entry.Version, Platform: c.call.Client.Platform})
		p, err := readPackage(dir.Path, address, entry)
		if err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	if !slices.ContainsFunc(packages, func(p installed) bool { return p.large }) {
		return nil, errors.New("its locked providers are small")
	}
	return packages, nil
}

func readPackage(dir string, address tfaddr.Provider, locked lockfile.Entry) (p installed, err error) {
	entries, err := os.ReadDir(dir)
	program := datadir.Program(entries, address)
	if program == "" {
		return p, cmp.Or(err, fmt.Errorf("%s holds no provider", dir))
	}
	p = installed{address: address, locked: locked, executable: filepath.Join(dir, program)}
	p.files, err = treehash.List(dir)
	p.large = p.files.Size >= LargePackage
	return p, err
}

// meetConstraints is the client's check that the lock file fits the configuration.
func meetConstraints(packages []installed, needs tfconfig.Needs) error {
	for address, constraints := range needs.Providers {
		at := slices.IndexFunc(packages, func(p installed) bool { return p.address == address })
		if at < 0 {
			return fmt.Errorf("%s is not locked", address)
		}
		if !constraints.Allows(packages[at].locked.Version) {
			return fmt.Errorf("the locked %s does not meet %q", address, constraints)
		}
	}
	return nil
}

// matchHashes is the client's check that each package is the one that was locked.
func matchHashes(ctx context.Context, packages []installed, folder records.Folder) (err error) {
	for i := range packages {
		p := &packages[i]
		if p.hash, err = p.files.Hash(ctx, folder); err != nil {
			return fmt.Errorf("hashing %s: %w", p.address, err)
		}
		if wanted := p.locked.Checkable(); len(wanted) > 0 && !slices.Contains(wanted, p.hash) {
			return fmt.Errorf("the installed %s matches no checksum in %s", p.address, lockfile.Name)
		}
	}
	return nil
}
