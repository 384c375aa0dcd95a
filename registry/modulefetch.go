package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

// maxPages is how many web pages may lead to a package.
const maxPages = 10

// FetchOptions says how to fetch a module's package.
type FetchOptions struct {
	// WorkDir is an empty folder. The caller removes it afterwards.
	WorkDir string
	// Env leads to the user's git credentials and netrc file. Nil means this
	// process's environment. Under a [Guard], neither is used.
	Env []string
	// Known is the revision that the caller already has, if any.
	Known string
	// Dir is where git starts. The default is this process's folder.
	Dir string
	// WithSource asks for the origin's own archive, or the repository's objects,
	// after the files. A reader of a .tar.gz stops before it.
	WithSource bool
}

// Revision is what a location held when it was fetched.
type Revision struct {
	// ID is a commit, or an archive's ETag or date. It may be empty.
	ID string
	// Pinned is set if the location names this content for good.
	Pinned bool
	// Unchanged is set if it is the known revision, and nothing was written.
	Unchanged bool
	// GitRemote is the repository that was cloned, with no login in it, or "".
	GitRemote string
	// HasSource is set if the source was written. An older server sends none.
	HasSource bool
	// FromServer is set if a tfcache server made the archive, so no git ran here.
	FromServer bool
}

// fetchedModule is a package in the work folder.
type fetchedModule struct {
	Revision
	files  modulearchive.Files
	source modulearchive.Source
	// serverArchive is set in their place if a tfcache server sent the archive ready made.
	serverArchive string
}

// Fetch writes the whole package to archive as a .tar.gz whose bytes depend
// only on the package's files, and on none of the user's git settings. Git's own
// folder is left out.
func (l Location) Fetch(ctx context.Context, options FetchOptions, archive io.Writer) (Revision, error) {
	if options.Env == nil {
		options.Env = os.Environ()
	}
	got, err := l.get(ctx, options, 0)
	if err != nil && l.fallback != nil {
		var other Location
		if other, err = l.fallback(ctx, err); err == nil {
			got, err = other.get(ctx, options, 0)
		}
	}
	if err == nil && !got.Unchanged {
		err = got.write(archive, options.WithSource)
	}
	if errors.Is(err, modulearchive.ErrTooLarge) {
		err = fmt.Errorf("it is %w: the limits are 100,000 files and 16 GiB", ErrTooLarge)
	}
	if err != nil {
		return Revision{}, fmt.Errorf("fetching module %s: %w", l, err)
	}
	return got.Revision, nil
}

// write packs the module, and completes its Revision.
func (m *fetchedModule) write(archive io.Writer, withSource bool) error {
	switch {
	case m.serverArchive != "":
		source, err := modulearchive.CopyChecked(archive, m.serverArchive)
		m.FromServer, m.HasSource = true, source != nil
		if source != nil && source.Repository != nil {
			m.GitRemote = source.Repository.URL
		}
		return err
	case withSource:
		m.HasSource = true
		return modulearchive.PackWithSource(archive, m.files, m.source)
	}
	return m.files.Pack(archive)
}

// get puts the package in a new folder below the work folder.
func (l Location) get(ctx context.Context, options FetchOptions, pages int) (fetchedModule, error) {
	if !l.Fetchable() || pages > 0 && l.helperKind() != "" {
		return fetchedModule{}, fmt.Errorf("%w: tfcache does not fetch %s", errors.ErrUnsupported, l)
	}
	work, err := os.MkdirTemp(options.WorkDir, "")
	if err == nil {
		work, err = filepath.Abs(work)
	}
	if err != nil {
		return fetchedModule{}, err
	}
	if !l.guarded() {
		l.netrcFile = netrcFile(options.Env)
	}
	switch {
	case l.getter == "git":
		return l.getGit(ctx, options, work)
	case l.helperKind() != "":
		return l.getByHelper(ctx, options, work)
	case l.archiveFormat() != "":
		return l.getArchive(ctx, options, work)
	}
	return l.getNamed(ctx, options, pages)
}

// netrcFile is the file that clients take a module's login from.
func netrcFile(env []string) string {
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	home, name := values["HOME"], ".netrc"
	if runtime.GOOS == "windows" {
		home, name = cmp.Or(home, values["USERPROFILE"]), "_netrc"
	}
	if home == "" {
		return values["NETRC"]
	}
	return cmp.Or(values["NETRC"], filepath.Join(home, name))
}

// getNamed fetches the package that a web page names. Its sub-folder, if it
// names one, takes the place of the whole.
func (l Location) getNamed(ctx context.Context, options FetchOptions, pages int) (fetchedModule, error) {
	if pages == maxPages {
		return fetchedModule{}, fmt.Errorf("more than %d pages lead to one another", maxPages)
	}
	next, err := l.readPage(ctx)
	if err != nil {
		return fetchedModule{}, err
	}
	// The page may name another package tomorrow, with the same ETag.
	options.Known = ""
	got, err := next.get(ctx, options, pages+1)
	got.Revision = Revision{GitRemote: got.GitRemote}
	if err != nil || next.Subdir == "" {
		return got, err
	}
	inside, err := folderIn(got.files.Dir, next.Subdir)
	got.files, got.source.Subdir = got.files.Below(inside), path.Join(got.source.Subdir, inside)
	return got, err
}

// folderIn returns the name, with slashes, of the folder that a pattern matches
// in dir. No link may take it outside.
func folderIn(dir, pattern string) (string, error) {
	match, err := getter.SubdirGlob(dir, filepath.FromSlash(pattern))
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	name, err := filepath.Rel(dir, match)
	if err == nil {
		_, err = root.Stat(name)
	}
	return filepath.ToSlash(name), err
}

// host names the location in an outage.
func (l Location) host() string { return cmp.Or(l.url.Host, l.url.Path) }
