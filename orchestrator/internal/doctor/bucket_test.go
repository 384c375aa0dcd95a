package doctor

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/clouds"
	"github.com/tfcache/tfcache/storage"
)

func TestBucketFindings(t *testing.T) {
	clouds.Each(t, func(t *testing.T, cloud clouds.Cloud) {
		bucket := cloud.Bucket(t)
		finds := func(url string, level Level, words string) {
			t.Helper()
			e := &examination{Options: Options{Storage: storage.Options{URL: url}}}
			e.checkBucket(t.Context())
			concludes(t, e, level, words)
		}
		clouds.Setenv(t, bucket.Env...)
		finds(bucket.URL, OK, "answers; ")
		finds(cloud.Scheme+"://no-such-bucket", Problem, "no-such-bucket")
		if bucket.WrongKey != "" {
			clouds.Setenv(t, bucket.WrongKey)
			finds(bucket.URL, Problem, "key")
			return
		}
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
		finds(bucket.URL, OK, "no credentials to sign with")
		bucket.SetDown(true)
		finds(bucket.URL, Problem, "unavailable")
	})
}
