package shim

import (
	"errors"
	"os"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/storage"
)

// bucketPrefix marks the AWS variables with which exec opened its bucket. Shims
// need that copy, as Terragrunt often gives each unit another account's credentials.
const bucketPrefix = "TFCACHE_SHIM_"

// WithBucketEnv returns env with a marked copy of this process's AWS variables.
func WithBucketEnv(env client.Env, bucket storage.S3Options) client.Env {
	env, _ = SplitBucketEnv(env)
	if bucket.URL == "" {
		return env
	}
	own := client.Env(os.Environ())
	if bucket.AccessKey != "" {
		own = own.Without("AWS_SESSION_TOKEN").With("AWS_ACCESS_KEY_ID", bucket.AccessKey).With("AWS_SECRET_ACCESS_KEY", bucket.SecretKey)
	}
	for _, entry := range own {
		if strings.HasPrefix(entry, "AWS_") {
			env = append(env, bucketPrefix+entry)
		}
	}
	return env
}

// SplitBucketEnv takes the marked variables out of env, and returns them unmarked.
func SplitBucketEnv(env []string) (rest client.Env, bucket []string) {
	for _, entry := range env {
		if own, ok := strings.CutPrefix(entry, bucketPrefix); ok {
			bucket = append(bucket, own)
		} else {
			rest = append(rest, entry)
		}
	}
	return rest, bucket
}

// UseBucketEnv replaces this process's AWS variables with those of exec.
func UseBucketEnv(bucket []string) (err error) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for _, entry := range bucket {
		name, value, _ := strings.Cut(entry, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
