package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// strayAfter is how old records with no archive must be to count as stray.
// Another machine uploads an archive after its records.
const strayAfter = time.Hour

// noteLife is how long a note outlasts its last change. It is long, because a
// unit's stamp is what stops an unasked init that lacks its -backend-config.
const noteLife = 90 * 24 * time.Hour

// tidy removes the small files that would otherwise pile up.
func (c *Cache) tidy(ctx context.Context) error {
	for _, from := range c.shelves() {
		if err := errors.Join(c.removeStrayRecords(ctx, from), c.removeStrayModules(ctx, from)); err != nil {
			return fmt.Errorf("removing stray records: %w", err)
		}
	}
	trees, _ := os.ReadDir(c.localPath("links"))
	for _, tree := range trees {
		if digest, err := registry.ParseDigest(tree.Name()); err == nil {
			c.forgetDeadLinks(digest)
		}
	}
	c.removeIdleLocks()
	c.removeOldNotes()
	return nil
}

// removeStrayRecords removes old pins and version lists that have no package
// beside or below them, and the leases of replicas that were killed.
func (c *Cache) removeStrayRecords(ctx context.Context, from shelf) error {
	var old []string
	occupied := map[string]bool{}
	for _, folder := range []string{providersFolder, leasesFolder} {
		err := listAll(ctx, from, folder, func(info storage.Info) {
			if s, _, isSlot := parseSlotKey(info.Key); isSlot {
				occupied[packageFolder(s.via, s.pkg)], occupied[providerFolder(s.via, s.pkg.Provider)] = true, true
			} else if name := path.Base(info.Key); (name == pinName || name == listName || folder == leasesFolder) && c.now().Sub(info.Modified) > strayAfter {
				old = append(old, info.Key)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, key := range old {
		if !occupied[path.Dir(key)] {
			if err := from.Delete(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgetDeadLinks leaves a tree that is held alone: a link is recorded before it is made.
func (c *Cache) forgetDeadLinks(digest registry.Digest) {
	release, unused := c.claimUnused(digest)
	defer release()
	records, _ := os.ReadDir(c.linksDir(digest))
	for _, record := range records {
		file := filepath.Join(c.linksDir(digest), record.Name())
		if link, err := os.ReadFile(file); unused && err == nil && !sameFile(string(link), c.treeDir(digest)) {
			_ = os.Remove(file) // it only costs a look each time
		}
	}
}

// removeStrayModules removes the records whose archive is gone, and old version
// lists that have no record below them.
func (c *Cache) removeStrayModules(ctx context.Context, from shelf) error {
	stock, err := surveyModules(ctx, from)
	if err != nil {
		return err
	}
	occupied := map[string]bool{}
	for _, m := range stock.records {
		if _, held := stock.archives[m.Digest]; held || !lacksArchive(ctx, from, m.key()) {
			occupied[path.Dir(path.Dir(m.key()))] = true
		} else if err := from.Delete(ctx, m.key()); err != nil {
			return err
		}
	}
	for _, list := range stock.lists {
		if !occupied[path.Dir(list.Key)] && c.now().Sub(list.Modified) > strayAfter {
			if err := from.Delete(ctx, list.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

// lacksArchive looks at a module's record again: a fetch or an import may have
// given it an archive since the listing.
func lacksArchive(ctx context.Context, from shelf, key string) bool {
	var m Module
	if raw, err := readAll(ctx, from, key); err != nil || json.Unmarshal(raw, &m) != nil {
		return false
	}
	_, err := from.Stat(ctx, m.archiveKey())
	return errors.Is(err, fs.ErrNotExist)
}

// removeIdleLocks removes the lock files that holds and killed processes leave.
func (c *Cache) removeIdleLocks() {
	for _, file := range c.olderThan(strayAfter, "locks") {
		if lock, err := tryLock(file, false); err == nil {
			lock.release()
		}
	}
}

// removeOldNotes removes what others keep in [Cache.Local] about units, estates
// and clients that are long gone. A server's keys and certificate stay.
func (c *Cache) removeOldNotes() {
	for _, folder := range []string{"clients", "hints", "outputs", "runs", "stamps"} {
		for _, note := range c.olderThan(noteLife, folder) {
			_ = removeAll(note) // the next prune tries again
		}
	}
}

// olderThan lists what has not changed for so long in a folder of v1/local.
func (c *Cache) olderThan(age time.Duration, folder string) (paths []string) {
	entries, _ := os.ReadDir(c.localPath(folder))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && c.now().Sub(info.ModTime()) > age {
			paths = append(paths, c.localPath(folder, entry.Name()))
		}
	}
	return paths
}
