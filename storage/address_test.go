package storage

import (
	"slices"
	"strings"
	"testing"
)

func FuzzParseAddress(f *testing.F) {
	for _, seed := range []string{"s3://bucket", " S3://bucket/a/b/ ", "s3://bucket/../x", "s3://", "s3://a:b@c", "bucket", "gs://bucket/a//b", "azblob://container/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseAddress(text)
		bucket, prefix := at.bucket, at.prefix
		if err == nil && (bucket == "" || checkKey(prefix+"key") != nil || slices.Contains(strings.Split(prefix, "/"), "..")) {
			t.Errorf("%q gave bucket %q and prefix %q", text, bucket, prefix)
		}
	})
}
