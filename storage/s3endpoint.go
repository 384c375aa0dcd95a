package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/tfcache/tfcache/internal/remedy"
)

// globalHost is the endpoint of AWS that names no region.
const globalHost = "s3.amazonaws.com"

// endpoint is where a bucket is first looked for.
type endpoint struct {
	url    *url.URL
	region string // empty to ask the server
	lookup minio.BucketLookupType
	hostIn func(region string) (string, error) // set if requests need an [awsRoute]
}

// locate finds the endpoint that AWS's own tools would use.
func (s awsSettings) locate(options S3Options, bucket string) (endpoint, error) {
	given := cmp.Or(options.Endpoint, s.endpoint)
	if given == "" {
		at := endpoint{region: cmp.Or(options.Region, s.region), lookup: minio.BucketLookupPath}
		at.hostIn = func(region string) (string, error) { return s.hostOf(bucket, region) }
		host, err := at.hostIn(at.region)
		if rest, virtual := strings.CutPrefix(host, bucket+".s3"); virtual {
			host, at.lookup = "s3"+rest, minio.BucketLookupDNS
		}
		at.url = &url.URL{Scheme: "https", Host: host}
		return at, err
	}
	address, err := parseEndpoint(given)
	// Over plain HTTP, an upload is signed piece by piece, and cannot be signed again.
	if err != nil || address.Scheme != "https" || !s3utils.IsAmazonEndpoint(*address) || s3utils.IsAmazonExpressRegionalEndpoint(*address) {
		return endpoint{url: address, region: options.Region}, err
	}
	host := strings.TrimSuffix(address.Host, ":443")
	if s3utils.IsVirtualHostSupported(*address, bucket) {
		host = bucket + "." + host
	}
	hostIn := func(region string) (string, error) {
		// With the bucket in the path, as when its name has a dot, the global host serves only us-east-1.
		if host == globalHost && region != "us-east-1" {
			return awsSettings{}.hostOf(bucket, region)
		}
		return host, nil
	}
	return endpoint{url: address, region: cmp.Or(options.Region, s3utils.GetRegionFromURL(*address), s.region), hostIn: hostIn}, nil
}

func (at endpoint) newClient(keys *credentials.Credentials, transport http.RoundTripper) (*minio.Core, error) {
	if at.hostIn != nil {
		route := &awsRoute{next: transport, keys: keys, hostIn: at.hostIn}
		if err := route.moveTo(at.region); err != nil {
			return nil, err
		}
		transport = route
	}
	// The library's ten tries would keep a client waiting through an outage.
	client, err := minio.NewCore(at.url.Host, &minio.Options{
		Creds: keys, Secure: at.url.Scheme == "https", Region: at.region, BucketLookup: at.lookup, Transport: transport, MaxRetries: 3,
	})
	if err != nil {
		return nil, fmt.Errorf("the S3 endpoint %s: %w", at.url, err)
	}
	client.SetS3EnableDualstack(strings.Contains(at.url.Host, ".dualstack."))
	return client, nil
}

// awsSettings are what the environment, and then the profile, say about S3.
type awsSettings struct {
	endpoint, region string
	fips, dualStack  bool
}

func readAWSSettings(ctx context.Context) awsSettings {
	// What is wrong with either is reported if the credentials are to come from it.
	env, _ := config.NewEnvConfig()
	profile, _ := config.LoadSharedConfigProfile(ctx, cmp.Or(env.SharedConfigProfile, "default"), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = []string{cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename())}
		o.CredentialsFiles = []string{cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename())}
	})
	settings := awsSettings{
		region:    cmp.Or(env.Region, profile.Region, "us-east-1"),
		fips:      cmp.Or(env.UseFIPSEndpoint, profile.UseFIPSEndpoint) == aws.FIPSEndpointStateEnabled,
		dualStack: cmp.Or(env.UseDualStackEndpoint, profile.UseDualStackEndpoint) == aws.DualStackEndpointStateEnabled,
	}
	if !aws.ToBool(cmp.Or(env.IgnoreConfiguredEndpoints, profile.IgnoreConfiguredEndpoints)) {
		ofEnv, _, _ := env.GetServiceBaseEndpoint(ctx, s3.ServiceID)
		ofProfile, _, _ := profile.GetServiceBaseEndpoint(ctx, s3.ServiceID)
		// env lacks this variable if the library has stumbled over another, such as AWS_RETRY_MODE=legacy.
		settings.endpoint = cmp.Or(ofEnv, os.Getenv("AWS_ENDPOINT_URL"), ofProfile, profile.BaseEndpoint)
	}
	return settings
}

// hostOf applies AWS's own rules. The host starts with the bucket's name, unless
// that has to go in the path.
func (s awsSettings) hostOf(bucket, region string) (string, error) {
	found, err := s3.NewDefaultEndpointResolverV2().ResolveEndpoint(context.Background(), s3.EndpointParameters{
		Bucket: &bucket, Region: &region, UseFIPS: &s.fips, UseDualStack: &s.dualStack,
	})
	if err != nil {
		return "", remedy.Add(fmt.Errorf("AWS has no S3 endpoint for the region %q: %w", region, err), "check the region, or give the endpoint")
	}
	return found.URI.Host, nil
}

// awsRoute sends each request to the right host at AWS. minio-go takes that from
// a table of its own, which overrides an endpoint that was given and sends every
// region that it does not know to us-east-1.
type awsRoute struct {
	next   http.RoundTripper
	keys   *credentials.Credentials
	hostIn func(region string) (string, error)
	place  atomic.Pointer[awsPlace]
}

type awsPlace struct{ region, host string }

func (a *awsRoute) moveTo(region string) error {
	host, err := a.hostIn(region)
	if err == nil {
		a.place.Store(&awsPlace{region, host})
	}
	return err
}

// RoundTrip follows a bucket that turns out to be in another region, as AWS's
// tools do. A request with a body cannot be sent twice, but the next one gains.
func (a *awsRoute) RoundTrip(request *http.Request) (*http.Response, error) {
	tried := a.place.Load()
	reply, err := a.send(request, tried)
	if err != nil || reply.StatusCode < http.StatusMultipleChoices {
		return reply, err
	}
	region := reply.Header.Get("X-Amz-Bucket-Region")
	if region == "" || region == tried.region || a.moveTo(region) != nil || request.ContentLength != 0 {
		return reply, nil
	}
	_ = reply.Body.Close()
	return a.send(request, a.place.Load())
}

func (a *awsRoute) send(request *http.Request, to *awsPlace) (*http.Response, error) {
	signedFor := "/" + to.region + "/s3"
	if request.URL.Host == to.host && strings.Contains(request.Header.Get("Authorization"), signedFor) {
		return a.next.RoundTrip(request)
	}
	keys, err := a.keys.GetWithContext(&credentials.CredContext{Context: request.Context()})
	if err != nil {
		if request.Body != nil {
			err = errors.Join(err, request.Body.Close())
		}
		return nil, err
	}
	moved := request.Clone(request.Context())
	moved.URL.Host, moved.Host = to.host, to.host
	return a.next.RoundTrip(signer.SignV4(*moved, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, to.region))
}
