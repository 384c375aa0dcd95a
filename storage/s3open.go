package storage

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/userfile"
)

// S3Options is the name that [Options] had when every bucket was on S3.
type S3Options = Options

// Options says where a bucket is and how to reach it.
type Options struct {
	// URL is "s3://bucket" or "s3://bucket/prefix".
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
	// SkipProbe makes [OpenS3] send no request to the server, for a caller that makes
	// its own check and cannot spare five seconds for a server that hangs.
	SkipProbe bool
}

// OpenS3 connects to a bucket, and fails if the server refuses to list it. A
// server that is only unavailable is no error, since it may come back.
func OpenS3(ctx context.Context, options S3Options) (*S3, error) {
	s, err := newS3(ctx, options)
	if err != nil || options.SkipProbe {
		return s, err
	}
	probe, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for object := range s.client.ListObjectsIter(probe, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix, MaxKeys: 1}) {
		if object.Err != nil {
			if err := s.failure("opening", "", object.Err); !errors.Is(err, ErrUnavailable) {
				return nil, err
			}
		}
		break
	}
	return s, ctx.Err()
}

func newS3(ctx context.Context, options S3Options) (*S3, error) {
	bucket, prefix, err := parseBucketURL(options.URL)
	if err != nil {
		return nil, err
	}
	at, err := readAWSSettings(ctx).locate(options, bucket)
	if err != nil {
		return nil, err
	}
	encryption, err := parseEncryption(options.Encryption, options.KMSKey)
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(cmp.Or(options.CAFile, os.Getenv("AWS_CA_BUNDLE")))
	if err != nil {
		return nil, err
	}
	keys, err := findCredentials(ctx, options, transport.TLSClientConfig)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", options.URL, err)
	}
	client, err := at.newClient(keys, transport)
	if err != nil {
		return nil, err
	}
	return &S3{client: *client, bucket: bucket, prefix: prefix, encryption: encryption}, nil
}

func parseBucketURL(text string) (bucket, prefix string, err error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	bucket, prefix, _ = strings.Cut(rest, "/")
	if strings.Contains(bucket, "@") || strings.Contains(bucket, ":") && strings.Contains(prefix, "@") {
		return "", "", errors.New("the storage address may not hold credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if !strings.EqualFold(scheme, "s3") || strings.ContainsAny(rest, "?#") {
		return "", "", fmt.Errorf("%q is not a storage address: write it like s3://bucket/prefix", redact.Address(text))
	}
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return "", "", fmt.Errorf("%q does not name a bucket (%w): write it like s3://bucket/prefix", text, err)
	}
	prefix = strings.Trim(prefix, "/")
	if prefix == "" {
		return bucket, "", nil
	}
	if checkKey(prefix) != nil {
		return "", "", fmt.Errorf(`the prefix of %q may not hold "\", ":", or an empty, "." or ".." part`, text)
	}
	return bucket, prefix + "/", nil
}

// parseEndpoint takes a bare host for HTTPS. Its error does not quote the text,
// which may hold a password.
func parseEndpoint(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	endpoint, err := url.Parse(text)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" ||
		endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.RawQuery != "" {
		return nil, errors.New("the S3 endpoint is not valid: write it like https://s3.example.com:9000, with no path or credentials")
	}
	return endpoint, nil
}

func parseEncryption(kind, kmsKey string) (encrypt.ServerSide, error) {
	switch lower := strings.ToLower(strings.TrimSpace(kind)); {
	case lower == "aws:kms", lower == "kms", lower == "sse-kms", lower == "" && kmsKey != "":
		return encrypt.NewSSEKMS(kmsKey, nil)
	case lower == "":
		return nil, nil
	case lower != "aes256" && lower != "sse-s3":
		return nil, fmt.Errorf("%q is not a kind of S3 encryption: use AES256 or aws:kms", kind)
	case kmsKey != "":
		return nil, fmt.Errorf("S3 encryption %s takes no KMS key: use aws:kms, or drop the key", kind)
	default:
		return encrypt.NewSSE(), nil
	}
}

func newTransport(caFile string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, err
	}
	transport.TLSClientConfig.CurvePreferences = outbound.TLSConfig().CurvePreferences
	if caFile == "" {
		return transport, nil
	}
	pem, err := userfile.ReadText(caFile, userfile.List)
	if err != nil {
		return nil, fmt.Errorf("reading the S3 CA file: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("the S3 CA file %s holds no PEM certificate", caFile)
	}
	transport.TLSClientConfig.RootCAs = roots
	return transport, nil
}
