package mirror

import (
	"net/url"

	"github.com/tfcache/tfcache/internal/certs"
	"github.com/tfcache/tfcache/internal/serverapi"
)

// clientSetup is what a client needs besides its CLI config, for the page to spell out.
type clientSetup struct {
	NeedsToken    bool   `json:"needs_token,omitempty"`
	TokenVariable string `json:"token_variable,omitempty"`
	// Certificate is nil unless the server's own is the one that clients meet at that address.
	Certificate *shownCertificate `json:"certificate,omitempty"`
}

type shownCertificate struct {
	Issuer      string `json:"issuer"`
	Fingerprint string `json:"fingerprint"`
	// PEM and TrustCommands, by system, are set if no authority has signed it.
	PEM           string            `json:"pem,omitempty"`
	TrustCommands map[string]string `json:"trust_commands,omitempty"`
}

// setupFor is for a client that reaches the server at an address.
func (s *server) setupFor(p *policy, address *url.URL) clientSetup {
	setup := clientSetup{NeedsToken: !p.gate.Open(), TokenVariable: serverapi.TokenVariable(address)}
	own, _ := s.certificate(nil)
	// A certificate that lacks the name is behind a proxy with another.
	if s.options.NoTLS || own == nil || own.Leaf == nil || own.Leaf.VerifyHostname(address.Hostname()) != nil {
		return setup
	}
	shown := &shownCertificate{Issuer: own.Leaf.Issuer.String(), Fingerprint: certs.Fingerprint(own.Leaf)}
	if certs.SelfSigned(own.Leaf) {
		shown.PEM, shown.TrustCommands = string(certs.PEM(own)), map[string]string{
			"linux":   `export SSL_CERT_FILE="$PWD/tfcache.pem"`, // clients run in other folders
			"darwin":  certs.TrustCommand("darwin", "tfcache.pem"),
			"windows": certs.TrustCommand("windows", "tfcache.pem"),
		}
	}
	setup.Certificate = shown
	return setup
}
