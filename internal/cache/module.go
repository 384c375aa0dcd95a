package cache

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/registry"
)

// A module's archive is stored once under its digest. Each registry version or
// source address that has led to it has a record that names the digest.
const (
	moduleArchivesFolder   = modulesFolder + "/archives"
	moduleRegistryFolder   = modulesFolder + "/registry"
	moduleRedirectedFolder = modulesFolder + "/redirected"
	moduleSourcesFolder    = modulesFolder + "/sources"
	moduleArchiveSuffix    = ".tar.gz"
	moduleRecordName       = "module.json"
)

// Module is the record of a cached module package.
type Module struct {
	// Address is a registry address, or a source address with no credential in it.
	Address string `json:"address"`
	// Version is empty unless the module is from a registry.
	Version string `json:"version,omitempty"`
	// Via is where a registry's module was fetched from, as in [EvidenceRecord].
	Via string `json:"via,omitempty"`
	// ID is the [registry.Location.ID] of where the package came from.
	ID registry.Digest `json:"id"`
	// Subdir is the folder in the package that a registry named.
	Subdir string `json:"subdir,omitempty"`
	// Remote is the git repository that a registry or a web page named.
	Remote string `json:"remote,omitempty"`
	// Rewrite is the [gitclone.User.Rewrite] of the user who fetched it.
	Rewrite string `json:"rewrite,omitempty"`
	// HasSource is set if the archive holds a [modulearchive.Source]. Without one,
	// its files may bear the marks of the git settings of whoever fetched it.
	HasSource bool `json:"has_source,omitempty"`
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

// key is where the record belongs, or "" if it is not sound.
func (m Module) key() string {
	// An imported record is anybody's text, and its words are printed.
	if m.Address == "" || strings.ContainsFunc(m.Address+m.Revision, unicode.IsControl) {
		return ""
	}
	if m.Digest == (registry.Digest{}) || m.Subdir != "" && (!fs.ValidPath(m.Subdir) || strings.ContainsAny(m.Subdir, `\:`)) {
		return ""
	}
	if m.Version == "" {
		return rewrittenKey(moduleSourceKey(m.ID), m.Rewrite)
	}
	address, addressErr := hostname.Module(m.Address)
	version, versionErr := goversion.NewVersion(m.Version)
	if addressErr != nil || versionErr != nil {
		return ""
	}
	return rewrittenKey(moduleVersionKey(m.Via, address.Package, version), m.Rewrite)
}

func (m Module) archiveKey() string { return moduleArchiveKey(m.Digest) }

func moduleArchiveKey(digest registry.Digest) string {
	return moduleArchivesFolder + "/" + digest.String() + moduleArchiveSuffix
}

func moduleFolder(via string, module tfaddr.ModulePackage) string {
	if registry.IsRedirect(via) {
		return joinKey(moduleFolderIn(moduleRedirectedFolder, module), via)
	}
	return moduleFolderIn(moduleRegistryFolder, module)
}

func moduleFolderIn(top string, module tfaddr.ModulePackage) string {
	return joinKey(top, module.Host.String(), module.Namespace, module.Name, module.TargetSystem)
}

func moduleVersionKey(via string, module tfaddr.ModulePackage, version *goversion.Version) string {
	return joinKey(moduleFolder(via, module), version.String(), moduleRecordName)
}

func moduleSourceKey(id registry.Digest) string {
	return joinKey(moduleSourcesFolder, id.String(), moduleRecordName)
}

// loadModule returns the record at key, if it is sound and will do.
func (c *Cache) loadModule(ctx context.Context, key string, far reach, willDo func(Module) bool) (Module, bool) {
	return loadRecord(ctx, c, key, far, func(m Module) bool { return m.key() == key && willDo(m) })
}

func anyModule(Module) bool { return true }

// ModuleArchive is a module's package, open. Pruning spares it until it is closed.
type ModuleArchive struct {
	Module
	file    *os.File
	release func()
}

// Reader reads the .tar.gz from its start. Any number may be in use at once.
func (a *ModuleArchive) Reader() *io.SectionReader { return io.NewSectionReader(a.file, 0, a.Size) }

// Close releases the archive.
func (a *ModuleArchive) Close() error {
	defer a.release()
	return a.file.Close()
}

// moduleState is what a [Cache] keeps in memory about modules.
type moduleState struct {
	lists    documents[registry.ModuleList]
	fetching flights[Module]
	// refetched has the time of the last attempt, by key, to replace a record that has no source.
	refetched sync.Map

	mu   sync.Mutex
	used map[string]Module // by key
}

// openModule returns nil if the disk lacks the archive.
func (c *Cache) openModule(ctx context.Context, m Module) *ModuleArchive {
	release := c.hold(ctx, m.Digest)
	file, info := c.openBlob(m.archiveKey())
	if file == nil {
		release()
		return nil
	}
	m.Size = info.Size()
	c.touch(m.key(), m.archiveKey())
	s := &c.modules
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used == nil {
		s.used = map[string]Module{}
	}
	s.used[m.key()] = m
	return &ModuleArchive{Module: m, file: file, release: release}
}

// ModulesUsed lists the modules that this process has opened, in a steady order.
func (c *Cache) ModulesUsed() []Module {
	c.modules.mu.Lock()
	defer c.modules.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.modules.used), compareModules)
}

func compareModules(a, b Module) int {
	if a.Address == b.Address {
		first, firstErr := goversion.NewVersion(a.Version)
		second, secondErr := goversion.NewVersion(b.Version)
		if firstErr == nil && secondErr == nil && !first.Equal(second) {
			return first.Compare(second)
		}
	}
	return strings.Compare(a.Address+" "+a.key(), b.Address+" "+b.key())
}
