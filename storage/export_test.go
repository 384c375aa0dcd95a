package storage

import (
	"context"
	"net/http"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// NewClient makes a bucket's client with a test's keys and transport.
func NewClient(ctx context.Context, options S3Options, bucket string, keys *credentials.Credentials, transport http.RoundTripper) (*minio.Core, error) {
	at, err := readAWSSettings(ctx).locate(options, bucket)
	if err != nil {
		return nil, err
	}
	return at.newClient(keys, transport)
}
