package settings

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

const (
	// fetchTimeout is under the minute after which a folder counts as abandoned.
	fetchTimeout = 45 * time.Second
	fetchPrefix  = ".tfcache-fetching-"
)

var (
	remoteAddress = regexp.MustCompile(`^([a-z0-9]+::|[a-z][a-z0-9+]+://|git@|github\.com/|gitlab\.com/|bitbucket\.org/)`)
	urlInAddress  = regexp.MustCompile(`(?s)[a-z][a-z0-9+]+://.*`)
	spaceInQuery  = regexp.MustCompile(`\?.*\s`)
)

// fetch returns the file at a path or a go-getter address, and a name for it
// that is safe to log.
func fetch(ctx context.Context, address string) (name string, text []byte, err error) {
	name, path := redact.Address(address), address
	if remoteAddress.MatchString(address) {
		dir, err := atomicfile.TempDir(os.TempDir(), fetchPrefix)
		if err != nil {
			return "", nil, err
		}
		defer os.RemoveAll(dir)
		if path, err = download(ctx, address, filepath.Join(dir, "config")); err != nil {
			return "", nil, fmt.Errorf("cannot fetch the config file %s: %s", name, redact.Text(err.Error()))
		}
	}
	if text, err = userfile.ReadText(path, userfile.Settings); err != nil {
		err = remedy.Add(fmt.Errorf("cannot read the config file %s: %w", name, userfile.Cause(err)), "check --config")
	}
	return name, text, err
}

// download fetches one file, or for "repository//path/to/file" the repository,
// and returns where the file is.
func download(ctx context.Context, address, target string) (string, error) {
	// The library's errors for such an address quote pieces of it, password and all.
	if _, err := url.Parse(urlInAddress.FindString(address)); err != nil || spaceInQuery.MatchString(address) {
		return "", remedy.Add(errors.New("it is not a valid URL"), "percent-encode the special characters in its password and query")
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	source, inside := getter.SourceDirSubdir(address)
	web := &getter.HttpGetter{Netrc: true, XTerraformGetDisabled: true, DoNotCheckHeadFirst: true}
	client := &getter.Client{
		Ctx: ctx, Src: source, Dst: target, Mode: getter.ClientModeDir, DisableSymlinks: true,
		// A client keeps a pointer to itself in its getters, so they cannot be shared.
		Getters: map[string]getter.Getter{
			"git": &getter.GitGetter{}, "s3": &getter.S3Getter{}, "gcs": &getter.GCSGetter{}, "http": web, "https": web,
		},
	}
	if inside == "" {
		if strings.HasPrefix(address, "git") {
			return "", errors.New("name the file in the repository after a double slash, like repo.git//tfcache-server.hcl")
		}
		client.Mode, web.MaxBytes = getter.ClientModeFile, int64(userfile.Settings)+1
	} else if !filepath.IsLocal(inside) {
		return "", fmt.Errorf("%q is outside the repository", inside)
	}
	return filepath.Join(target, inside), client.Get()
}
