package upkeep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// Client is a stored archive of OpenTofu or Terraform.
type Client struct {
	layout.ClientArchive
	// TreeSize is 0 if it is not unpacked.
	Size, TreeSize int64
	LastUse        time.Time
}

// Clients lists the stored clients, in order of product, version and platform. If
// the bucket fails, it returns what the disk has along with the error.
func Clients(ctx context.Context, c *cache.Cache) (listed []Client, err error) {
	found, used := map[layout.ClientArchive]storage.Info{}, map[string]time.Time{}
	for _, tier := range c.Store.Tiers() {
		files, listErr := listClientFiles(ctx, tier)
		err = cmp.Or(err, listErr)
		maps.Copy(found, files.archives)
		for _, info := range files.others {
			used[info.Key] = store.Later(used[info.Key], info.Modified)
		}
	}
	for id, info := range found {
		tree, _ := c.Trees.Describe(ctx, id.Digest)
		listed = append(listed, Client{id, info.Size, tree.Size, cmp.Or(used[layout.UsedBeside(info.Key)], info.Modified)})
	}
	slices.SortFunc(listed, func(a, b Client) int {
		return cmp.Or(clientrelease.Compare(a.Archive, b.Archive), cmp.Compare(a.Key(), b.Key()))
	})
	return listed, err
}

// clientFiles are the clients' files in one tier.
type clientFiles struct {
	archives map[layout.ClientArchive]storage.Info
	evidence map[clientrelease.Release]storage.Info
	others   []storage.Info
}

func listClientFiles(ctx context.Context, tier storage.Blobs) (clientFiles, error) {
	files := clientFiles{archives: map[layout.ClientArchive]storage.Info{}, evidence: map[clientrelease.Release]storage.Info{}}
	err := store.ListAll(ctx, tier, func(info storage.Info) {
		id, isArchive := layout.ParseClientKey(info.Key)
		switch release, inRelease := layout.ParseClientRelease(info.Key); {
		case isArchive:
			files.archives[id] = info
		case inRelease && info.Key == layout.ClientEvidence(release):
			files.evidence[release] = info
		default:
			files.others = append(files.others, info)
		}
	}, layout.Clients)
	return files, err
}

// OpenClient is [OpenArchive] for a client.
func OpenClient(ctx context.Context, c *cache.Cache, id layout.ClientArchive) (clients.Record, *os.File, error) {
	what := "the archive or evidence of " + id.Archive.String()
	evidence, err := c.Clients.StoredEvidence(ctx, c.Store.Reader, id.Archive.Release)
	record := clients.Record{Archive: id.Archive, Evidence: evidence}
	if err != nil || record.Digest() != id.Digest {
		return record, nil, notStored(ctx, what, err)
	}
	file, err := openBlob(ctx, c, id.Key(), id.Digest, what)
	return record, file, err
}

// clientsIn returns the clients whose archives are among some files.
func clientsIn(files []storage.Info) (archives []clientrelease.Archive) {
	for _, file := range files {
		if id, ok := layout.ParseClientKey(file.Key); ok && !slices.Contains(archives, id.Archive) {
			archives = append(archives, id.Archive)
		}
	}
	return archives
}

// removeStrayClientEvidence removes old evidence that has no archive beside it. The two
// lists of releases stay, as they keep each range to the release that it has.
func removeStrayClientEvidence(ctx context.Context, tier storage.Blobs, now time.Time) error {
	files, err := listClientFiles(ctx, tier)
	if err != nil {
		return err
	}
	occupied := map[string]bool{}
	for id := range files.archives {
		occupied[path.Dir(layout.ClientEvidence(id.Archive.Release))] = true
	}
	return removeIfStray(ctx, tier, slices.Collect(maps.Values(files.evidence)), occupied, now)
}

func (n Name) matchesClient(r clientrelease.Release) bool {
	return n.client == r.Product && n.hasVersion(r.Version.String())
}

// checkClients checks one tier's clients.
func (a *auditor) checkClients(ctx context.Context, tier storage.Blobs) error {
	files, err := listClientFiles(ctx, tier)
	if err != nil {
		return err
	}
	for _, info := range files.others {
		if err := a.checkDocument(ctx, tier, info.Key); err != nil {
			return err
		}
	}
	reported := map[clientrelease.Release]bool{}
	for id := range files.archives {
		release := id.Archive.Release
		// The evidence is read first, as a prune removes it last.
		evidence, problem, err := a.readClientEvidence(ctx, tier, release)
		if err != nil {
			return err
		}
		damage := Damage{Client: id, key: id.Key(), tier: tier}
		if problem == "" && evidence.Digests(release)[id.Archive] != id.Digest {
			a.report(damage, "its maker's checksums do not name its archive")
			continue
		}
		err = a.checkBlob(ctx, damage, id.Digest)
		if store.Failure(err) != nil {
			return err
		}
		if err == nil && problem != "" && !reported[release] {
			reported[release], damage.key = true, layout.ClientEvidence(release)
			a.report(damage, problem)
		}
	}
	return nil
}

// readClientEvidence returns one tier's evidence, or what is wrong with it.
func (a *auditor) readClientEvidence(ctx context.Context, tier storage.Blobs, r clientrelease.Release) (evidence clientrelease.Evidence, problem string, _ error) {
	raw, err := store.ReadAll(ctx, tier, layout.ClientEvidence(r))
	if err != nil {
		return evidence, "its evidence is missing", store.Failure(err)
	}
	err = store.ErrUnreadable
	if json.Unmarshal(raw, &evidence) == nil {
		err = a.Clients.Verify(r, evidence)
	}
	if err != nil {
		problem = "its evidence does not hold: " + err.Error()
	}
	return evidence, problem, nil
}

// countClients completes an audit: it counts the clients, and names the owner of
// each damaged tree that is a client's.
func (a *auditor) countClients(ctx context.Context) (int, error) {
	listed, err := Clients(ctx, a.Cache)
	for i, damage := range a.damage {
		at := slices.IndexFunc(listed, func(c Client) bool { return c.Digest == damage.archive.Digest })
		if damage.tree && at >= 0 {
			a.damage[i].Client = listed[at].ClientArchive
		}
	}
	return len(listed), err
}

// repairClient mends a client's evidence, archive or tree. Opening the archive passes
// over every damaged copy of the first two, and leaves sound ones on the disk.
func (r repairer) repairClient(ctx context.Context, d Damage) error {
	id := d.Client
	from, err := r.clientSource(id.Archive.Product)
	if err != nil {
		return err
	}
	release := r.Store.Locks.Hold(ctx, id.Digest)
	defer release()
	opened, err := r.Clients.Open(ctx, from, id.Archive)
	if err == nil && opened.Digest != id.Digest {
		err = errors.Join(cache.ErrRepublished, opened.Close())
	}
	switch {
	case errors.Is(err, cache.ErrNotCached):
		return remedy.Add(errors.New("it must be fetched again"), "repair it without --offline, or import it again")
	case errors.Is(err, registry.ErrNotFound), errors.Is(err, cache.ErrRepublished):
		lost := fmt.Errorf("%w, and cannot be fetched again: %w", ErrBeyondRepair, err)
		return errors.Join(lost, d.tier.Delete(ctx, id.Key()), r.Trees.Remove(ctx, id.Digest))
	case err != nil:
		return err
	case d.tree:
		_, err = r.Trees.Rebuild(ctx, func() (*os.File, registry.Digest, error) { return opened.File, id.Digest, nil })
		return err
	}
	return errors.Join(opened.Close(), r.Store.UploadNow(ctx, d.key))
}

// clientSource returns the source of the maker's registry, which has its releases too.
func (r repairer) clientSource(product clientrelease.Product) (clientrelease.Source, error) {
	sources, err := r.sourcesOf(tfaddr.Provider{Hostname: product.Registry(), Namespace: string(product), Type: product.Command()})
	for _, candidate := range sources {
		if from, ok := candidate.(clientrelease.Source); ok {
			return from, nil
		}
	}
	return nil, cmp.Or(err, errNoRoute)
}
