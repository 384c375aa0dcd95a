package layout

import (
	"net/url"
	"strings"

	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/registry"
)

// Clients holds the releases of OpenTofu and Terraform. They have no via: their
// makers' signatures make them the same wherever they came from.
const Clients = "v1/clients"

// ClientFolder holds all of a product's releases.
func ClientFolder(product clientrelease.Product) string { return join(Clients, string(product)) }

// ClientEvidence is the key of a release's checksums and signature.
func ClientEvidence(r clientrelease.Release) string {
	return join(ClientFolder(r.Product), r.Version.String(), "evidence.json")
}

// ClientArchive identifies one stored archive of a client.
type ClientArchive struct {
	Archive clientrelease.Archive
	Digest  registry.Digest
}

// Key is the archive's key.
func (c ClientArchive) Key() string {
	a := c.Archive
	return join(ClientFolder(a.Product), a.Version.String(), a.Platform.String()) + "/" + c.Digest.String() + string(a.Format)
}

// Keys lists the archive's files in the order of publishing.
func (c ClientArchive) Keys() []string { return []string{ClientEvidence(c.Archive.Release), c.Key()} }

// ParseClientRelease returns the release whose folder a key is in.
func ParseClientRelease(key string) (r clientrelease.Release, ok bool) {
	rest, below := strings.CutPrefix(key, Clients+"/")
	parts := strings.Split(rest, "/")
	if !below || len(parts) < 3 {
		return r, false
	}
	text, _ := url.PathUnescape(parts[1])
	version, err := registry.ParseVersion(text)
	product, ok := clientrelease.ParseProduct(parts[0])
	return clientrelease.Release{Product: product, Version: version}, ok && err == nil
}

// ParseClientKey undoes [ClientArchive.Key].
func ParseClientKey(key string) (ClientArchive, bool) {
	release, inRelease := ParseClientRelease(key)
	digest, kind, _ := ParseDigestKey(key)
	if !inRelease || kind != Zip && kind != Tarball {
		return ClientArchive{}, false
	}
	parts := strings.Split(key, "/")
	platform, err := registry.ParsePlatform(parts[len(parts)-2])
	c := ClientArchive{clientrelease.Archive{Release: release, Platform: platform, Format: clientrelease.Format(kind)}, digest}
	if err != nil || c.Key() != key {
		return ClientArchive{}, false
	}
	return c, true
}
