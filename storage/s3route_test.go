package storage_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	miniogo "github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/storage"
)

// toLoopback sends every request to one address, under the host that it was signed for.
type toLoopback struct{ address, lastHost string }

func (l *toLoopback) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	l.lastHost, r.Host = r.URL.Host, r.URL.Host
	r.URL.Scheme, r.URL.Host = "http", l.address
	return http.DefaultTransport.RoundTrip(r)
}

func TestAServerAcceptsARequestThatWasSignedAgainForItsHost(t *testing.T) {
	t.Parallel()
	const bucket, key, host = "a.dotted.name", "a b/c+d", "s3.eu-east-9.amazonaws.com" // minio-go knows no such region
	server := minio.Start(t)
	testbed.Must(t, server.Client.MakeBucket(t.Context(), bucket, miniogo.MakeBucketOptions{}))
	transport := &toLoopback{address: server.Client.EndpointURL().Host}
	client, err := storage.NewClient(t.Context(), storage.S3Options{Endpoint: host}, bucket, credentials.NewStaticV4(minio.AccessKey, minio.SecretKey, ""), transport)
	testbed.Must(t, err)
	_, err = client.Client.PutObject(t.Context(), bucket, key, strings.NewReader("text"), 4, miniogo.PutObjectOptions{})
	testbed.Must(t, err)
	object, _, _, err := client.GetObject(t.Context(), bucket, key, miniogo.GetObjectOptions{})
	testbed.Must(t, err)
	defer object.Close()
	if text, err := io.ReadAll(object); string(text) != "text" || transport.lastHost != host {
		t.Errorf("read %q from %s: %v", text, transport.lastHost, err)
	}
}
