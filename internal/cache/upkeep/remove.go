package upkeep

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/evict"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Remove takes the named providers, modules and clients out of the folder and the bucket,
// however they came in, so that nobody is offered them any more. Of the options,
// it reads Force and DryRun.
//
// Unless forced, it leaves the unpacked files that a unit links or a run is using,
// and a later prune takes them. Bytes that another name shares stay too. A name
// that matches nothing is an error, which does not keep the others from being removed.
func Remove(ctx context.Context, c *cache.Cache, names []Name, options PruneOptions) (Pruned, error) {
	r := &removal{cache: c, names: names, options: options, matched: make([]bool, len(names))}
	all, err := oldestFirst(ctx, c)
	if err == nil {
		err = r.removeModuleRecords(ctx)
	}
	for _, files := range all {
		if err == nil {
			err = r.removeNamedFiles(ctx, files)
		}
	}
	if err == nil {
		err = r.removeListsAndPins(ctx)
	}
	if err != nil {
		return r.result, err
	}
	for i, name := range names {
		if !r.matched[i] {
			err = errors.Join(err, fmt.Errorf(`%s is %w; "tfcache ls" lists what is`, name, cache.ErrNotCached))
		}
	}
	return r.result, err
}

// removal is one call of [Remove].
type removal struct {
	cache   *cache.Cache
	names   []Name
	options PruneOptions
	matched []bool // for each name
	result  Pruned

	// These have the modules that go and that stay, by their archive.
	going, staying map[registry.Digest][]modules.Module
}

// named reports whether any name passes the test, and notes which do.
func (r *removal) named(test func(Name) bool) (found bool) {
	for i, name := range r.names {
		if test(name) {
			r.matched[i], found = true, true
		}
	}
	return found
}

func (r *removal) delete(ctx context.Context, tier storage.Blobs, key string) error {
	if r.options.DryRun {
		return nil
	}
	return tier.Delete(ctx, key)
}

func (r *removal) removeModuleRecords(ctx context.Context) error {
	r.going, r.staying = map[registry.Digest][]modules.Module{}, map[registry.Digest][]modules.Module{}
	for _, tier := range r.cache.Store.Tiers() {
		files, err := listModuleFiles(ctx, tier)
		if err != nil {
			return err
		}
		for _, m := range files.records {
			if !r.named(func(n Name) bool { return n.matchesModule(m) }) {
				r.staying[m.Digest] = append(r.staying[m.Digest], m)
				continue
			}
			if !slices.ContainsFunc(r.going[m.Digest], func(seen modules.Module) bool { return seen.Key() == m.Key() }) {
				r.going[m.Digest] = append(r.going[m.Digest], m)
			}
			if err := r.delete(ctx, tier, m.Key()); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeNamedFiles removes those of one digest's files that belong to the names.
func (r *removal) removeNamedFiles(ctx context.Context, all *evict.Files) error {
	c, going := r.cache, r.going[all.Digest]
	stays := func(file storage.Info) bool {
		if a, _, isProvider := layout.ParseArchiveKey(file.Key); isProvider {
			return !r.named(func(n Name) bool { return n.matchesPackage(a.Package) })
		}
		if release, isClient := layout.ParseClientRelease(file.Key); isClient {
			return !r.named(func(n Name) bool { return n.matchesClient(release) })
		}
		return len(going) == 0 || len(r.staying[all.Digest]) > 0
	}
	named := *all
	named.Disk, named.Bucket = slices.DeleteFunc(slices.Clone(all.Disk), stays), slices.DeleteFunc(slices.Clone(all.Bucket), stays)
	r.result.Left += describe(c, all).Size
	if len(named.Disk)+len(named.Bucket)+len(going) == 0 {
		return nil
	}

	release, fate, err := claim(c, all.Digest, r.options.Force)
	defer release()
	if err != nil {
		return err
	}
	tree, withTree := PrunedArchive{Digest: all.Digest, Size: all.TreeSize}, false
	switch {
	case !all.HasTree || len(named.Disk) < len(all.Disk): // another package has the same bytes
	case fate == sparedLinked:
		r.result.Linked = append(r.result.Linked, tree)
	case fate == sparedInUse:
		r.result.InUse = append(r.result.InUse, tree)
	default:
		withTree = true
	}
	if !withTree {
		named.TreeSize = 0
	}
	if !r.options.DryRun {
		if err := removeFiles(ctx, c, &named, withTree); err != nil {
			return err
		}
	}
	archive := describe(c, &named)
	archive.Modules, archive.Module = going, len(going) > 0
	if len(archive.Packages)+len(archive.Clients) > 0 || archive.Module {
		r.result.Removed, r.result.Left = append(r.result.Removed, archive), r.result.Left-archive.Size
	}
	return nil
}

// removeListsAndPins removes a version list even if one version was named, since
// the list may be where that version came from.
func (r *removal) removeListsAndPins(ctx context.Context) error {
	goes := func(key string) bool {
		if pkg, isPin := layout.ParsePinKey(key); isPin {
			return r.named(func(n Name) bool { return n.matchesPackage(pkg) })
		}
		// A list alone shows that a provider or module was cached, but no version of it.
		r.named(func(n Name) bool { return n.version == "" && n.ownsList(key) })
		return slices.ContainsFunc(r.names, func(n Name) bool { return n.ownsList(key) })
	}
	for _, tier := range r.cache.Store.Tiers() {
		var keys []string
		err := store.ListAll(ctx, tier, func(info storage.Info) { keys = append(keys, info.Key) }, layout.Providers, layout.Modules)
		for _, key := range keys {
			if err == nil && goes(key) {
				err = r.delete(ctx, tier, key)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Name is what a user calls a provider, a module or a client: ADDRESS[@VERSION]. It keeps
// every reading of the address, since "a/b/c" may be either, and an address with
// no host is on both public registries.
type Name struct {
	providers       []tfaddr.Provider
	registryModules []tfaddr.ModulePackage
	source          *registry.Location
	client          clientrelease.Product
	// version is empty for all. For a git address it is a ref, or the start of a commit.
	version string
	shown   string
}

// String leaves out any credentials in the address.
func (n Name) String() string { return n.shown }

// ParseName reads ADDRESS[@VERSION].
func ParseName(text string) (Name, error) {
	address := strings.TrimSpace(text)
	n, hasVersion := Name{shown: address}, false
	// The @ of "git@host:path" and of "https://user@host/path" is the address's own.
	if at := strings.LastIndex(address, "@"); at >= 0 && !strings.ContainsAny(address[at:], "/:") {
		address, n.version, hasVersion = address[:at], address[at+1:], true
	}
	for _, host := range []svchost.Hostname{registry.OpenTofuHost, registry.TerraformHost} {
		if provider, err := registry.ParseProvider(address, host); err == nil {
			n.providers = append(n.providers, provider)
		}
		for _, spelling := range []string{host.String() + "/" + address, address} {
			if module, err := hostname.Module(spelling); err == nil {
				n.registryModules = append(n.registryModules, module.Package)
			}
		}
	}
	n.client, _ = clientrelease.ParseProduct(address)
	location, err := registry.NewClient(registry.Options{}).Location(address)
	switch _, badVersion := goversion.NewVersion(n.version); {
	case hasVersion && n.version == "":
		return Name{}, remedy.Add(errors.New("an address ends in @"), "add a version, or leave the @ out to mean every version")
	case err == nil && location.Fetchable():
		n.source, n.shown = &location, strings.TrimSuffix(location.String()+"@"+n.version, "@")
	case len(n.providers)+len(n.registryModules) == 0 && n.client == "":
		return Name{}, remedy.Add(fmt.Errorf("%q is not the address of a provider or of a cached kind of module", redact.Address(address)), `write it as "tfcache ls" does`)
	case hasVersion && badVersion != nil:
		return Name{}, remedy.Add(fmt.Errorf("%q is not a version", n.version), fmt.Sprintf("name one exactly, like %s@1.2.3", address))
	}
	return n, nil
}

// hasVersion compares in the modules' looser way, so that "v1.2.3" names 1.2.3.
func (n Name) hasVersion(text string) bool {
	if n.version == "" {
		return true
	}
	version, err := goversion.NewVersion(n.version)
	return err == nil && version.String() == text
}

func (n Name) matchesPackage(pkg registry.Package) bool {
	return slices.Contains(n.providers, pkg.Provider) && n.hasVersion(pkg.Version.String())
}

func (n Name) matchesModule(m modules.Module) bool {
	if m.Version != "" {
		module, err := hostname.Module(m.Address)
		return err == nil && slices.Contains(n.registryModules, module.Package) && n.hasVersion(m.Version)
	}
	if n.source == nil {
		return false
	}
	// A record's address has no query but a git ref. An address with none means every ref.
	wanted, wantedQuery, _ := strings.Cut(n.source.String(), "?")
	address, query, _ := strings.Cut(m.Address, "?")
	if address != wanted || wantedQuery != "" && query != wantedQuery {
		return false
	}
	const shortestCommit = 7
	return n.version == "" || query == "ref="+url.QueryEscape(n.version) ||
		len(n.version) >= shortestCommit && strings.HasPrefix(m.Revision, n.version)
}

// ownsList reports whether key is a version list of the named provider or module, by any via.
func (n Name) ownsList(key string) bool {
	return slices.ContainsFunc(n.providers, func(provider tfaddr.Provider) bool { return layout.IsVersionListOf(key, provider) }) ||
		slices.ContainsFunc(n.registryModules, func(module tfaddr.ModulePackage) bool { return layout.IsModuleListOf(key, module) })
}
