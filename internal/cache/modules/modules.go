// Package modules caches the packages of modules: those that a registry lists, and
// those at an address of their own. Each is stored as one .tar.gz, with a record for
// every name that has led to it.
package modules

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	goversion "github.com/hashicorp/go-version"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Cache is the modules' part of a cache.
type Cache struct {
	store    *store.Store
	sources  *source.Sources
	lists    *source.Documents[registry.ModuleList]
	fetching flight.Group[string, Module]
	// refetched has the time of the last attempt, by key, to replace a record that has no source.
	refetched sync.Map

	mu   sync.Mutex
	used map[string]Module // by key
}

// New keeps modules in a store.
func New(s *store.Store, sources *source.Sources) *Cache {
	return &Cache{store: s, sources: sources, lists: source.NewDocuments[registry.ModuleList](sources), used: map[string]Module{}}
}

// Used lists the modules that this process has opened, in a steady order.
func (c *Cache) Used() []Module {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.used), Compare)
}

func anyModule(Module) bool { return true }

// load returns the record at key. One that is not valid, or will not do, is a miss.
func load(ctx context.Context, from store.Reader, key string, willDo func(Module) bool) (Module, error) {
	return store.Load(ctx, from, key, func(m Module) bool { return m.Key() == key && willDo(m) })
}

// loadAll returns the records below a folder that will do. With an error, it returns
// those that could be read.
func loadAll(ctx context.Context, from store.Reader, folder string, willDo func(Module) bool) (records []Module, _ error) {
	keys := map[string]bool{}
	failure := from.List(ctx, folder, func(info storage.Info, _ bool) { keys[info.Key] = true })
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		m, err := load(ctx, from, key, willDo)
		if err == nil {
			records = append(records, m)
		}
		failure = store.FirstFailure(failure, err)
	}
	return records, failure
}

// find returns a record that will do, and whose archive can now be opened.
func (c *Cache) find(ctx context.Context, key string, willDo func(Module) bool) (Module, error) {
	m, err := load(ctx, c.store.Reader, key, willDo)
	if err == nil {
		err = c.findArchive(ctx, m)
	}
	if err != nil {
		return Module{}, err
	}
	return m, nil
}

func (c *Cache) findArchive(ctx context.Context, m Module) error {
	_, err := c.store.Find(ctx, m.Key(), m.ArchiveKey())
	return err
}

// openArchive counts as a use.
func (c *Cache) openArchive(ctx context.Context, m Module, opening source.Opening) (*Archive, error) {
	release := c.store.Locks.Hold(ctx, m.Digest)
	file, info, err := c.store.OpenBlob(m.ArchiveKey())
	if err != nil {
		release()
		return nil, err
	}
	m.Size = info.Size()
	c.store.RecordUse(m.Key(), m.ArchiveKey())
	opening.Digest, opening.Size = m.Digest, m.Size
	c.sources.CountOpening(opening)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used[m.Key()] = m
	return &Archive{Module: m, file: file, release: release}, nil
}

// CheckImport makes sure that a record describes an archive, and that the archive
// is within the limits and reaches nowhere outside its folder.
func CheckImport(m Module, archive staging.File) error {
	if m.Key() == "" || m.Digest != archive.Digest {
		return fmt.Errorf("the record of module %q is not valid", m)
	}
	file, err := archive.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := modulearchive.Check(io.NewSectionReader(file, 0, archive.Size)); err != nil {
		return fmt.Errorf("module %q: %w", m, err)
	}
	return nil
}

// Import moves a tag or branch to the archive that take gives, and waits until other
// machines can see it. What is cached for good stays as it is, unless only the
// import has its source.
func (c *Cache) Import(ctx context.Context, imported Module, take func() (staging.File, error)) error {
	imported.Checked = time.Time{}
	m, err := c.find(ctx, imported.Key(), func(m Module) bool { return m.Pinned && (m.HasSource || !imported.HasSource) })
	if store.Failure(err) != nil {
		return err // what is cached for good must not be replaced unseen
	}
	if err != nil {
		file, err := take()
		if err != nil {
			return err
		}
		m, err = c.publish(ctx, imported, file)
		if err != nil {
			return err
		}
	}
	return cmp.Or(ctx.Err(), c.store.UploadNow(ctx, m.ArchiveKey(), m.Key()))
}

// ReplaceEarlierImports is called with all of a bundle's modules, once they are
// imported. An earlier bundle's record for the same address may lie under another
// key, as its exporter had other git rules. It is pointed at the new archive.
func (c *Cache) ReplaceEarlierImports(ctx context.Context, bundled []Module) error {
	inBundle := map[string]bool{}
	for _, m := range bundled {
		inBundle[m.Key()] = true
	}
	for _, key := range slices.Sorted(maps.Keys(inBundle)) {
		m, err := load(ctx, c.store.Reader, key, Module.imported)
		if store.Failure(err) != nil {
			return err
		} else if err != nil {
			continue // what was cached for good has stayed
		}
		outdated := func(old Module) bool {
			return old.imported() && !inBundle[old.Key()] && (!old.Pinned || !old.HasSource && m.HasSource)
		}
		earlier, err := loadAll(ctx, c.store.Reader, path.Dir(key), outdated)
		if err != nil {
			return err
		}
		for _, old := range earlier {
			m.Rewrite = old.Rewrite
			if err := cmp.Or(store.Save(ctx, c.store, m.Key(), m), c.store.UploadNow(ctx, m.Key())); err != nil {
				return err
			}
		}
	}
	return nil
}

// Module is the record of a cached module package.
type Module struct {
	// Address is a registry address, or a source address with no credential in it.
	Address string `json:"address"`
	// Version is empty unless the module is from a registry.
	Version string `json:"version,omitempty"`
	// Via is where a registry's module was fetched from, as in [store.Evidence].
	Via string `json:"via,omitempty"`
	// ID is the [registry.Location.ID] of where the package came from.
	ID registry.Digest `json:"id"`
	// Subdir is the folder in the package that a registry named.
	Subdir string `json:"subdir,omitempty"`
	// Remote is the git repository that a registry or a web page named.
	Remote string `json:"remote,omitempty"`
	// Rewrite is the [gitclone.User.Rewrite], or the [modulegetter.Redirection], of the user who fetched it.
	Rewrite string `json:"rewrite,omitempty"`
	// HasSource is set if the archive holds a [modulearchive.Source]. Without one,
	// its files may bear the marks of the git settings of whoever fetched it.
	HasSource bool `json:"has_source,omitempty"`
	// FromServer is set if a tfcache server sent the archive.
	FromServer bool `json:"from_server,omitempty"`
	// Revision is a commit, or an archive's ETag or date.
	Revision string `json:"revision,omitempty"`
	// Pinned is set if the address names this content for good.
	Pinned bool `json:"pinned,omitempty"`
	// Checked is when the address was last known to name this content. It is
	// zero for what was imported.
	Checked time.Time       `json:"checked,omitzero"`
	Digest  registry.Digest `json:"digest"`
	Size    int64           `json:"size"`
}

func (m Module) String() string { return strings.TrimSpace(m.Address + " " + m.Version) }

// FromGit reports whether the module was named directly by a git address.
func (m Module) FromGit() bool { return strings.HasPrefix(m.Address, "git:") }

// Key is where the record belongs, or "" if it is not valid.
func (m Module) Key() string {
	// An imported record is anybody's text, and its words are printed.
	if m.Address == "" || strings.ContainsFunc(m.Address+m.Revision, unicode.IsControl) {
		return ""
	}
	if m.Digest == (registry.Digest{}) || m.Subdir != "" && (!fs.ValidPath(m.Subdir) || strings.ContainsAny(m.Subdir, `\:`)) {
		return ""
	}
	if m.Version == "" {
		return layout.Rewritten(layout.ModuleSource(m.ID), m.Rewrite)
	}
	address, addressErr := hostname.Module(m.Address)
	version, versionErr := goversion.NewVersion(m.Version)
	if addressErr != nil || versionErr != nil {
		return ""
	}
	return layout.Rewritten(layout.ModuleVersion(m.Via, address.Package, version), m.Rewrite)
}

// ArchiveKey is where the module's package is.
func (m Module) ArchiveKey() string { return layout.ModuleArchive(m.Digest) }

func (m Module) imported() bool { return m.Checked.IsZero() }

// Compare orders modules by address and version.
func Compare(a, b Module) int {
	if a.Address == b.Address {
		first, firstErr := goversion.NewVersion(a.Version)
		second, secondErr := goversion.NewVersion(b.Version)
		if firstErr == nil && secondErr == nil && !first.Equal(second) {
			return first.Compare(second)
		}
	}
	return strings.Compare(a.Address+" "+a.Key(), b.Address+" "+b.Key())
}

// Archive is a module's package, open. Pruning spares it until it is closed.
type Archive struct {
	Module
	file    *os.File
	release func()
}

// Reader reads the .tar.gz from its start. Any number may be in use at once.
func (a *Archive) Reader() *io.SectionReader { return io.NewSectionReader(a.file, 0, a.Size) }

// Close releases the archive.
func (a *Archive) Close() error {
	defer a.release()
	return a.file.Close()
}
