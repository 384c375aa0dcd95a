package cache

import (
	"os"
	"path/filepath"
	"slices"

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

// Links lists the recorded paths that still lead to a digest's tree.
func (c *Cache) Links(digest registry.Digest) (links []string) {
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
