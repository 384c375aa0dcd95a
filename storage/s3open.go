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

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/userfile"
)

// S3Options is the name that [Options] had when every bucket was on S3.
type S3Options = Options

// OpenS3 connects to a bucket, and fails if the server refuses to list it. A
// server that is only unavailable is no error, since it may come back.
func OpenS3(ctx context.Context, options S3Options) (*S3, error) {
	s, err := newS3(ctx, options)
	if err != nil || options.SkipProbe {
		return s, err
	}
	probe, cancel := context.WithTimeout(ctx, probeTimeout)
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
	named, err := parseAddress(options.URL)
	if err != nil {
		return nil, err
	}
	if named.scheme != schemeS3 {
		return nil, fmt.Errorf("%s is not on S3: write it like s3://bucket/prefix", named)
	}
	at, err := readAWSSettings(ctx).locate(options, named.bucket)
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
	return &S3{client: *client, bucket: named.bucket, prefix: named.prefix, encryption: encryption}, nil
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
