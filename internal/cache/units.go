package cache

import (
	"path/filepath"
	"slices"
	"strings"
)

// Units lists the folders of the units on this machine that link a package. For
// a unit that has its data folder elsewhere, it gives that folder.
func (c *Cache) Units(entry Entry) (dirs []string) {
	pkg := entry.Package
	// Packages with the same bytes share a tree, and so its links.
	below := string(filepath.Separator) + filepath.Join("providers", pkg.Provider.String(), pkg.Version.String(), pkg.Platform.String())
	for _, link := range c.Links(entry.Digest) {
		if dir, ok := strings.CutSuffix(link, below); ok {
			dirs = append(dirs, strings.TrimSuffix(dir, string(filepath.Separator)+".terraform"))
		}
	}
	return slices.Compact(dirs)
}
