package helper

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/hashicorp/aws-sdk-go-base/v2/endpoints"
)

type s3Origin struct{ bucketAddress }

// s3Place is where an address leads, by go-getter's rules.
type s3Place struct {
	region, bucket, key string
	// endpoint is empty for AWS's own.
	endpoint string
}

func placeInS3(address *url.URL) (place s3Place, ok bool) {
	const defaultRegion = "us-east-1"
	path := strings.TrimPrefix(address.Path, "/")
	place.bucket, place.key, _ = strings.Cut(path, "/")
	for _, partition := range endpoints.DefaultPartitions() {
		name, isAWS := strings.CutSuffix(address.Host, "."+partition.DNSSuffix())
		if !isAWS {
			continue
		}
		labels := strings.Split(name, ".") // [bucket.]s3[-region], or bucket.s3.region
		place.region = cmp.Or(strings.TrimPrefix(strings.TrimPrefix(labels[len(labels)-1], "s3-"), "s3"), defaultRegion)
		if len(labels) > 1 {
			place.bucket, place.key = labels[0], path
		}
		return place, place.key != "" && len(labels) <= 3
	}
	place.region, place.endpoint = cmp.Or(address.Query().Get("region"), defaultRegion), address.Scheme+"://"+address.Host
	return place, place.key != ""
}

// client has the credentials that go-getter will use.
func (o s3Origin) client(ctx context.Context, place s3Place) (*s3.Client, error) {
	options, query := []func(*config.LoadOptions) error{config.WithRegion(place.region)}, o.address.Query()
	if profile := query.Get("aws_profile"); profile != "" {
		options[0] = config.WithSharedConfigProfile(profile)
	} else if query.Has("aws_access_key_id") {
		keys := credentials.NewStaticCredentialsProvider(query.Get("aws_access_key_id"), query.Get("aws_access_key_secret"), query.Get("aws_access_token"))
		options = append(options, config.WithCredentialsProvider(keys))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err == nil {
		_, err = settings.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCredentials, err)
	}
	return s3.NewFromConfig(settings, func(options *s3.Options) {
		if place.endpoint != "" {
			options.UsePathStyle, options.BaseEndpoint = true, &place.endpoint
		}
	}), nil
}

func (o s3Origin) revision(ctx context.Context) (string, error) {
	place, ok := placeInS3(o.address)
	// With that variable, go-getter has a way of its own to find credentials.
	if !ok || os.Getenv("AWS_METADATA_URL") != "" {
		return "", nil
	}
	client, err := o.client(ctx, place)
	if err != nil {
		return "", err
	}
	var objects listing
	if o.isArchive() {
		request := &s3.HeadObjectInput{Bucket: &place.bucket, Key: &place.key}
		if version := o.address.Query().Get("version"); version != "" {
			request.VersionId = &version
		}
		object, err := client.HeadObject(ctx, request)
		if err != nil {
			return "", err
		}
		return aws.ToString(object.ETag), objects.add(place.key, "", aws.ToInt64(object.ContentLength))
	}
	for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &place.bucket, Prefix: &place.key}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", err
		}
		for _, object := range page.Contents {
			version := fmt.Sprint(aws.ToString(object.ETag), aws.ToTime(object.LastModified).UnixNano())
			if err := objects.add(aws.ToString(object.Key), version, aws.ToInt64(object.Size)); err != nil {
				return "", err
			}
		}
	}
	return objects.revision(), nil
}
