// Package minio starts a real MinIO on loopback for a test, with static keys.
package minio

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	miniogo "github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/relay"
	"github.com/tfcache/tfcache/internal/testbed/tools"
	"github.com/tfcache/tfcache/storage"
)

// The server's keys, and the name of the key that it encrypts with.
const (
	AccessKey = "tfcache-test"
	SecretKey = "tfcache-test-secret"
	KMSKey    = "test-key"
)

// Server is a running MinIO. Starting one takes a second or two, so let subtests
// share it, each with its own [Bucket].
type Server struct {
	// Client goes straight to the server, for a test to look or meddle.
	Client *miniogo.Client
	direct *url.URL
}

// Start runs a MinIO until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	program := testbed.Tool(t, tools.MinIO)
	var output string
	// Another test may take the port before MinIO does.
	for range 5 {
		dir, address := testbed.TempDir(t), testbed.FreeAddress(t)
		command := exec.Command(program, "server", "--quiet", "--address", address, filepath.Join(dir, "data"))
		command.Env = []string{
			"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on",
			"MINIO_KMS_SECRET_KEY=" + KMSKey + ":" + base64.StdEncoding.EncodeToString(make([]byte, 32)),
		}
		process := testbed.Start(t, command)
		client, err := miniogo.New(address, &miniogo.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), MaxRetries: 1})
		testbed.Must(t, err)
		if ready(t, process, client) {
			return &Server{Client: client, direct: client.EndpointURL()}
		}
		output = process.Output()
	}
	t.Fatalf("MinIO did not start:\n%s", output)
	return nil
}

func ready(t testing.TB, process *testbed.Process, client *miniogo.Client) (up bool) {
	testbed.Until(t, "MinIO to start", func() bool {
		select {
		case <-process.Done():
			return true
		default:
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			_, err := client.ListBuckets(ctx)
			up = err == nil
			return up
		}
	})
	return up
}

// Bucket is a new, empty bucket, behind a relay of its own that can fail.
type Bucket struct {
	*relay.Relay
	Name string
	// URL is for --storage. It has the prefix "cache".
	URL string
}

// Bucket makes a bucket.
func (s *Server) Bucket(t testing.TB) *Bucket {
	t.Helper()
	name := "b-" + strings.ToLower(rand.Text()[:12])
	testbed.Must(t, s.Client.MakeBucket(t.Context(), name, miniogo.MakeBucketOptions{}))
	return &Bucket{Relay: relay.Start(t, s.direct), Name: name, URL: "s3://" + name + "/cache"}
}

// Env gives a program the keys, and keeps it from looking for any others.
func (b *Bucket) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_EC2_METADATA_DISABLED=true"}
}

// Flags are tfcache's for this bucket.
func (b *Bucket) Flags() []string { return []string{"--storage", b.URL, "--s3-endpoint", b.Endpoint} }

// Options are for [storage.OpenS3].
func (b *Bucket) Options() storage.S3Options {
	return storage.S3Options{URL: b.URL, Endpoint: b.Endpoint, AccessKey: AccessKey, SecretKey: SecretKey}
}

// Open connects to the bucket.
func (b *Bucket) Open(t testing.TB) *storage.S3 {
	t.Helper()
	store, err := storage.OpenS3(t.Context(), b.Options())
	testbed.Must(t, err)
	return store
}
