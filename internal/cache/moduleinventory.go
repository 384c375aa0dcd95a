package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// moduleStock is the modules' files on the disk or in a bucket.
type moduleStock struct {
	records  []Module
	unsound  []string // the keys of records that cannot be used
	lists    []storage.Info
	archives map[registry.Digest]storage.Info
	used     map[registry.Digest]time.Time
}

func surveyModules(ctx context.Context, from shelf) (moduleStock, error) {
	stock := moduleStock{archives: map[registry.Digest]storage.Info{}, used: map[registry.Digest]time.Time{}}
	var keys []string
	// Records are listed first, as they are published last.
	for _, folder := range []string{moduleRegistryFolder, moduleRedirectedFolder, moduleSourcesFolder, moduleArchivesFolder} {
		err := listAll(ctx, from, folder, func(info storage.Info) {
			digest, suffix, isBlob := parseBlobKey(info.Key)
			switch name := path.Base(info.Key); {
			case isModuleRecord(info.Key):
				keys = append(keys, info.Key)
			case name == listName:
				stock.lists = append(stock.lists, info)
			case isBlob && info.Key == moduleArchiveKey(digest):
				stock.archives[digest] = info
			case isBlob && suffix == usedSuffix:
				stock.used[digest] = info.Modified
			}
		})
		if err != nil {
			return stock, err
		}
	}
	for _, key := range keys {
		raw, err := readAll(ctx, from, key)
		var m Module
		switch {
		case unlessGone(err) != nil:
			return stock, err
		case err != nil:
		case json.Unmarshal(raw, &m) != nil || m.key() != key:
			stock.unsound = append(stock.unsound, key)
		default:
			stock.records = append(stock.records, m)
		}
	}
	return stock, nil
}

// ModuleEntry is a stored module.
type ModuleEntry struct {
	Module
	LastUse time.Time
}

// Modules lists the stored modules, in order of address and version. If the
// bucket fails, it returns what the disk has along with the error.
func (c *Cache) Modules(ctx context.Context) (entries []ModuleEntry, err error) {
	records, held, used := map[string]Module{}, map[registry.Digest]time.Time{}, map[registry.Digest]time.Time{}
	for _, from := range c.shelves() {
		stock, surveyErr := surveyModules(ctx, from)
		err = cmp.Or(err, surveyErr)
		for _, m := range stock.records {
			if known, ok := records[m.key()]; !ok || m.Checked.After(known.Checked) {
				records[m.key()] = m
			}
		}
		for digest, info := range stock.archives {
			held[digest], used[digest] = info.Modified, later(used[digest], stock.used[digest])
		}
	}
	for _, m := range slices.SortedFunc(maps.Values(records), compareModules) {
		if stored, ok := held[m.Digest]; ok {
			entries = append(entries, ModuleEntry{m, cmp.Or(used[m.Digest], stored)})
		}
	}
	return entries, err
}
