package registry

import (
	"encoding/json"
	"fmt"
	"net/url"
)

// Evidence is what a source says about a package: its record, checksums and signature.
// Nothing in it is checked until [Evidence.Verify]. Its JSON form holds no URL.
type Evidence struct {
	Package  Package `json:"package"`
	Filename string  `json:"filename"`
	// Digest is the archive's. It is zero if a mirror named no single "zh:" hash.
	Digest Digest `json:"digest,omitzero"`

	// Record is the registry's package record, with its keys and without its URLs.
	Record    []byte `json:"record,omitempty"`
	Sums      []byte `json:"sums,omitempty"`
	Signature []byte `json:"signature,omitempty"`

	// Mirrored is set when the package came from a mirror, which signs nothing.
	// The archive must then match one of MirrorHashes, if there are any.
	Mirrored     bool   `json:"mirrored,omitempty"`
	MirrorHashes []Hash `json:"mirror_hashes,omitempty"`

	// archive is the download URL that the service at askedAt gave. Neither is stored.
	archive *url.URL
	askedAt string
}

// record is the part of a registry's package record that clients read.
type record struct {
	Protocols    []string `json:"protocols"`
	OS           string   `json:"os"`
	Arch         string   `json:"arch"`
	Filename     string   `json:"filename"`
	Shasum       string   `json:"shasum"`
	DownloadURL  string   `json:"download_url"`
	SumsURL      string   `json:"shasums_url"`
	SignatureURL string   `json:"shasums_signature_url"`
	SigningKeys  struct {
		Keys []signingKey `json:"gpg_public_keys"`
	} `json:"signing_keys"`
	// Packages is decoded apart, since only some clients refuse a bad one.
	Packages json.RawMessage `json:"packages"`
}

type signingKey struct {
	Armor          string `json:"ascii_armor"`
	TrustSignature string `json:"trust_signature"`
}

// Reply is the origin's package record with only its three URLs replaced.
// Mirrored evidence has no record, and gives nil.
func (e Evidence) Reply(archiveURL, sumsURL, signatureURL string) []byte {
	if e.Mirrored {
		return nil
	}
	return withURLs(e.Record, encode(archiveURL), encode(sumsURL), encode(signatureURL))
}

func withURLs(record []byte, archive, sums, signature json.RawMessage) []byte {
	return editObject(record, object{"download_url": archive, "shasums_url": sums, "shasums_signature_url": signature})
}

// wirePackage is the JSON form of a [Package].
type wirePackage struct {
	Provider string   `json:"provider"`
	Version  string   `json:"version"`
	Platform Platform `json:"platform"`
}

// MarshalJSON implements [json.Marshaler].
func (p Package) MarshalJSON() ([]byte, error) {
	if p.Provider.IsZero() {
		return []byte("null"), nil
	}
	return json.Marshal(wirePackage{p.Provider.String(), p.Version.String(), p.Platform})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Package) UnmarshalJSON(raw []byte) error {
	var wire *wirePackage
	if err := json.Unmarshal(raw, &wire); err != nil || wire == nil {
		return err
	}
	provider, err := ParseProvider(wire.Provider, OpenTofuHost)
	if err != nil {
		return err
	}
	version, err := ParseVersion(wire.Version)
	if err != nil {
		return err
	}
	if wire.Platform == (Platform{}) {
		return fmt.Errorf("%s %s names no platform", provider, version)
	}
	*p = Package{provider, version, wire.Platform}
	return nil
}
