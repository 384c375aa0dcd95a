// Package buckets tests the built program and real clients on a bucket of each cloud.
package buckets

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
)

func TestOnEachCloud(t *testing.T) {
	clouds.Each(t, func(t *testing.T, cloud clouds.Cloud) {
		t.Run("commands share a bucket", func(t *testing.T) { commands(t, cloud.Bucket(t)) })
		t.Run("replicas redirect to a bucket", func(t *testing.T) { redirects(newFleet(t, cloud.Bucket(t))) })
		if cloud.Scheme == "s3" {
			t.Run("who cannot follow is served", func(t *testing.T) { fallbacks(newFleet(t, cloud.Bucket(t))) })
		}
	})
}

func has(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

// commands gives each command an empty cache folder, so that only the bucket joins them.
func commands(t *testing.T, bucket *clouds.Bucket) {
	bed := testbed.New(t)
	bed.Shell = bed.With(bucket.Env...)
	for _, entry := range bucket.Env {
		if key, ok := strings.CutPrefix(entry, "GOOGLE_APPLICATION_CREDENTIALS="); ok {
			relative, err := filepath.Rel(bed.Dir, key)
			testbed.Must(t, err)
			bed.Shell = bed.With("GOOGLE_APPLICATION_CREDENTIALS=" + relative)
		}
	}
	tfcache := func(command string, args ...string) string {
		t.Helper()
		fresh := bed.With("TFCACHE_CACHE_DIR=" + testbed.TempDir(t))
		return fresh.OK("tfcache", append([]string{command, "--storage", bucket.URL}, args...)...).Output()
	}
	bed.Write("app/main.tf", testbed.LocalBackend+testbed.Requires("acme/gadget 1.0.0"))
	tfcache("warm")
	tfcache("lock")
	tfcache("run", "--", "init")
	testbed.Must(t, os.RemoveAll(bed.Path("app/.terraform")))
	// A unit's own credentials are not the bucket's.
	tfcache("exec", "--offline", "--", "sh", "-c",
		"cd app; AWS_SECRET_ACCESS_KEY=own AZURE_STORAGE_KEY=b3du GOOGLE_APPLICATION_CREDENTIALS=own.json tofu init")
	testbed.Must(t, os.RemoveAll(bed.Path("app/.terraform")))
	bed.OK("tfcache", "shims", "install")
	bed.With("TFCACHE_STORAGE="+bucket.URL, "TFCACHE_OFFLINE=true").OK(filepath.Join(bed.Home, ".local/share/tfcache/shims/tofu"), "-chdir=app", "init")
	if got := bed.Registry.Downloads("acme/gadget", "1.0.0"); got != 1 {
		t.Errorf("it was downloaded %v times", got)
	}
	has(t, tfcache("ls"), "acme/gadget")
	tfcache("verify")
	tfcache("export", "bundle", "--all")
	tfcache("prune", "acme/gadget")
	if listed := tfcache("ls"); strings.Contains(listed, "acme/gadget") {
		t.Errorf("after a prune: %s", listed)
	}
	tfcache("import", "bundle")
	has(t, tfcache("ls"), "acme/gadget")
}
