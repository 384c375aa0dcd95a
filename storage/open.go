package storage

import "context"

// Open connects to the bucket that options.URL names, and fails if the server
// refuses to list it. A server that is only unavailable is no error, since it may
// come back.
func Open(ctx context.Context, options Options) (Bucket, error) {
	s3, err := OpenS3(ctx, options)
	if err != nil {
		return nil, err
	}
	return s3, nil
}
