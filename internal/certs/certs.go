// Package certs makes the certificate of a server that was given none.
//
// The certificate signs itself and can sign no other, so whoever trusts it
// trusts that one server and nothing else.
package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

const (
	// life is within the 825 days that macOS accepts.
	life        = 800 * 24 * time.Hour
	renewBefore = 30 * 24 * time.Hour

	// pairFile holds the key and the certificate together, so that no kill can part them.
	pairFile   = "server.pem"
	publicFile = "cert.pem"
)

// New makes a certificate for loopback and the given names or addresses.
func New(names []string, now time.Time) (*tls.Certificate, error) {
	pair, err := generate(names, now)
	if err != nil {
		return nil, err
	}
	return parse(pair)
}

// PEM is the certificate's public part, which is what a client trusts.
func PEM(certificate *tls.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
}

// PublicFile is where [Keep] leaves the certificate for clients.
func PublicFile(dir string) string { return filepath.Join(dir, publicFile) }

// Keep returns the certificate in folder. It makes a new one if that is missing,
// damaged, near its end, or not for all of the names.
func Keep(folder atomicfile.Folder, names []string, now time.Time) (*tls.Certificate, error) {
	dir := folder.Dir
	certificate, fit := load(dir, names, now)
	if !fit {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		// Servers that start together on one cache must end with one certificate.
		lock := flock.New(filepath.Join(dir, ".lock"))
		if err := lock.Lock(); err == nil {
			defer lock.Close()
		}
		certificate, fit = load(dir, names, now)
	}
	if !fit {
		if certificate != nil { // another server on this cache may need the old names
			names = slices.Concat(names, certificate.Leaf.DNSNames)
			for _, address := range certificate.Leaf.IPAddresses {
				names = append(names, address.String())
			}
		}
		pair, err := generate(names, now)
		if err == nil {
			err = folder.Write(pairFile, pair, 0o600)
		}
		if err != nil {
			return nil, err
		}
		if certificate, err = parse(pair); err != nil {
			return nil, err
		}
	}
	if public, _ := os.ReadFile(PublicFile(dir)); bytes.Equal(public, PEM(certificate)) {
		return certificate, nil
	}
	return certificate, folder.Write(publicFile, PEM(certificate), 0o644)
}

func load(dir string, names []string, now time.Time) (certificate *tls.Certificate, fit bool) {
	pair, _ := os.ReadFile(filepath.Join(dir, pairFile))
	certificate, err := parse(pair)
	if err != nil {
		return nil, false
	}
	leaf := certificate.Leaf
	lacks := slices.ContainsFunc(names, func(name string) bool { return leaf.VerifyHostname(name) != nil })
	return certificate, !lacks && now.After(leaf.NotBefore) && now.Add(renewBefore).Before(leaf.NotAfter)
}

func parse(pair []byte) (*tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(pair, pair)
	return &certificate, err
}

func generate(names []string, now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// Some verifiers try only the first trusted certificate with a given subject.
		Subject:   pkix.Name{CommonName: "tfcache " + rand.Text()[:8]},
		NotBefore: now.Add(-24 * time.Hour), NotAfter: now.Add(life),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	names = slices.Concat(names, []string{"localhost", "127.0.0.1", "::1"})
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return nil, fmt.Errorf("cannot make a certificate for %q: %w", names, err)
	}
	return append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), nil
}
