package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/registry"
)

// anyTime accepts a cached copy however long ago its address was looked up.
var anyTime time.Time

// lockedAt opens the package that an entry holds an address to. A cached copy with the
// right hash needs no word from its source.
func (in *Installer) lockedAt(ctx context.Context, location registry.Location, user *gitclone.User, entry modulelock.Entry) (*modules.Archive, error) {
	open := func(at registry.Location, since time.Time) (*modules.Archive, error) {
		archive, err := in.Cache.Modules.OpenAt(ctx, at, user, since)
		return in.ifAsLocked(entry, archive, err)
	}
	archive, err := open(location, anyTime)
	if !worthAnotherTry(ctx, err) {
		return archive, err
	}
	if pinned, ok := location.AtCommit(entry.Commit); ok {
		archive, second := open(pinned, anyTime)
		return archive, failureOfBoth(entry, err, second)
	}
	if errors.Is(err, errNotAsLocked) { // the cached copy may be older than the entry
		return open(location, in.Started)
	}
	return nil, err
}

// lockedFromRegistry opens the locked version of a registry's module. Most are a tag in
// git, and if that has moved, the locked commit is fetched from the same repository.
func (in *Installer) lockedFromRegistry(ctx context.Context, unit Unit, user *gitclone.User, module tfaddr.ModulePackage, entry modulelock.Entry) (*modules.Archive, error) {
	version, err := goversion.NewVersion(entry.Version)
	if err != nil {
		return nil, refusal(entry.Key, fmt.Errorf("module %q is %w: its entry has no version", entry.Key, errNotAsLocked))
	}
	var named modules.Module
	archive, err := unit.Registries.Modules.Open(ctx, module, version, user)
	if err == nil {
		named = archive.Module
	}
	if archive, err = in.ifAsLocked(entry, archive, err); entry.Commit == "" || !worthAnotherTry(ctx, err) {
		return archive, err
	}
	location := in.repositoryOf(ctx, unit, module, version, named)
	pinned, ok := location.AtCommit(entry.Commit)
	if !ok {
		return nil, err
	}
	archive, second := in.Cache.Modules.OpenAt(ctx, pinned, user, anyTime)
	if second == nil {
		archive.Version, archive.Subdir = entry.Version, location.Subdir
	}
	archive, second = in.ifAsLocked(entry, archive, second)
	return archive, failureOfBoth(entry, err, second)
}

// repositoryOf returns where in git a registry's module is, or a location that is not in git.
// The registry's own answer has any login. Offline, or behind a server, there is only the record.
func (in *Installer) repositoryOf(ctx context.Context, unit Unit, module tfaddr.ModulePackage, version *goversion.Version, record modules.Module) registry.Location {
	if !in.Cache.Offline() {
		if location, err := unit.Registries.Modules.Locate(ctx, module, version); err == nil && location.GitRemote() != "" {
			return location
		}
	}
	if strings.HasPrefix(record.Remote, "file:") { // a record may have come from anywhere
		return registry.Location{}
	}
	location, _ := unit.Client.Location("git::" + record.Remote) // with no remote, it is no URL
	location.Subdir = record.Subdir
	return location
}

func worthAnotherTry(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, gitclone.ErrLoginSpent) && !errors.Is(err, errors.ErrUnsupported)
}

// failureOfBoth is the outcome of a fetch by commit, after one by name has failed.
func failureOfBoth(entry modulelock.Entry, byName, byCommit error) error {
	switch {
	case byCommit == nil || errors.Is(byCommit, errNotAsLocked):
		return byCommit
	case errors.Is(byName, errNotAsLocked):
		return refusal(entry.Key, fmt.Errorf("module %q is now %w, and the locked commit %s cannot be had: %w", entry.Key, errNotAsLocked, entry.Commit, byCommit))
	}
	return byName
}

// ifAsLocked passes the outcome of an open on, unless the package is not the entry's.
func (in *Installer) ifAsLocked(entry modulelock.Entry, archive *modules.Archive, err error) (*modules.Archive, error) {
	if err != nil {
		return nil, err
	}
	contents, err := in.contentsOf(archive)
	if err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	if differs := compareWithEntry(entry, archive.Version, contents.Hash()); differs != nil {
		return nil, errors.Join(refusal(entry.Key, differs), archive.Close())
	}
	return archive, nil
}

// contentsOf reads an archive's files, once in a run.
func (in *Installer) contentsOf(archive *modules.Archive) (modulelock.Contents, error) {
	return in.contents.Do(in.tasks.Context(), archive.Digest, func() (modulelock.Contents, error) { return modulelock.OfArchive(archive.Reader()) })
}

// commitOf returns the commit or OCI digest that a package can be fetched by, or "".
// The record does not always tell: what a server sends has an ETag for its revision.
func (w *unitWalk) commitOf(archive *modules.Archive) (string, error) {
	from, err := w.source(archive)
	switch {
	case err != nil || from == nil || from.Subdir != "":
		return "", err
	case from.snapshot != nil:
		return from.snapshot.Commit(w.ctx, from.Repository.Ref)
	}
	return from.Commit, nil
}

// checkCopy makes sure that a unit's copy is the locked package. The hash that has been checked
// so far is that of an archive's packed files, and the copy is made from the source beside them.
func (w *unitWalk) checkCopy(entry modulelock.Entry, archive *modules.Archive, folder string) error {
	from, err := w.source(archive)
	if err != nil || from == nil || from.FilesOnly {
		return err
	}
	contents, err := modulelock.OfFolder(folder)
	if err == nil && contents.Hash() != entry.Hash && from.snapshot != nil {
		// The user's filters, LFS among them, may have changed the files.
		contents, err = w.neutralContents.Do(w.tasks.Context(), archive.Digest, func() (modulelock.Contents, error) { return from.neutralContents(w.tasks.Context()) })
	}
	if err != nil {
		return err
	}
	return compareWithEntry(entry, archive.Version, contents.Hash())
}

// neutralContents reads a git source's files as a git with no settings checks them out.
func (s *source) neutralContents(ctx context.Context) (modulelock.Contents, error) {
	work, err := os.MkdirTemp(s.Dir, "neutral")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	files, err := gitclone.NeutralCheckout(ctx, s.snapshot.Dir, *s.Repository, work)
	if err != nil {
		return nil, err
	}
	return modulelock.OfFolder(files.Below(cmp.Or(s.Subdir, ".")).Dir)
}
