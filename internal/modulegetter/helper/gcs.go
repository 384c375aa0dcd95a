package helper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"cloud.google.com/go/storage"
	"golang.org/x/oauth2"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
)

type gcsOrigin struct{ bucketAddress }

func (o gcsOrigin) revision(ctx context.Context) (string, error) {
	parts := strings.SplitN(o.address.Path, "/", 5) // /storage/v1/bucket/object
	if len(parts) < 5 || !strings.HasSuffix(o.address.Host, ".googleapis.com") {
		return "", errors.New("it is not an address in GCS")
	}
	var options []option.ClientOption
	if token, set := os.LookupEnv("GOOGLE_OAUTH_ACCESS_TOKEN"); set {
		options = append(options, option.WithTokenSource(oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token})))
	}
	client, err := storage.NewClient(ctx, options...)
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoCredentials, err)
	}
	defer client.Close()
	// Left to itself, the library tries again for ever.
	bucket, name := client.Bucket(parts[3]).Retryer(storage.WithMaxAttempts(2)), parts[4]

	var objects listing
	if o.isArchive() {
		handle := bucket.Object(name)
		if generation, err := strconv.ParseInt(o.address.Fragment, 10, 64); err == nil {
			handle = handle.Generation(generation)
		}
		object, err := handle.Attrs(ctx)
		if err != nil {
			return "", err
		}
		return strconv.FormatInt(object.Generation, 10), objects.add(name, "", object.Size)
	}
	for found := bucket.Objects(ctx, &storage.Query{Prefix: name}); ; {
		object, err := found.Next()
		if errors.Is(err, iterator.Done) {
			return objects.revision(), nil
		}
		if err == nil {
			err = objects.add(object.Name, strconv.FormatInt(object.Generation, 10), object.Size)
		}
		if err != nil {
			return "", err
		}
	}
}
