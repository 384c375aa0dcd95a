package bundle

import (
	"context"
	"fmt"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
)

// modulesFolder has a numbered record for each module: an address can be longer
// than a name may be.
const modulesFolder = "modules/"

func moduleArchiveName(digest registry.Digest) string {
	return archivesFolder + digest.String() + ".tar.gz"
}

// ModuleBuild names one content of a module.
type ModuleBuild struct {
	Address, Version string
	Digest           registry.Digest
}

// SelectModules finds modules in the cache. All of them must be there.
func SelectModules(ctx context.Context, c *cache.Cache, builds []ModuleBuild) (chosen []modules.Module, _ error) {
	entries, err := upkeep.Modules(ctx, c)
	if err != nil {
		return nil, err
	}
	found := map[ModuleBuild]bool{}
	for _, build := range builds {
		found[build] = false
	}
	for _, entry := range entries {
		build := ModuleBuild{entry.Address, entry.Version, entry.Digest}
		if _, wanted := found[build]; wanted {
			chosen, found[build] = append(chosen, entry.Module), true
		}
	}
	for _, build := range builds {
		if !found[build] {
			return nil, remedy.Add(fmt.Errorf("module %s changed or left the cache before it was exported", build.Address), "export again")
		}
	}
	return chosen, nil
}

func packModules(ctx context.Context, c *cache.Cache, p *packer, modules []modules.Module) error {
	packed := map[registry.Digest]bool{}
	for i, module := range modules {
		// The time would make each export of the same modules differ.
		module.Checked, module.Via = time.Time{}, redirectOnly(module.Via)
		if err := p.addJSON(fmt.Sprintf("%s%d.json", modulesFolder, i+1), module); err != nil {
			return err
		}
		if packed[module.Digest] {
			continue
		}
		packed[module.Digest] = true
		archive, err := upkeep.OpenModule(ctx, c, module)
		if err != nil {
			return err
		}
		err = p.addFile(ctx, moduleArchiveName(module.Digest), archive)
		_ = archive.Close() // it was only read
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *importer) readModule(bundle *contents, e entry) error {
	var module modules.Module
	if err := e.decode(&module); err != nil {
		return err
	}
	archive, ok := bundle.byName[moduleArchiveName(module.Digest)]
	if !ok {
		return damaged("it lacks the module that %q describes", e.name)
	}
	if err := in.pending.AddModule(module, archive.File); err != nil {
		return err
	}
	in.Modules = append(in.Modules, module)
	return nil
}
