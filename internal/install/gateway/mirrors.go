package gateway

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// AddMirrors leads to the cache those providers that come by the mirror protocol.
// A network mirror must be HTTPS, so the client is given a certificate to trust.
// Where it takes none, it gets a folder of the archives that were already fetched.
func (g *Gateway) AddMirrors(ctx context.Context, providers []tfaddr.Provider, fetched map[tfaddr.Provider]*fetch.Package) (err error) {
	f, bySource := g.Fetcher, map[fetch.Source][]tfaddr.Provider{}
	for _, provider := range providers {
		sources, err := f.Sources(provider)
		p := fetched[provider]
		if err != nil || !f.ByMirror(provider, sources[0], p != nil && p.Evidence.Mirrored) || f.TrustsAllHashes(sources[0]) && !f.Cache.Offline() {
			continue
		}
		// One rule can stand for several only when the version is settled.
		if len(sources) == 1 && g.TakesCertificate || p != nil {
			bySource[sources[0]] = append(bySource[sources[0]], provider)
		}
	}
	for source, providers := range bySource {
		rule := cliconfig.Mirror{Providers: providers, TrustAllHashes: source.Method.TrustAllHashes}
		if g.TakesCertificate {
			rule.URL, err = g.serveMirror(source.View)
		} else {
			rule.Path, err = g.writeMirror(ctx, providers, fetched)
		}
		if err != nil {
			return err
		}
		g.mirrors = append(g.mirrors, rule)
	}
	return nil
}

func (g *Gateway) serveMirror(view *cache.View) (*url.URL, error) {
	server, err := g.serve(view, true)
	if err != nil {
		return nil, err
	}
	g.certificates = append(g.certificates, server.CertificatePEM...)
	return server.URL.JoinPath(route.Mirror, "/"), nil
}

// usualRoots returns the authorities that the client trusts anyway, which
// SSL_CERT_FILE would otherwise hide from it, and from git beneath it.
func (g *Gateway) usualRoots() []byte {
	paths := []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/pki/tls/cacert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
		"/usr/local/etc/ssl/cert.pem",
	}
	if own := g.Fetcher.Env.Get("SSL_CERT_FILE"); own != "" {
		paths = []string{userpath.From(g.Root, own)}
	}
	for _, path := range paths {
		if roots, err := userfile.Read(path, userfile.List); err == nil {
			return roots
		}
	}
	return nil
}

// writeMirror lays the providers' archives out as a filesystem mirror.
func (g *Gateway) writeMirror(ctx context.Context, providers []tfaddr.Provider, fetched map[tfaddr.Provider]*fetch.Package) (string, error) {
	dir, err := g.folder()
	if err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp(dir, "mirror"); err != nil {
		return "", err
	}
	for _, provider := range providers {
		p := fetched[provider]
		archive, err := p.Source.View.Archive(ctx, p.Evidence)
		if err != nil {
			return "", err
		}
		err = hardLinkOrCopy(archive, filepath.Join(datadir.AddressFolder(dir, provider), p.ArchiveName()))
		if err := errors.Join(err, archive.Close()); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func hardLinkOrCopy(file *os.File, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); err == nil {
		return nil
	}
	return link.CreateFile(path, 0o600, file)
}
