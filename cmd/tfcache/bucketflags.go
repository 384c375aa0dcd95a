package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/storage"
)

// bucketFlags are those of every command that can keep its cache in a bucket.
type bucketFlags storage.Options

func (b *bucketFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&b.URL, "storage", "", "a bucket to keep the cache in, as a `URL` like s3://bucket/prefix, gs://bucket/prefix or azblob://container/prefix; the cache folder is then a copy of its used part")
	flags.StringVar(&b.Endpoint, "s3-endpoint", "", "the `URL` of an S3 server other than AWS's")
	flags.StringVar(&b.Region, "s3-region", "", "the bucket's `region` (default: at AWS, start from AWS_REGION or the profile's; elsewhere, ask the server)")
	flags.StringVar(&b.CAFile, "s3-ca-file", "", "a PEM `file` of more certificates to trust for the S3 server")
	flags.StringVar(&b.Encryption, "s3-encryption", "", "the `kind` of server-side encryption to ask for: AES256 or aws:kms")
	flags.StringVar(&b.KMSKey, "s3-kms-key", "", "the KMS `key` for aws:kms encryption")
}

// open returns nil without --storage.
func (b *bucketFlags) open(ctx context.Context) (storage.Bucket, error) {
	if b.URL != "" {
		options := storage.Options(*b)
		options.SkipProbe = true // opening the cache checks the bucket
		return storage.Open(ctx, options)
	}
	return nil, b.check()
}

func (b *bucketFlags) check() error {
	if b.URL == "" && *b != (bucketFlags{}) {
		return errors.New("the --s3 settings need --storage s3://bucket/prefix")
	}
	return nil
}

// maxSizeFlag binds --max-size, which means the same to every command.
func maxSizeFlag(flags *pflag.FlagSet, bytes *int64) {
	flags.Var((*quantity.Size)(bytes), "max-size", "the most that the cache folder may hold, like 10GB; the least recently used goes first")
}
