package install

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/userpath"
)

// A network mirror must be HTTPS. This file has the two ways around a
// certificate that no authority signed.

// usualRoots returns the authorities that the client trusts anyway, which
// SSL_CERT_FILE would otherwise hide from it, and from git beneath it.
func (u *unit) usualRoots() []byte {
	paths := []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/pki/tls/cacert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
		"/usr/local/etc/ssl/cert.pem",
	}
	if own := client.Env(u.call.Env).Get("SSL_CERT_FILE"); own != "" {
		paths = []string{userpath.From(u.root, own)}
	}
	for _, path := range paths {
		if roots, err := os.ReadFile(path); err == nil {
			return roots
		}
	}
	return nil
}

// packMirror lays the providers' archives out as a filesystem mirror, for
// systems where the client takes no certificate from a file.
func (g *gateway) packMirror(ctx context.Context, providers []tfaddr.Provider) (string, error) {
	dir, err := g.folder()
	if err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp(dir, "mirror"); err != nil {
		return "", err
	}
	for _, provider := range providers {
		f := g.packages[provider]
		pkg := f.evidence.Package
		name := pkg.ArchiveName()
		archive, err := f.source.view.Archive(ctx, f.evidence)
		if err != nil {
			return "", err
		}
		if err := errors.Join(share(archive, filepath.Join(providerFolder(dir, provider), name)), archive.Close()); err != nil {
			return "", err
		}
	}
	return dir, nil
}

// share gives a file a second name, or failing that a copy.
func share(file *os.File, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if os.Link(file.Name(), path) == nil {
		return nil
	}
	return create(path, 0o600, file)
}

func create(path string, mode os.FileMode, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
