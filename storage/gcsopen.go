package storage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	gcs "cloud.google.com/go/storage"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

const googleLoginAdvice = `set GOOGLE_APPLICATION_CREDENTIALS to a valid key file, or run "gcloud auth application-default login"`

// connectGCS uses Application Default Credentials. An emulator, which the library
// finds by STORAGE_EMULATOR_HOST, gets none, though a key file still signs its URLs.
func connectGCS(ctx context.Context, bucket string) (service, error) {
	transport, err := newTransport("")
	if err != nil {
		return nil, err
	}
	web := &http.Client{Transport: wholeUploads{transport}}
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	s := &gcsService{}
	options := []option.ClientOption{gcs.WithJSONReads()}
	var identity *auth.Credentials
	if keyFile := os.Getenv("GOOGLE_APPLICATION_CREDENTIALS"); emulator == "" || keyFile != "" {
		identity, err = googleIdentity(keyFile, web)
		if err != nil {
			return nil, remedy.Add(fmt.Errorf("no Google credentials (%w)", oneLine(err.Error())), googleLoginAdvice)
		}
		s.signing = signingOptions(identity, emulator)
	}
	if emulator == "" {
		web, err = httptransport.NewClient(&httptransport.Options{Credentials: identity, BaseRoundTripper: web.Transport, DisableTelemetry: true})
		if err != nil {
			return nil, err
		}
		options = append(options, option.WithAuthCredentials(identity))
	}
	client, err := gcs.NewClient(context.WithoutCancel(ctx), append(options, option.WithHTTPClient(web))...)
	if err != nil {
		return nil, oneLine(err.Error())
	}
	s.bucket = client.Bucket(bucket).Retryer(gcs.WithPolicy(gcs.RetryAlways), gcs.WithMaxAttempts(cloudTries),
		gcs.WithBackoff(gax.Backoff{Initial: cloudFirstPause, Multiplier: 2, Max: time.Second}))
	if emulator != "" {
		return s, nil
	}
	// The first token is fetched now, so that its time does not count against the first request.
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	if _, err := identity.Token(ctx); err != nil && !isNetworkFailure(err) {
		if reply, ok := errors.AsType[*auth.Error](err); !ok || !reply.Temporary() {
			return nil, remedy.Add(fmt.Errorf("the Google credentials are refused: %w", oneLine(err.Error())), googleLoginAdvice)
		}
	}
	return s, nil
}

// googleIdentity reads a key file itself, since the library takes none that has a byte
// order mark or is in UTF-16, as PowerShell saves them.
func googleIdentity(keyFile string, web *http.Client) (*auth.Credentials, error) {
	options := &credentials.DetectOptions{Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}, Client: web}
	if keyFile == "" {
		return credentials.DetectDefault(options)
	}
	if strings.HasPrefix(strings.TrimSpace(keyFile), "{") { // an error about that path would print the key
		return nil, errors.New("GOOGLE_APPLICATION_CREDENTIALS names a file, and may not hold the key itself")
	}
	text, err := userfile.ReadText(keyFile, userfile.Settings)
	if err != nil {
		return nil, err
	}
	var key struct{ Type credentials.CredType }
	if err := userfile.DecodeJSON(text, &key); err != nil {
		return nil, fmt.Errorf("%s is not a key file in JSON: %w", keyFile, err)
	}
	identity, err := credentials.NewCredentialsFromJSON(key.Type, text, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keyFile, err)
	}
	return identity, nil
}

// signingOptions returns nil if the URLs of this emulator cannot be signed. With no
// private key, the library has Google sign as the service account that it runs as.
func signingOptions(identity *auth.Credentials, emulator string) *gcs.SignedURLOptions {
	options := &gcs.SignedURLOptions{
		Method: http.MethodGet, Scheme: gcs.SigningSchemeV4,
		Insecure: emulator != "" && !strings.HasPrefix(emulator, "https://"),
	}
	if key, err := google.JWTConfigFromJSON(identity.JSON()); err == nil {
		options.GoogleAccessID, options.PrivateKey = key.Email, key.PrivateKey
	}
	if emulator != "" && (options.GoogleAccessID == "" || len(options.PrivateKey) == 0) {
		return nil
	}
	return options
}
