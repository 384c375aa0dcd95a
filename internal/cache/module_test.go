package cache

import (
	"bytes"
	"context"
	"iter"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

func (r *rig) branch(name string) registry.Location {
	location, err := r.client.Location("git::https://git.example.test/net.git?ref=" + name)
	testbed.Must(r, err)
	return location
}

// importBranches imports one archive, which follows from the commit, for each branch.
func (r *rig) importBranches(c *Cache, commit string, names ...string) {
	r.Helper()
	dir, archive, intake := r.TempDir(), new(bytes.Buffer), c.Intake()
	defer intake.Discard()
	testbed.Must(r, os.WriteFile(filepath.Join(dir, "main.tf"), []byte("# "+commit), 0o600))
	testbed.Must(r, modulearchive.Pack(archive, dir))
	file, err := intake.Stage(archive)
	testbed.Must(r, err)
	for _, name := range names {
		at := r.branch(name)
		testbed.Must(r, intake.AddModule(Module{Address: at.String(), ID: at.ID(), Revision: commit, Digest: file.Digest}, file))
	}
	testbed.Must(r, intake.Commit(r.Context()))
}

func (r *rig) branchIsAt(c *Cache, name, commit string) {
	r.Helper()
	archive, err := c.ModuleAt(r.Context(), r.branch(name), nil, time.Now())
	testbed.Must(r, err)
	defer archive.Close()
	if archive.Revision != commit {
		r.Errorf("%s is at %s; want %s", name, archive.Revision, commit)
	}
}

func TestWorksOfflineWithTheBranchThatAnotherMachineImported(t *testing.T) {
	t.Parallel()
	r, store := newRig(t), minio.Start(t).Bucket(t).Open(t)
	shared := func(o *Options) { o.Bucket = store }
	importer, runner := r.open(shared, whenOffline).cache, r.open(shared, whenOffline, inFolder(t.TempDir())).cache
	r.importBranches(importer, "first", "main", "stable")
	r.branchIsAt(runner, "main", "first")
	r.importBranches(importer, "second", "main")
	r.branchIsAt(runner, "main", "second")
	r.branchIsAt(runner, "stable", "first")
}

// overtaken is a shelf on which something happens just after one folder is listed.
type overtaken struct {
	shelf
	folder string
	then   func()
}

func (o overtaken) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		if o.shelf.List(ctx, folder)(yield); folder == o.folder {
			o.then()
		}
	}
}

func TestPruneSparesABranchThatIsImportedWhileItLists(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.open(whenOffline).cache
	r.importBranches(c, "first", "main")
	testbed.Must(t, c.removeStrayModules(t.Context(), overtaken{c.disk, moduleArchivesFolder, func() { r.importBranches(c, "second", "main") }}))
	r.branchIsAt(c, "main", "second")

	_, err := c.Prune(t.Context(), downTo(0))
	testbed.Must(t, err)
	r.holdsNo(modulesFolder)
}
