package clientrelease

import (
	"strings"

	"github.com/tfcache/tfcache/registry"
)

// Evidence shows that a release's archives are its maker's. See [Keys.Verify].
type Evidence struct {
	Sums      []byte `json:"sums"`
	Signature []byte `json:"signature"`
	// These are OpenTofu's second signature of Sums. tfcache only passes them on,
	// to a tenv that has cosign to check them with.
	CosignSignature   []byte `json:"cosign_signature,omitempty"`
	CosignCertificate []byte `json:"cosign_certificate,omitempty"`
}

// fields gives the place of each of the evidence's files, by its name in a release.
func (e *Evidence) fields(r Release) map[string]*[]byte {
	fields := map[string]*[]byte{r.SumsName(): &e.Sums, r.SignatureName(): &e.Signature}
	if r.Product == OpenTofu {
		fields[r.SumsName()+".sig"], fields[r.SumsName()+".pem"] = &e.CosignSignature, &e.CosignCertificate
	}
	return fields
}

// File returns one of the evidence's files as its maker published it, or nil.
func (e Evidence) File(r Release, name string) []byte {
	if field := e.fields(r)[name]; field != nil {
		return *field
	}
	return nil
}

// Digests returns the checksum of each of a release's archives.
func (e Evidence) Digests(r Release) map[Archive]registry.Digest {
	digests := map[Archive]registry.Digest{}
	for line := range strings.Lines(string(e.Sums)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		archive, ok := ParseArchive(name)
		if digest, err := registry.ParseDigest(sum); err == nil && ok && archive.Release == r {
			digests[archive] = digest
		}
	}
	return digests
}
