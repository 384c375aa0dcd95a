package certs

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/tfcache/tfcache/internal/usertext"
)

// TrustCommand is the command that makes a system's clients trust the certificate in a
// file. It differs because clients on macOS and Windows ignore SSL_CERT_FILE.
func TrustCommand(system, file string) string {
	switch system {
	case "darwin":
		return usertext.ShellLine("security", "add-trusted-cert", "-r", "trustRoot", "-p", "ssl", file)
	case "windows":
		return `certutil -user -addstore Root "` + file + `"`
	default:
		return "export SSL_CERT_FILE=" + usertext.ShellLine(file)
	}
}

// SelfSigned reports whether no authority stands behind a certificate.
func SelfSigned(certificate *x509.Certificate) bool {
	return bytes.Equal(certificate.RawIssuer, certificate.RawSubject)
}

// Fingerprint is a certificate's SHA-256, as openssl and browsers show it.
func Fingerprint(certificate *x509.Certificate) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(certificate.Raw)), " ", ":")
}
