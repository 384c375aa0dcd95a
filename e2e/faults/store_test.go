//go:build linux

package faults

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/minio"
)

// store gives the settings for a place that is as yet empty.
type store func() (env []string)

func onDisk(*testing.T) store { return func() []string { return nil } }

func onMinIO(t *testing.T) store {
	server := minio.Start(t)
	return func() []string {
		bucket := server.Bucket(t)
		return append(bucket.Env(), "TFCACHE_STORAGE="+bucket.URL, "TFCACHE_S3_ENDPOINT="+bucket.Endpoint)
	}
}
