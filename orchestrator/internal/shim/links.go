package shim

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/tf/datadir"
)

// Links returns the provider folders in a data folder that are tfcache's
// concern: links to a cache's tree, and links to nothing.
func Links(dataDir string) (links []string, dangling bool) {
	for _, path := range providerFolders(dataDir) {
		if _, err := os.Stat(path); err != nil || leadsToTree(path) {
			links, dangling = append(links, path), dangling || err != nil
		}
	}
	return links, dangling
}

func leadsToTree(path string) bool {
	target, _ := os.Readlink(path)
	return filepath.Base(filepath.Dir(target)) == "trees"
}

// providerFolders lists providers/<host>/<namespace>/<type>/<version>/<platform>.
func providerFolders(dataDir string) []string {
	top := datadir.Dir(dataDir).Providers()
	paths, _ := fs.Glob(os.DirFS(top), "*/*/*/*/*_*")
	for i, path := range paths {
		paths[i] = filepath.Join(top, path)
	}
	return paths
}
