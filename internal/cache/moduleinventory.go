package cache

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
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
	for _, folder := range []string{moduleRegistryFolder, moduleSourcesFolder, moduleArchivesFolder} {
		err := listAll(ctx, from, folder, func(info storage.Info) {
			digest, suffix, isBlob := parseBlobKey(info.Key)
			switch name := path.Base(info.Key); {
			case name == moduleRecordName:
				keys = append(keys, info.Key)
			case name == moduleListName:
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

// OpenStoredModule returns a listed module's verified archive, from the disk or
// the bucket. It asks no source, and does not count as a use.
func (c *Cache) OpenStoredModule(ctx context.Context, m Module) (*os.File, error) {
	defer c.hold(ctx, m.Digest)()
	if c.holdsModule(ctx, m) {
		if file, _ := c.openBlob(m.archiveKey()); file != nil {
			return file, nil
		}
	}
	missing := fmt.Errorf(`the archive of module %s is damaged or %w; run "tfcache verify --repair", or warm it again`, m, ErrNotCached)
	return nil, cmp.Or(ctx.Err(), c.absent(missing))
}

// checkedModule is a staged module that has passed [Intake.AddModule].
type checkedModule struct {
	record Module
	blob   staged
}

// AddModule checks that a record describes an archive, and that the archive is
// within the limits and reaches nowhere outside its folder.
func (in *Intake) AddModule(m Module, archive StagedFile) error {
	if m.key() == "" || m.Digest != archive.Digest {
		return fmt.Errorf("the record of module %q is not valid", m)
	}
	file, err := os.Open(archive.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := modulearchive.Check(file); err != nil {
		return fmt.Errorf("module %q: %w", m, err)
	}
	in.modules = append(in.modules, checkedModule{m, archive.blob()})
	return nil
}

// commitModules moves tags and branches to what was imported. What is cached for
// good stays as it is.
func (in *Intake) commitModules(ctx context.Context) error {
	c := in.cache
	for _, module := range in.modules {
		m, held := c.heldModule(ctx, module.record.key(), func(m Module) bool { return m.Pinned })
		if !held {
			// Publishing moves a staged file, and several modules may have the same bytes.
			blob, err := in.duplicate(module.blob)
			if err == nil {
				m, err = c.publishModule(ctx, module.record, blob)
			}
			if err != nil {
				return err
			}
		}
		if err := cmp.Or(ctx.Err(), c.share(ctx, m.archiveKey(), m.key())); err != nil {
			return err
		}
	}
	return nil
}

// removeStrayModules removes the records whose archive is gone, and old version
// lists that have no record below them.
func (c *Cache) removeStrayModules(ctx context.Context, from shelf) error {
	stock, err := surveyModules(ctx, from)
	if err != nil {
		return err
	}
	var stray []string
	occupied := map[string]bool{}
	for _, m := range stock.records {
		// The record may have moved to a new archive since the listing.
		if _, held := stock.archives[m.Digest]; held || c.now().Sub(m.Checked) < time.Minute {
			occupied[path.Dir(path.Dir(m.key()))] = true
		} else {
			stray = append(stray, m.key())
		}
	}
	for _, list := range stock.lists {
		if !occupied[path.Dir(list.Key)] && c.now().Sub(list.Modified) > strayAfter {
			stray = append(stray, list.Key)
		}
	}
	for _, key := range stray {
		if err := from.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}
