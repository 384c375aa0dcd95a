package cliconfig

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
)

// providersIn lists the providers that a mirror folder holds. It searches each folder once.
func (c *Config) providersIn(dir string) ([]tfaddr.Provider, error) {
	return c.mirrorFolders.Do(context.Background(), dir, func() ([]tfaddr.Provider, error) { return searchMirror(dir) })
}

const versionPattern = `\d+(\.\d+){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?`

var (
	packedName   = regexp.MustCompile(`^` + versionPattern + `_[^_\s]+_[^_\s]+(_.*)?\.zip$`)
	unpackedPath = regexp.MustCompile(`^` + versionPattern + `/[^_\s]+_[^_\s]+$`)
)

// searchMirror lists the providers that have a package in dir, packed or
// unpacked, for any platform. Like the client, it follows a link only where
// that is dir itself or a package.
func searchMirror(dir string) (providers []tfaddr.Provider, err error) {
	root := os.DirFS(dir)
	err = fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		parts := strings.Split(path, "/")
		if err != nil || len(parts) < 4 {
			return err
		}
		provider, badAddress := hostname.Provider(strings.Join(parts[:3], "/"))
		info, dangling := os.Stat(filepath.Join(dir, path))
		if badAddress == nil && dangling == nil && provider.Namespace != tfaddr.LegacyProviderNamespace &&
			isPackage(provider, parts[3:], info.IsDir()) && !slices.Contains(providers, provider) {
			providers = append(providers, provider)
		}
		if len(parts) == 5 && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return providers, err
}

func isPackage(provider tfaddr.Provider, below []string, isDir bool) bool {
	if isDir {
		return unpackedPath.MatchString(strings.Join(below, "/"))
	}
	rest, named := strings.CutPrefix(strings.ToLower(below[0]), "terraform-provider-"+provider.Type+"_")
	return len(below) == 1 && named && packedName.MatchString(rest)
}
