package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/certs"
	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/usertext"
)

// stepsPatience bounds the wait for a server, since the config is written either way.
const stepsPatience = 5 * time.Second

// remainingSteps tries a server as a client would, and says what the user must still do
// before an init can use it. A certificate that the user may want to trust is saved in dir.
func remainingSteps(ctx context.Context, server serverapi.Client, dir string) (steps []string) {
	server.Timeout = stepsPatience
	host, hasToken := server.Server.Host, server.Token != ""
	reply, err := server.Probe(ctx, route.Status)

	refused, _ := errors.AsType[*tls.CertificateVerificationError](err)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); refused != nil && (unknown || certs.SelfSigned(refused.UnverifiedCertificates[0])) {
		certificate := refused.UnverifiedCertificates[0]
		steps = append(steps, trustStep(certificate, host, filepath.Join(dir, "tfcache-"+server.Server.Hostname()+".pem")))
		if hasToken {
			return steps // it is not sent to a server that nobody has vouched for
		}
		server.Transport = trusting(certificate)
		reply, err = server.Probe(ctx, route.Status)
	}

	place := serverapi.TokenPlace(server.Server)
	switch status := reply.StatusCode; {
	case err != nil:
		return append(steps, fmt.Sprintf(`%s cannot be used now: %s. When that is mended, "tfcache doctor" says if it needs more`, host, usertext.Printable(err.Error())))
	case status == http.StatusUnauthorized && !hasToken:
		return append(steps, fmt.Sprintf("%s needs a token. %s, and put it in %s", host, howToGetToken(ctx, server), place))
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return append(steps, fmt.Sprintf("%s refuses your token. %s, and put it in %s", host, howToGetToken(ctx, server), place))
	case status != http.StatusOK:
		return append(steps, fmt.Sprintf("%s answers %s with status %d. Check that --server names a tfcache server's root", host, route.Status, status))
	}
	return steps
}

func howToGetToken(ctx context.Context, server serverapi.Client) string {
	if services, err := server.Discovery(ctx); err == nil && services.Login != nil {
		return fmt.Sprintf(`Run "tofu login %s" or "terraform login %[1]s"; or else ask its operator for one`, server.Server.Host)
	}
	return "Ask its operator for one"
}

func trustStep(certificate *x509.Certificate, host, file string) string {
	if !certs.SelfSigned(certificate) {
		return fmt.Sprintf("this machine does not trust %q, which issued the certificate of %s. Save that authority's certificate as ca.pem, and run:\n  %s",
			certificate.Issuer.CommonName, host, certs.TrustCommand(runtime.GOOS, "ca.pem"))
	}
	if err := atomicfile.Write(file, certs.PEM(&tls.Certificate{Certificate: [][]byte{certificate.Raw}}), 0o644); err != nil {
		return fmt.Sprintf("%s has a certificate of its own, which this machine must trust, and it could not be saved: %v. The server's page offers it too", host, err)
	}
	return fmt.Sprintf("%s has a certificate of its own, which this machine does not trust. If its operator confirms the fingerprint\n  %s\nthen run:\n  %s",
		host, certs.Fingerprint(certificate), certs.TrustCommand(runtime.GOOS, file))
}

// trusting returns a transport that accepts one certificate, for requests that carry no secret.
func trusting(certificate *x509.Certificate) http.RoundTripper {
	config := outbound.TLSConfig()
	config.RootCAs = x509.NewCertPool()
	config.RootCAs.AddCert(certificate)
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
}
