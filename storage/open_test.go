package storage_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
	"github.com/tfcache/tfcache/internal/testbed/fakegcs"
	"github.com/tfcache/tfcache/storage"
)

// refusing is a server that refuses every request, as Google's does a revoked key.
func refusing(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// Each case has a static key and an endpoint on loopback, so that no library looks for others.
func TestOpenSaysWhatIsWrong(t *testing.T) {
	endpoint := refusing(t)
	clouds.Setenv(t, "STORAGE_EMULATOR_HOST="+endpoint, "GOOGLE_APPLICATION_CREDENTIALS="+fakegcs.KeyFile(t, endpoint),
		"AZURE_STORAGE_CONNECTION_STRING=", "AZURE_STORAGE_ACCOUNT=acme", "AZURE_STORAGE_KEY=a2V5", "AZURE_STORAGE_SERVICE_ENDPOINT="+endpoint)
	for words, c := range map[string]struct{ url, region, variable string }{
		"gs://bucket/prefix or azblob://":    {url: "gcs://bucket"},
		"name in AZURE_STORAGE_ACCOUNT":      {url: "azblob://acme.blob.example.test/container"},
		"may not hold credentials":           {url: "azblob://acme:hunter2@container"},
		"is not a storage address":           {url: "azblob://container?sig=hunter2"},
		"--s3 settings do not apply":         {url: "gs://bucket", region: "eu-west-1"},
		"no storage account is named":        {url: "azblob://container", variable: "AZURE_STORAGE_ACCOUNT="},
		"AZURE_STORAGE_KEY is not in base64": {url: "azblob://container", variable: "AZURE_STORAGE_KEY=hunter2!"},
		"CONNECTION_STRING is not valid":     {url: "azblob://container", variable: "AZURE_STORAGE_CONNECTION_STRING=hunter2"},
		"absent.json":                        {url: "gs://bucket", variable: "GOOGLE_APPLICATION_CREDENTIALS=absent.json"},
		"empty.json is not a key file":       {url: "gs://bucket", variable: "GOOGLE_APPLICATION_CREDENTIALS=" + write(t, "empty.json", "")},
		"other.json":                         {url: "gs://bucket", variable: "GOOGLE_APPLICATION_CREDENTIALS=" + write(t, "other.json", `{"key": "hunter2"}`)},
		"may not hold the key itself":        {url: "gs://bucket", variable: `GOOGLE_APPLICATION_CREDENTIALS={"private_key": "hunter2"}`},
		"Google credentials are refused":     {url: "gs://bucket", variable: "STORAGE_EMULATOR_HOST="},
	} {
		t.Run(words, func(t *testing.T) {
			if c.variable != "" {
				clouds.Setenv(t, c.variable)
			}
			_, err := storage.Open(t.Context(), storage.Options{URL: c.url, Region: c.region, SkipProbe: true})
			if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAGoogleKeyFileAsPeopleSaveIt(t *testing.T) {
	endpoint := refusing(t)
	t.Setenv("STORAGE_EMULATOR_HOST", endpoint)
	key, err := os.ReadFile(fakegcs.KeyFile(t, endpoint))
	testbed.Must(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(key)
	testbed.Must(t, err)
	for _, content := range []string{"\ufeff" + string(key) + "\r\n", string(wide)} {
		t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", write(t, "key.json", content))
		bucket, err := storage.Open(t.Context(), storage.Options{URL: "gs://bucket", SkipProbe: true})
		testbed.Must(t, err)
		if signed, err := bucket.(storage.Signer).SignURL(t.Context(), "key", time.Minute); !strings.Contains(signed, "tfcache%40example.test") {
			t.Errorf("got %q, %v", signed, err)
		}
	}
}
