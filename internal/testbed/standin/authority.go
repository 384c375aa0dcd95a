package standin

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	caFile        = "ca.pem"
	localhostCert = "localhost.pem"
	localhostKey  = "localhost.key"
)

// authority signs a certificate for any name. They all share its one key.
type authority struct {
	key  *ecdsa.PrivateKey
	root *x509.Certificate
	pool *x509.CertPool
}

func newAuthority(dir string) (*authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	a := &authority{key: key, pool: x509.NewCertPool(), root: certificateFor("tfcache stand-in")}
	a.root.IsCA, a.root.BasicConstraintsValid, a.root.KeyUsage = true, true, x509.KeyUsageCertSign
	rootDER, err := a.sign(a.root)
	if err != nil {
		return nil, err
	}
	if a.root, err = x509.ParseCertificate(rootDER); err != nil {
		return nil, err
	}
	a.pool.AddCert(a.root)

	local, err := a.forHello(&tls.ClientHelloInfo{ServerName: "localhost"})
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	save := func(name, kind string, der []byte) error {
		return os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
	}
	return a, errors.Join(
		save(caFile, "CERTIFICATE", rootDER),
		save(localhostCert, "CERTIFICATE", local.Certificate[0]),
		save(localhostKey, "PRIVATE KEY", keyDER))
}

func certificateFor(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(0, 3, 0)}
}

func (a *authority) sign(certificate *x509.Certificate) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, certificate, a.root, a.key.Public(), a.key)
}

func (a *authority) forHello(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	leaf := certificateFor(hello.ServerName)
	leaf.DNSNames, leaf.IPAddresses = []string{hello.ServerName}, []net.IP{net.IPv4(127, 0, 0, 1)}
	der, err := a.sign(leaf)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.key}, err
}
