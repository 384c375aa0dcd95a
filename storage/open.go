package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
)

// probeTimeout is how long opening a bucket waits for its first answer.
const probeTimeout = 5 * time.Second

// Options says where a bucket is and how to reach it. All but URL and SkipProbe are
// for S3 alone: the other clouds take their settings from the environment.
type Options struct {
	// URL is "s3://bucket", "gs://bucket" or "azblob://container", and may go on with "/prefix".
	URL string
	// Endpoint is the server's URL. The default is AWS_ENDPOINT_URL_S3, then
	// AWS_ENDPOINT_URL, then the profile's, then AWS's own for the region.
	Endpoint string
	// Region is the bucket's. At AWS the default is that of the environment or the
	// profile, from which a bucket elsewhere is found. Any other server is asked.
	Region string
	// CAFile holds PEM certificates to trust beside the system's. The default is
	// AWS_CA_BUNDLE.
	CAFile string
	// Encryption is the server-side encryption to ask for: "AES256" or "aws:kms".
	// Empty leaves it to the bucket.
	Encryption string
	// KMSKey is the key for "aws:kms", which it implies. Empty is the account's own.
	KMSKey string
	// AccessKey and SecretKey, if set, take the place of AWS's usual sources: the
	// environment, a profile, and a web identity, container or instance role.
	AccessKey, SecretKey string
	// SkipProbe makes [Open] send no request to the server, for a caller that makes
	// its own check and cannot spare five seconds for a server that hangs.
	SkipProbe bool
}

// Open connects to the bucket that options.URL names, and fails if the server
// refuses to list it. A server that is only unavailable is no error, since it may
// come back. The bucket is also a [Signer].
func Open(ctx context.Context, options Options) (Bucket, error) {
	at, err := parseAddress(options.URL)
	if err != nil {
		return nil, err
	}
	if at.scheme == schemeS3 {
		s3, err := OpenS3(ctx, options)
		if err != nil {
			return nil, err
		}
		return s3, nil
	}
	if options != (Options{URL: options.URL, SkipProbe: options.SkipProbe}) {
		return nil, remedy.Add(fmt.Errorf("%s is not on S3, so the --s3 settings do not apply to it", at), "remove them")
	}
	connect := connectGCS
	if at.scheme == schemeAzure {
		connect = connectAzure
	}
	service, err := connect(ctx, at.bucket)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", at, err)
	}
	bucket := &cloudBucket{address: at, service: service}
	if options.SkipProbe {
		return bucket, nil
	}
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := bucket.failure("opening", "", service.probe(probe, at.prefix)); err != nil && !errors.Is(err, ErrUnavailable) {
		return nil, err
	}
	return bucket, ctx.Err()
}

const schemeS3, schemeGCS, schemeAzure = "s3", "gs", "azblob"

// address is a parsed [Options.URL].
type address struct {
	scheme, bucket string
	prefix         string // empty, or ends in a slash
}

func (a address) String() string {
	return strings.TrimSuffix(a.scheme+"://"+a.bucket+"/"+a.prefix, "/")
}

func parseAddress(text string) (address, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	bucket, prefix, _ := strings.Cut(rest, "/")
	var example, variables string
	switch scheme {
	case schemeS3:
		example, variables = "s3://bucket/prefix", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	case schemeGCS:
		example, variables = "gs://bucket/prefix", "GOOGLE_APPLICATION_CREDENTIALS"
	case schemeAzure:
		example, variables = "azblob://container/prefix, with the account's name in AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT and AZURE_STORAGE_KEY"
	default:
		return address{}, fmt.Errorf("%q is not a storage address: write it like s3://bucket/prefix, gs://bucket/prefix or azblob://container/prefix", redact.Address(text))
	}
	if strings.Contains(bucket, "@") || strings.Contains(bucket, ":") && strings.Contains(prefix, "@") {
		return address{}, fmt.Errorf("the storage address may not hold credentials: set %s", variables)
	}
	if strings.ContainsAny(rest, "?#") {
		return address{}, fmt.Errorf("%q is not a storage address: write it like %s", redact.Address(text), example)
	}
	if err := checkBucketName(scheme, bucket); err != nil {
		return address{}, fmt.Errorf("%q does not name a bucket (%w): write it like %s", text, err, example)
	}
	prefix = strings.Trim(prefix, "/")
	if prefix == "" {
		return address{scheme, bucket, ""}, nil
	}
	if checkKey(prefix) != nil {
		return address{}, fmt.Errorf(`the prefix of %q may not hold "\", ":", or an empty, "." or ".." part`, text)
	}
	return address{scheme, bucket, prefix + "/"}, nil
}

// checkBucketName leaves the finer rules of each cloud to its server.
func checkBucketName(scheme, name string) error {
	if scheme == schemeS3 {
		return s3utils.CheckValidBucketName(name)
	}
	punctuation := "-"
	if scheme == schemeGCS {
		punctuation = "-_."
	}
	if len(name) < 3 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789"+punctuation) != "" {
		return fmt.Errorf("a name is three or more of a-z, 0-9 and %q", punctuation)
	}
	return nil
}
