package modules_test

import (
	"testing"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
)

func TestWorksOfflineWithTheBranchThatAnotherMachineImported(t *testing.T) {
	t.Parallel()
	r, bucket := cachebed.New(t), minio.Start(t).Bucket(t).Open(t)
	shared := func(o *cache.Options) { o.Bucket = bucket }
	importer, runner := r.Open(shared, cachebed.WhenOffline).Cache, r.Open(shared, cachebed.WhenOffline, cachebed.InFolder(t.TempDir())).Cache
	r.ImportBranches(importer, "first", "main", "stable")
	r.BranchIsAt(runner, "main", "first")
	r.ImportBranches(importer, "second", "main")
	r.BranchIsAt(runner, "main", "second")
	r.BranchIsAt(runner, "stable", "first")
}
