package upkeep

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
)

// Each command starts with an empty folder, so only the bucket can be its source.
func TestEveryCommandWorksOnABucket(t *testing.T) {
	t.Parallel()
	bed, bucket := testbed.New(t), minio.Start(t).Bucket(t)
	fresh := func() testbed.Shell {
		return elsewhere(t, bed.With(bucket.Env()...).With("TFCACHE_STORAGE="+bucket.URL, "TFCACHE_S3_ENDPOINT="+bucket.Endpoint))
	}
	first := bed.OK("tfcache", "export", "bundle.tar", "acme/gadget", "hashicorp/time").Stdout
	bed.Registry.Reset()
	fresh().OK("tfcache", "import", "bundle.tar", "--sha256", first)
	holds(t, fresh(), "gadget 1.10.0", "time 0.14.0")
	says(t, fresh().Run("tfcache", "verify"), 0, "2 packages")
	says(t, fresh().Run("tfcache", "doctor"), 0, bucket.URL+" answers")
	says(t, fresh().Run("tfcache", "export", "bundle.tar", "--all"), 0, strings.TrimSpace(first))
	bed.Write("a/main.tf", unit("acme/gadget"))
	fresh().OK("tfcache", "run", "--offline", "--", "init")
	noRequests(t, bed)

	// A server's bound on its folder, in a shared setting, is not one on the bucket.
	fresh().With("TFCACHE_MAX_SIZE=1").OK("tfcache", "prune", "--older-than", "30d")
	holds(t, fresh(), "gadget 1.10.0", "time 0.14.0")
	fresh().OK("tfcache", "prune", "--max-size", "1")
	holds(t, fresh())
}
