package storage

import (
	"slices"
	"strings"
	"testing"
)

// This only lists the sources: no test may ask a role for keys.
func TestCredentialSourcesKeepAWSsOrder(t *testing.T) {
	for setting, want := range map[string]string{
		"":                                  "the shared files, the instance's role",
		"AWS_EC2_METADATA_DISABLED=True":    "the shared files",
		"AWS_PROFILE=ci":                    `the profile "ci"`,
		"AWS_WEB_IDENTITY_TOKEN_FILE=token": "the web identity",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/": "the shared files, the container's role",
	} {
		name, value, _ := strings.Cut(setting, "=")
		var got []string
		for _, source := range credentialSources(func(key string) string { return map[string]string{name: value}[key] }, nil) {
			got = append(got, source.name)
		}
		if strings.Join(got, ", ") != "the environment, "+want {
			t.Errorf("with %q: %q", setting, got)
		}
	}
}

func FuzzParseBucketURL(f *testing.F) {
	for _, seed := range []string{"s3://bucket", " S3://bucket/a/b/ ", "s3://bucket/../x", "s3://", "s3://a:b@c", "bucket", "s3://bucket/a//b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bucket, prefix, err := parseBucketURL(text)
		if err == nil && (bucket == "" || checkKey(prefix+"key") != nil || slices.Contains(strings.Split(prefix, "/"), "..")) {
			t.Errorf("%q gave bucket %q and prefix %q", text, bucket, prefix)
		}
	})
}
