package mirror

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/certs"
	"github.com/tfcache/tfcache/internal/remedy"
)

// certificate is asked at each handshake, so a new one breaks no connection.
func (s *server) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return cmp.Or(s.policy.Load().certificate, s.localCertificate.Load()), nil
}

// keepLocalCertificate finds or makes the certificate of a server that is given
// none, and says how to trust it.
func (s *server) keepLocalCertificate() error {
	if s.options.NoTLS || s.localCertificate.Load() != nil {
		return nil
	}
	names := slices.Clone(s.options.TLSNames)
	if host, _, _ := net.SplitHostPort(s.options.Listen); host != "" && !s.address.IP.IsUnspecified() {
		names = append(names, host)
	}
	folder := s.cache.Local("tls")
	certificate, err := certs.Keep(folder, names, s.now())
	if err != nil {
		return remedy.Add(fmt.Errorf("cannot keep a local certificate in %s: %w", folder.Dir, err), "give --tls-cert and --tls-key, or --no-tls")
	}
	file := certs.PublicFile(folder.Dir)
	if s.options.ExportCert != "" {
		file = s.options.ExportCert
		if err := atomicfile.Write(file, certs.PEM(certificate), 0o644); err != nil {
			return fmt.Errorf("cannot write --export-cert: %w", err)
		}
	}
	s.localCertificate.Store(certificate)
	s.log.Info(fmt.Sprintf("using a local certificate for %s, with the fingerprint %s; to trust it: %s",
		strings.Join(certificate.Leaf.DNSNames, ", "), certs.Fingerprint(certificate.Leaf), certs.TrustCommand(runtime.GOOS, file)))
	return nil
}
