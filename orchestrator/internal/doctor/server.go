package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"time"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

const (
	serverPatience = 10 * time.Second
	renewWithin    = 14 * 24 * time.Hour
)

func (e *examination) checkServer(ctx context.Context) {
	server := cmp.Or(e.Server, e.configuredServer())
	switch {
	case server == nil:
		e.ok("none is set")
		return
	case e.Offline:
		e.ok("%s was not asked, because of --offline", server.Host)
		return
	}
	api := serverapi.Client{Server: server, Transport: e.Transport, Timeout: serverPatience}
	reply, err := api.Probe(ctx, route.Ready)
	if err != nil {
		e.unreachable(server, err)
		return
	}
	switch {
	case reply.StatusCode == http.StatusOK:
		e.ok("%s is ready", redact.Address(server.String()))
		e.checkToken(ctx, api)
	case e.Server != nil || reply.StatusCode >= http.StatusInternalServerError:
		e.add(Problem, fmt.Sprintf("%s answers /readyz with status %d", redact.Address(server.String()), reply.StatusCode),
			"check that this is a tfcache server's root URL, and read that server's log")
	default:
		e.ok("the mirror %s answers, and is not a tfcache server", server.Host)
	}
	e.check = "certificate"
	e.checkCertificate(server, reply.TLS)
}

func (e *examination) unreachable(server *url.URL, err error) {
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain || errors.Is(err, http.ErrSchemeMismatch) {
		e.add(Problem, server.Host+" does not speak TLS", "use http:// for a server started with --no-tls, or the address of the proxy in front of it")
		return
	}
	refused, ok := errors.AsType[*tls.CertificateVerificationError](err)
	if !ok {
		e.add(Problem, fmt.Sprintf("%s does not answer: %v", redact.Address(server.String()), err), "check that it runs, its address, and HTTPS_PROXY and NO_PROXY")
		return
	}
	e.check = "certificate"
	remedy := "add its authority to the system's trust store"
	if runtime.GOOS == "linux" {
		remedy += ", or to a file that SSL_CERT_FILE names"
	}
	remedy += "; a server with a certificate of its own making logs the command when it starts"
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
		remedy = "use one of the certificate's names in the URL, or give the server a certificate for " + server.Hostname()
	} else if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		remedy = "renew the server's certificate, or correct this machine's clock"
	}
	e.add(Problem, fmt.Sprintf("the certificate of %s is not accepted: %v", server.Host, refused.Err), remedy)
}

func (e *examination) checkToken(ctx context.Context, api serverapi.Client) {
	server := api.Server
	host, err := hostname.Parse(server.Host)
	if err != nil || e.config == nil {
		return
	}
	api.Token, err = e.config.Token(ctx, host)
	if err != nil {
		e.add(Problem, err.Error(), "run the credentials helper by hand to see why it fails")
		return
	}
	place := serverapi.TokenPlace(server)
	getOne := func(otherwise string) string {
		if services, err := api.Discovery(ctx); err == nil && services.Login != nil {
			return loginCommand(server) + ", or " + otherwise
		}
		return otherwise
	}
	switch reply, err := api.Probe(ctx, route.Status); {
	case err != nil:
		e.add(Problem, fmt.Sprintf("cannot ask %s for its status: %v", server.Host, err), "check the token in "+place+" for stray characters, and read the server's log")
	case reply.StatusCode == http.StatusUnauthorized && api.Token == "":
		e.add(Problem, "it needs a token, and you have none for it", getOne("put one in "+place))
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		e.add(Problem, "it refuses your token", getOne("ask its operator for a new one, and put it in "+place))
	case reply.StatusCode != http.StatusOK:
		e.add(Problem, fmt.Sprintf("it answers /api/v1/status with status %d", reply.StatusCode), "read the server's log")
	default:
		e.checkOffer(ctx, api)
	}
}

func (e *examination) checkCertificate(server *url.URL, state *tls.ConnectionState) {
	if state == nil {
		e.add(Warning, server.Host+" is reached over plain HTTP: tokens travel unencrypted, and a plain client cannot use it as a mirror",
			"serve it over HTTPS, unless only tfcache on this machine uses it")
		return
	}
	ends := state.PeerCertificates[0].NotAfter
	if ends.Sub(e.Now) < renewWithin {
		e.add(Warning, "it expires on "+ends.Format(time.DateOnly), "renew it; the server takes up the new file with no restart")
		return
	}
	e.ok("trusted, and valid until %s", ends.Format(time.DateOnly))
}
