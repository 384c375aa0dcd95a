package cache

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/registry"
)

// Intake is an import under way. Everything is staged and judged first, and
// nothing enters the cache before [Intake.Commit]. It is not for concurrent use.
type Intake struct {
	cache    *Cache
	staged   []staged
	packages []checkedArchive
	modules  []checkedModule
	users    map[string]int // by staged path: those that have yet to take it
}

// StagedFile is a file of an [Intake].
type StagedFile struct {
	Path   string
	Digest registry.Digest
	Size   int64
}

func (f StagedFile) blob() staged { return staged{f.Path, f.Digest, f.Size} }

// Intake begins an import. The caller must Discard it.
func (c *Cache) Intake() *Intake { return &Intake{cache: c, users: map[string]int{}} }

// Stage copies a stream into the cache's workspace.
func (in *Intake) Stage(from io.Reader) (StagedFile, error) {
	blob, err := in.cache.receive(ViaImport, registry.Package{}, copyInto(from))
	if err == nil {
		in.staged = append(in.staged, blob)
	}
	return StagedFile{blob.path, blob.digest, blob.size}, err
}

// AddPackage judges an archive by its evidence, as a download is judged.
func (in *Intake) AddPackage(ctx context.Context, record EvidenceRecord, archive StagedFile) error {
	checked, err := in.cache.checkArchive(ctx, record.Evidence, archive.blob(), nil)
	if err == nil {
		checked.from = record.Via
		in.packages = append(in.packages, checked)
		in.users[archive.Path]++
	}
	return err
}

// checkedModule is a staged module that has passed [Intake.AddModule].
type checkedModule struct {
	record Module
	blob   staged
}

// AddModule checks that a record describes an archive, and that the archive is
// within the limits and reaches nowhere outside its folder.
func (in *Intake) AddModule(m Module, archive StagedFile) error {
	if m.key() == "" || m.Digest != archive.Digest {
		return fmt.Errorf("the record of module %q is not valid", m)
	}
	file, err := os.Open(archive.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := modulearchive.Check(io.NewSectionReader(file, 0, archive.Size)); err != nil {
		return fmt.Errorf("module %q: %w", m, err)
	}
	m.Checked = time.Time{}
	in.modules = append(in.modules, checkedModule{m, archive.blob()})
	in.users[archive.Path]++
	return nil
}

// Commit publishes the packages as imported, in the order given, and waits
// until the bucket has them. After a failure, the same import finishes the job.
func (in *Intake) Commit(ctx context.Context) error {
	c := in.cache
	for _, checked := range in.packages {
		err := ctx.Err()
		if err == nil {
			checked.blob, err = in.take(checked.blob)
		}
		if err != nil {
			return err
		}
		s := slot{ViaImport, checked.evidence.Package, checked.blob.digest}
		if registry.IsRedirect(checked.from) {
			s.via = ViaRedirectedImport
		}
		if signed, ok := c.loadEvidence(ctx, s, bucketAlso); ok && !signed.Mirrored && checked.evidence.Mirrored {
			checked.evidence = signed.Evidence
		}
		if _, err := c.publishArchive(ctx, s.via, checked); err != nil {
			return err
		}
		if err := c.share(ctx, s.keys()...); err != nil {
			return err
		}
	}
	return in.commitModules(ctx)
}

// commitModules moves tags and branches to what was imported. What is cached for
// good stays as it is, unless only the import has its source.
func (in *Intake) commitModules(ctx context.Context) error {
	c := in.cache
	for _, module := range in.modules {
		m, held := c.heldModule(ctx, module.record.key(), func(m Module) bool { return m.Pinned && (m.HasSource || !module.record.HasSource) })
		if !held {
			blob, err := in.take(module.blob)
			if err == nil {
				m, err = c.publishModule(ctx, module.record, blob)
			}
			if err != nil {
				return err
			}
		}
		if err := cmp.Or(ctx.Err(), c.share(ctx, m.archiveKey(), m.key())); err != nil {
			return err
		}
	}
	return nil
}

// take returns a file to publish, which moves it: a copy, if others have the same bytes.
func (in *Intake) take(blob staged) (staged, error) {
	if in.users[blob.path]--; in.users[blob.path] == 0 {
		return blob, nil
	}
	file, err := os.Open(blob.path)
	if err != nil {
		return staged{}, err
	}
	defer file.Close()
	second, err := in.Stage(file)
	return second.blob(), err
}

// Discard removes what was staged and not published.
func (in *Intake) Discard() {
	for _, blob := range in.staged {
		blob.discard()
	}
}
