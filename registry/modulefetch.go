package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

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
}

// Revision is what a location held when it was fetched.
type Revision struct {
	// ID is a commit, or an archive's ETag or date. It may be empty.
	ID string
	// Pinned is set if the location names this content for good.
	Pinned bool
	// Unchanged is set if it is the known revision, and nothing was written.
	Unchanged bool
}

// Fetch writes the whole package to archive as a .tar.gz whose bytes depend
// only on the package's files. Git's own folder is left out.
func (l Location) Fetch(ctx context.Context, options FetchOptions, archive io.Writer) (Revision, error) {
	if options.Env == nil {
		options.Env = os.Environ()
	}
	dir, revision, err := l.get(ctx, options, 0)
	if err != nil && l.otherwise != nil {
		var other Location
		if other, err = l.otherwise(ctx, err); err == nil {
			dir, revision, err = other.get(ctx, options, 0)
		}
	}
	if err == nil && !revision.Unchanged {
		err = modulearchive.Pack(archive, dir)
	}
	if errors.Is(err, modulearchive.ErrTooLarge) {
		err = fmt.Errorf("it is %w: the limits are 100,000 files and 16 GiB", ErrTooLarge)
	}
	if err != nil {
		return Revision{}, fmt.Errorf("fetching module %s: %w", l, err)
	}
	return revision, nil
}

// get puts the package in a new folder below the work folder.
func (l Location) get(ctx context.Context, options FetchOptions, pages int) (dir string, revision Revision, err error) {
	if !l.Fetchable() {
		return "", Revision{}, fmt.Errorf("%w: tfcache does not fetch %s", errors.ErrUnsupported, l)
	}
	work, err := os.MkdirTemp(options.WorkDir, "")
	if err != nil {
		return "", Revision{}, err
	}
	dir = filepath.Join(work, "files")
	if !l.guarded() {
		l.netrcFile = netrcFile(options.Env)
	}
	switch format := l.archiveFormat(); {
	case l.getter == "git":
		revision, err = l.getGit(ctx, options, dir)
	case format != "":
		revision, err = l.getArchive(ctx, options.Known, format, dir)
	default:
		return l.getNamed(ctx, options, pages)
	}
	return dir, revision, err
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
func (l Location) getNamed(ctx context.Context, options FetchOptions, pages int) (string, Revision, error) {
	if pages == maxPages {
		return "", Revision{}, fmt.Errorf("more than %d pages lead to one another", maxPages)
	}
	next, err := l.readPage(ctx)
	if err != nil {
		return "", Revision{}, err
	}
	// The page may name another package tomorrow, with the same ETag.
	options.Known = ""
	dir, _, err := next.get(ctx, options, pages+1)
	if err != nil || next.Subdir == "" {
		return dir, Revision{}, err
	}
	inside, err := folderIn(dir, next.Subdir)
	return inside, Revision{}, err
}

// folderIn finds the folder that a pattern names, which no link may take outside dir.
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
	return match, err
}

// checkTimeout is how long to wait for word of a change, given a copy to use
// in its place.
func (l Location) checkTimeout(known string) time.Duration {
	if known == "" {
		return 0
	}
	return l.client.options.StallTimeout
}

// host names the location in an outage.
func (l Location) host() string { return cmp.Or(l.url.Host, l.url.Path) }
