// Package clouds runs one test on a bucket of each kind: MinIO for S3,
// fake-gcs-server for Google Cloud Storage, and Azurite for Azure.
package clouds

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/azurite"
	"github.com/tfcache/tfcache/internal/testbed/fakegcs"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/relay"
	"github.com/tfcache/tfcache/storage"
)

// Cloud is a running server.
type Cloud struct {
	// Scheme is that of its buckets' URLs.
	Scheme string
	// Bucket makes a new, empty one.
	Bucket func(testing.TB) *Bucket
}

// Bucket is behind a relay of its own that can fail.
type Bucket struct {
	*relay.Relay
	// URL is for --storage.
	URL string
	// Env leads a program to the relay, with credentials that can sign URLs.
	Env []string
	// WrongKey is a variable that makes the server refuse, or empty if it checks none.
	WrongKey string
}

// Each runs a subtest for each cloud.
func Each(t *testing.T, test func(*testing.T, Cloud)) {
	t.Run("S3", func(t *testing.T) { test(t, S3(t)) })
	t.Run("GCS", func(t *testing.T) { test(t, GCS(t)) })
	t.Run("Azure", func(t *testing.T) { test(t, Azure(t)) })
}

// S3 starts MinIO.
func S3(t testing.TB) Cloud {
	server := minio.Start(t)
	return Cloud{"s3", func(t testing.TB) *Bucket {
		b := server.Bucket(t)
		return &Bucket{b.Relay, b.URL, append(b.Env(), "AWS_ENDPOINT_URL_S3="+b.Endpoint), "AWS_SECRET_ACCESS_KEY=wrong-secret"}
	}}
}

// GCS starts fake-gcs-server.
func GCS(t testing.TB) Cloud {
	server := fakegcs.Start(t)
	return Cloud{"gs", func(t testing.TB) *Bucket {
		b := server.Bucket(t)
		return &Bucket{b.Relay, b.URL, append(b.Env(), "GOOGLE_APPLICATION_CREDENTIALS="+fakegcs.KeyFile(t, b.Endpoint)), ""}
	}}
}

// Azure starts Azurite.
func Azure(t testing.TB) Cloud {
	server := azurite.Start(t)
	return Cloud{"azblob", func(t testing.TB) *Bucket {
		b := server.Bucket(t)
		return &Bucket{b.Relay, b.URL, b.Env(), "AZURE_STORAGE_KEY=d3Jvbmcta2V5"}
	}}
}

// Setenv sets variables, written NAME=VALUE, until the test ends. That test cannot be parallel.
func Setenv(t testing.TB, env ...string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// Open connects to the bucket from this process, by way of [Setenv].
func (b *Bucket) Open(t testing.TB) storage.Bucket {
	t.Helper()
	Setenv(t, b.Env...)
	bucket, err := storage.Open(t.Context(), storage.Options{URL: b.URL})
	testbed.Must(t, err)
	return bucket
}
