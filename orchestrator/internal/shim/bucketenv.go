package shim

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/storage"
)

// bucketPrefix marks the variables with which exec opened its bucket. Shims
// need that copy, as Terragrunt often gives each unit another account's credentials.
const bucketPrefix = "TFCACHE_SHIM_"

// cloudVariables has, by a bucket's scheme, how the variables begin that its library reads.
var cloudVariables = map[string][]string{
	"s3":     {"AWS_"},
	"gs":     {"GOOGLE_", "GCE_METADATA_", "STORAGE_EMULATOR_HOST="},
	"azblob": {"AZURE_", "IDENTITY_", "MSI_"},
}

// pathVariables may be relative to exec's folder, which is seldom a shim's.
var pathVariables = []string{
	"AWS_CA_BUNDLE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
	"GOOGLE_APPLICATION_CREDENTIALS", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_CONFIG_DIR", "AZURE_FEDERATED_TOKEN_FILE",
}

// variablesOf returns the entries of env that are for the bucket's cloud.
func variablesOf(bucket storage.Options, env []string) []string {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(bucket.URL)), ":")
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return !slices.ContainsFunc(cloudVariables[scheme], func(start string) bool { return strings.HasPrefix(entry, start) })
	})
}

// WithBucketEnv returns env with a marked copy of this process's variables for the bucket.
func WithBucketEnv(env client.Env, bucket storage.Options) client.Env {
	env, _ = SplitBucketEnv(env)
	if bucket.URL == "" {
		return env
	}
	own := client.Env(os.Environ())
	if bucket.AccessKey != "" {
		own = own.Without("AWS_SESSION_TOKEN").With("AWS_ACCESS_KEY_ID", bucket.AccessKey).With("AWS_SECRET_ACCESS_KEY", bucket.SecretKey)
	}
	for _, entry := range variablesOf(bucket, own) {
		if name, value, _ := strings.Cut(entry, "="); value != "" && slices.Contains(pathVariables, name) {
			if path, err := filepath.Abs(value); err == nil {
				entry = name + "=" + path
			}
		}
		env = append(env, bucketPrefix+entry)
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

// UseBucketEnv replaces this process's variables for the bucket with those of exec.
func UseBucketEnv(bucket storage.Options, ofExec []string) (err error) {
	for _, entry := range variablesOf(bucket, os.Environ()) {
		name, _, _ := strings.Cut(entry, "=")
		err = errors.Join(err, os.Unsetenv(name))
	}
	for _, entry := range ofExec {
		name, value, _ := strings.Cut(entry, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
