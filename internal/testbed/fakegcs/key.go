package fakegcs

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

var privateKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// KeyFile writes the key of a made-up service account, for GOOGLE_APPLICATION_CREDENTIALS.
// A program that has no emulator set asks tokenURL for its tokens.
func KeyFile(t testing.TB, tokenURL string) string {
	t.Helper()
	key, err := privateKey()
	testbed.Must(t, err)
	content, err := json.Marshal(map[string]string{
		"type": "service_account", "project_id": "test", "client_email": "tfcache@example.test", "token_uri": tokenURL,
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	testbed.Must(t, err)
	path := filepath.Join(testbed.TempDir(t), "key.json")
	testbed.Must(t, os.WriteFile(path, content, 0o600))
	return path
}
