package modules

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/registry"
)

// source is a package's source, unpacked once for the whole run.
type source struct {
	modulearchive.Source
	snapshot *gitclone.Snapshot // if it is in git
}

// sourceKey has a generation because a source is unpacked again if the cache is deleted.
type sourceKey struct {
	digest     registry.Digest
	generation int
}

// source returns nil if the package has to be made from its packed files.
func (in *Installer) source(archive *modules.Archive) (*source, error) {
	for key := (sourceKey{digest: archive.Digest}); ; key.generation++ {
		unpacked, err := in.sources.Do(in.tasks.Context(), key, func() (*source, error) { return in.unpackSource(archive) })
		if unpacked == nil || err != nil {
			return nil, err
		}
		if _, gone := os.Stat(unpacked.Dir); !errors.Is(gone, fs.ErrNotExist) {
			return unpacked, nil
		}
	}
}

func (in *Installer) unpackSource(archive *modules.Archive) (*source, error) {
	_, part := modulearchive.Split(archive.Reader())
	if part == nil {
		return nil, nil
	}
	dir, err := in.Cache.Scratch()
	if err != nil {
		return nil, err
	}
	unpacked, err := modulearchive.UnpackSource(part, dir)
	if err != nil || unpacked.Repository == nil {
		return &source{Source: unpacked}, err
	}
	if _, err := exec.LookPath("git"); err != nil {
		in.Log.Warn("git is not installed, so a module gets only its plain files", zap.Stringer("module", archive))
		return nil, nil
	}
	snapshot, err := gitclone.Open(unpacked.Snapshot())
	return &source{Source: unpacked, snapshot: snapshot}, err
}

// packageID is the same for the calls that share a package.
type packageID struct {
	location registry.Digest
	// locked tells apart two calls that are held to different contents of one address.
	locked modulelock.Hash
}

// place gives a call its own copy of a package, in a folder that does not exist.
func (w *unitWalk) place(id packageID, archive *modules.Archive, remote, folder string) error {
	// The client fetches a package once for a unit, and copies that for further calls.
	if first, ok := w.placedIn[id]; ok {
		return copyFolder(first, folder, func(entry fs.DirEntry) (bool, error) { return !strings.HasPrefix(entry.Name(), "."), nil })
	}
	from, err := w.source(archive)
	switch {
	case err != nil:
	case from == nil:
		err = modulearchive.Unpack(archive.Reader(), folder)
	case from.FilesOnly:
		err = restoreObjects(archive, folder)
	case from.Mercurial:
		err = w.restoreMercurial(archive, from, remote, folder)
	case from.Subdir == "":
		err = w.restore(from, remote, folder)
	default:
		err = w.restoreSubdir(from, folder)
	}
	if err == nil {
		w.placedIn[id] = folder
	}
	return err
}

// restore does with a source what the client does once it has downloaded it.
// remote, if set, is the repository as the call spells it, with any login.
func (w *unitWalk) restore(from *source, remote, folder string) error {
	if from.Repository == nil {
		return from.Extract(folder)
	}
	user, err := w.unit.Git()
	if err != nil {
		return err
	}
	repo := *from.Repository
	repo.URL = cmp.Or(remote, repo.URL)
	return user.Checkout(w.ctx, from.snapshot, repo, w.unit.RefRule, folder)
}

// restoreObjects places a bucket's folder. The client gives its files one mode, whatever the umask.
func restoreObjects(archive *modules.Archive, folder string) error {
	if err := modulearchive.Unpack(archive.Reader(), folder); err != nil {
		return err
	}
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return os.Chmod(path, 0o666)
	})
}

// restoreMercurial has the user's Mercurial clone a cached bundle.
func (w *unitWalk) restoreMercurial(archive *modules.Archive, from *source, remote, folder string) error {
	user, err := w.unit.Git()
	if err != nil {
		return err
	}
	hg := modulegetter.Hg{Env: user.Git.Env, Dir: w.unit.Dir}
	if !hg.Installed() {
		w.Log.Warn("hg is not installed, so a module gets only its plain files", zap.Stringer("module", archive))
		return modulearchive.Unpack(archive.Reader(), folder)
	}
	return hg.Clone(w.ctx, from.Source, remote, folder)
}

// restoreSubdir places the one folder of a source that a web page named. The
// client puts the whole in a temporary folder, and copies from there.
func (w *unitWalk) restoreSubdir(from *source, folder string) error {
	if !filepath.IsLocal(from.Subdir) {
		return fmt.Errorf("the folder %q is outside the package", from.Subdir)
	}
	temporary, err := os.MkdirTemp(from.Dir, "whole")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temporary)
	whole := filepath.Join(temporary, "files")
	if err := w.restore(from, "", whole); err != nil {
		return err
	}
	return copyFolder(filepath.Join(whole, from.Subdir), folder, func(entry fs.DirEntry) (bool, error) {
		if entry.Type() == fs.ModeSymlink {
			return false, errors.New("clients differ on the links in a folder that a web page names")
		}
		return true, nil
	})
}

// copyFolder copies the entries that keep chooses, with the modes that a client's
// copy has: a file's own, and a folder's by the umask.
func copyFolder(from, to string, keep func(fs.DirEntry) (bool, error)) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		kept, err := keep(entry)
		if kept {
			err = copyEntry(entry, filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()), keep)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyEntry(entry fs.DirEntry, from, to string, keep func(fs.DirEntry) (bool, error)) error {
	info, err := entry.Info()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return copyFolder(from, to, keep)
	case entry.Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	return cmp.Or(modulearchive.CopyFile(from, to, 0o600), os.Chmod(to, info.Mode()))
}
