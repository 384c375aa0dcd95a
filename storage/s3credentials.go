package storage

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// findCredentials returns the first source that has keys. The library's own
// chain is no use here: when it finds nothing it goes on anonymously, and says
// nothing of why.
func findCredentials(ctx context.Context, options S3Options, transport http.RoundTripper) (*credentials.Credentials, error) {
	if options.AccessKey != "" || options.SecretKey != "" {
		return credentials.NewStaticV4(options.AccessKey, options.SecretKey, ""), nil
	}
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}
	var causes []string
	for _, source := range credentialSources(os.Getenv, client) {
		keys := credentials.New(source.provider)
		value, err := keys.GetWithContext(&credentials.CredContext{Client: client, Context: ctx})
		switch {
		case err == nil && value.AccessKeyID != "" && value.SecretAccessKey != "":
			return keys, nil
		case err == nil && value.AccessKeyID+value.SecretAccessKey != "":
			return nil, fmt.Errorf("%s has only one of the access key and its secret; set both", source.name)
		case err == nil:
			err = errors.New("no keys")
		}
		if source.chosen {
			return nil, fmt.Errorf("no AWS credentials in %s: %w", source.name, err)
		}
		causes = append(causes, source.name+": "+err.Error())
	}
	return nil, fmt.Errorf("no AWS credentials (%s); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE", strings.Join(causes, "; "))
}

type credentialSource struct {
	name     string
	provider credentials.Provider
	// chosen is set when the user asked for this source, so that no other
	// identity may stand in for it.
	chosen bool
}

// credentialSources lists AWS's sources in AWS's order.
func credentialSources(getenv func(string) string, client *http.Client) []credentialSource {
	sources := []credentialSource{{name: "the environment", provider: &credentials.EnvAWS{}}}
	files := credentialSource{name: "the shared files", provider: &credentials.FileAWSCredentials{}}
	// The library picks the kind of role from these same variables.
	role := &credentials.IAM{Client: client}
	switch profile := getenv("AWS_PROFILE"); {
	case profile != "":
		files.name, files.chosen = fmt.Sprintf("the profile %q", profile), true
		return append(sources, files)
	case getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return append(sources, credentialSource{name: "the web identity", provider: role, chosen: true})
	case getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") != "", getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return append(sources, files, credentialSource{name: "the container's role", provider: role})
	case strings.EqualFold(getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return append(sources, files)
	default:
		return append(sources, files, credentialSource{name: "the instance's role", provider: role})
	}
}
