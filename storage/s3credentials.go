package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/tfcache/tfcache/internal/remedy"
)

// findCredentials fails unless some source has keys. It leaves the search to
// AWS's own library: minio-go's assumes no profile's role, and goes on
// anonymously when it finds nothing.
func findCredentials(ctx context.Context, options S3Options, trust *tls.Config) (*credentials.Credentials, error) {
	if options.AccessKey != "" || options.SecretKey != "" {
		return credentials.NewStaticV4(options.AccessKey, options.SecretKey, ""), nil
	}
	// Half a key pair is a slip, for which no other identity may stand in. A
	// whole one needs no profile, so a bad AWS_PROFILE does not matter.
	if env, err := config.NewEnvConfig(); err == nil && env.Credentials.HasKeys() {
		return credentials.NewStaticV4(env.Credentials.AccessKeyID, env.Credentials.SecretAccessKey, env.Credentials.SessionToken), nil
	}
	if (os.Getenv("AWS_ACCESS_KEY_ID") == "") != (os.Getenv("AWS_SECRET_ACCESS_KEY") == "") {
		return nil, remedy.Add(errors.New("the environment has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"), "set both")
	}

	client := awshttp.NewBuildableClient().WithTimeout(10 * time.Second).
		WithTransportOptions(func(t *http.Transport) { t.TLSClientConfig = trust.Clone() })
	found, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client),
		config.WithDefaultRegion(cmp.Or(options.Region, "us-east-1")), // a role is assumed in some region
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }))
	keys := credentials.New(awsKeys{found.Credentials})
	if err == nil {
		_, err = keys.GetWithContext(&credentials.CredContext{Context: ctx})
	}
	if err == nil {
		return keys, nil
	}
	if profile := os.Getenv("AWS_PROFILE"); profile != "" {
		return nil, fmt.Errorf("no AWS credentials in the profile %q: %w", profile, err)
	}
	return nil, remedy.Add(fmt.Errorf("no AWS credentials (%w)", err), "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
}

// awsKeys gives minio-go the keys of a source that keeps and renews them itself.
type awsKeys struct{ source aws.CredentialsProvider }

func (awsKeys) IsExpired() bool { return true }

func (k awsKeys) Retrieve() (credentials.Value, error) {
	return k.RetrieveWithCredContext(&credentials.CredContext{})
}

func (k awsKeys) RetrieveWithCredContext(call *credentials.CredContext) (credentials.Value, error) {
	keys, err := k.source.Retrieve(cmp.Or(call.Context, context.Background()))
	// The library quotes that output, secrets and all, in an error of no special type.
	if err != nil && strings.Contains(err.Error(), "parse failed of process output") {
		err = errors.New("what its credential_process printed is not valid JSON")
	}
	return credentials.Value{
		AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken,
		SignerType: credentials.SignatureV4,
	}, err
}
