package modules

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
	"github.com/tfcache/tfcache/registry"
)

// ClientSource has the registries' modules that a unit's client installs by
// itself, such as one whose version is computed.
type ClientSource struct {
	installer *Installer
	unit      Unit
}

// ForClient returns the source for one unit's client.
func (in *Installer) ForClient(unit Unit) ClientSource { return ClientSource{in, unit} }

// Archive opens a module's archive, fetching it if need be.
func (s ClientSource) Archive(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (*modules.Archive, error) {
	user, err := s.unit.Git()
	if err != nil {
		return nil, err
	}
	return s.unit.Registries.Modules.Open(ctx, module, version, user)
}

// Address returns a git address for a module that is in git, so that the client
// clones it with its user's settings. That is the cached repository's if a plain
// clone of it is complete, and otherwise the origin's. It returns "" if the
// archive is all there is to offer.
func (s ClientSource) Address(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (string, error) {
	archive, err := s.Archive(ctx, module, version)
	if err != nil {
		if origin, ok := s.origin(ctx, module, version); ok && !mustFail(err) {
			return origin.Address(), nil
		}
		return "", err
	}
	defer archive.Close()
	from, err := s.installer.source(archive)
	if err != nil || from == nil || from.Repository == nil || from.Subdir != "" {
		return "", err
	}
	if !needsItsRemote(archive.Reader()) {
		query := url.Values{"ref": {from.Repository.Ref}, "depth": {strconv.Itoa(from.Repository.Depth)}}
		local := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(from.snapshot.Dir), "/"), RawQuery: query.Encode()}
		return "git::" + local.String(), nil
	}
	user, _ := s.unit.Git() // opening the archive has read it
	if origin, ok := s.origin(ctx, module, version); ok && !user.IsDown(ctx, origin.GitRemote()) {
		return origin.Address(), nil
	}
	s.installer.Log.Warn("the client cannot clone a module from its origin, and gets plain files with no .git", zap.Stringer("module", archive))
	return "", nil
}

// origin returns the module's whole repository, or its place in a bucket, as its registry names it, with any login.
func (s ClientSource) origin(ctx context.Context, module tfaddr.ModulePackage, version *goversion.Version) (registry.Location, bool) {
	if s.installer.Cache.Offline() {
		return registry.Location{}, false
	}
	location, err := s.unit.Registries.Modules.Locate(ctx, module, version)
	location.Subdir = ""
	return location, err == nil && (location.GitRemote() != "" || modulegetter.KindOf(location.Address()) != "")
}

// needsItsRemote reports whether a git module has submodules or LFS files, which
// git looks for beside the remote that it cloned.
func needsItsRemote(archive io.Reader) bool {
	return modulearchive.Walk(archive, func(name string, _ *tar.Header, content io.Reader) error {
		if path.Base(name) == ".gitattributes" {
			attributes, err := io.ReadAll(io.LimitReader(content, 1<<20))
			if err != nil || bytes.Contains(attributes, []byte("filter=lfs")) {
				return errors.ErrUnsupported
			}
		}
		if name == ".gitmodules" {
			return errors.ErrUnsupported
		}
		return nil
	}) != nil
}
