package cache

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/registry"
)

func (c *Cache) linksDir(digest registry.Digest) string { return c.localPath("links", digest.String()) }

// Linked records that the path link leads to a tree, so that pruning spares the
// tree for as long as it does. A cache that cannot be written to cannot be pruned
// either, so there it does nothing.
func (c *Cache) Linked(tree Tree, link string) error {
	link, err := filepath.Abs(link)
	if err != nil {
		return err
	}
	record := filepath.Join(c.linksDir(tree.Digest), fingerprint(link))
	if known, err := os.ReadFile(record); err == nil && string(known) == link {
		return nil
	}
	// The tree is held meanwhile, so no prune acts on a half-written record.
	if err = os.MkdirAll(filepath.Dir(record), 0o700); err == nil {
		err = os.WriteFile(record, []byte(link), 0o600)
	}
	if unwritable(err) {
		return nil
	}
	return c.diskError(err)
}

// links lists the recorded paths that still lead to a digest's tree.
func (c *Cache) links(digest registry.Digest) (links []string) {
	records, _ := os.ReadDir(c.linksDir(digest))
	for _, record := range records {
		link, err := os.ReadFile(filepath.Join(c.linksDir(digest), record.Name()))
		if err == nil && sameFile(string(link), c.treeDir(digest)) {
			links = append(links, string(link))
		}
	}
	slices.Sort(links)
	return links
}

// Units lists the folders of the units on this machine that link a package. For
// a unit that has its data folder elsewhere, it gives that folder.
func (c *Cache) Units(entry Entry) (dirs []string) {
	pkg := entry.Package
	// Packages with the same bytes share a tree, and so its links.
	below := string(filepath.Separator) + filepath.Join("providers", pkg.Provider.String(), pkg.Version.String(), pkg.Platform.String())
	for _, link := range c.links(entry.Digest) {
		if dir, ok := strings.CutSuffix(link, below); ok {
			dirs = append(dirs, strings.TrimSuffix(dir, string(filepath.Separator)+".terraform"))
		}
	}
	return slices.Compact(dirs)
}
