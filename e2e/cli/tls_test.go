package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestSettingsAreFetchedThroughAFirewallThatDropsPostQuantumHellos(t *testing.T) {
	t.Parallel()
	address, caFile := testbed.BehindFirewall(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "offline = true\n")
	})
	shell := testbed.New(t).With("SSL_CERT_FILE=" + caFile)
	shell.OK("tfcache", "version", "--config", address+"/c.hcl")
	shell.OK("tfcache", "version", "--config", "s3::"+address+"/bucket/c.hcl?aws_access_key_id=a&aws_access_key_secret=s")
	if got := shell.With("GODEBUG=tlsmlkem=1").Run("tfcache", "version", "--config", address+"/c.hcl"); !strings.Contains(got.Stderr, "cannot fetch") {
		t.Errorf("a post-quantum hello got through: %s", got)
	}
}

func TestACertificateWithANegativeSerialNumberIsAccepted(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	testbed.Must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(0x11223344), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testbed.Must(t, err)
	// Go makes no such certificate. Nobody checks the signature of one that is itself trusted.
	der = bytes.Replace(der, []byte{0x11, 0x22, 0x33, 0x44}, []byte{0x91, 0x22, 0x33, 0x44}, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.StartTLS()
	defer server.Close()

	bed := testbed.New(t)
	caFile := bed.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	bed.With("SSL_CERT_FILE="+caFile).OK("tfcache", "version", "--config", server.URL+"/c.hcl")
}
