package certs

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

// keep returns the certificate that clients are given, having checked that it
// vouches for the server under each name.
func keep(t *testing.T, dir string, now time.Time, names ...string) []byte {
	t.Helper()
	certificate, err := Keep(atomicfile.Folder{Dir: dir}, names, now)
	if err != nil {
		t.Error(err)
		return nil
	}
	public, _ := os.ReadFile(PublicFile(dir))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(public)
	for _, name := range append(names, "localhost", "127.0.0.1", "::1") {
		if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: now}); err != nil {
			t.Error(err)
		}
	}
	if certificate.Leaf.IsCA || bytes.Contains(public, []byte("PRIVATE")) {
		t.Error("what clients are given could vouch for other servers")
	}
	return public
}

func TestTheCertificateIsKeptWhileItFits(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	first := keep(t, dir, now, "cache.example.test", "10.0.0.7")
	if !bytes.Equal(first, keep(t, dir, now.AddDate(1, 0, 0))) {
		t.Error("a restart replaced the certificate")
	}
	wider := keep(t, dir, now, "other.example.test")
	if !bytes.Equal(wider, keep(t, dir, now, "cache.example.test", "10.0.0.7")) {
		t.Error("a new name displaced the old ones")
	}
	if bytes.Equal(wider, keep(t, dir, now.Add(life-renewBefore/2))) {
		t.Error("a certificate near its end was kept")
	}
}

func TestNeverStuckOnADamagedCertificate(t *testing.T) {
	for _, name := range []string{pairFile, publicFile} {
		dir := t.TempDir()
		keep(t, dir, time.Now())
		if err := os.Truncate(filepath.Join(dir, name), 100); err != nil {
			t.Fatal(err)
		}
		keep(t, dir, time.Now())
	}
}

func TestServersThatStartTogetherShareACertificate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "tls")
	var starts sync.WaitGroup
	for range 8 {
		starts.Go(func() { keep(t, dir, time.Now()) })
	}
	starts.Wait()
}
