package registry

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// Digest is the SHA-256 of a file. Its text form is lower-case hexadecimal.
type Digest [sha256.Size]byte

// ParseDigest reads 64 hexadecimal digits.
func ParseDigest(text string) (Digest, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("%q is not a SHA-256 digest: it takes 64 hexadecimal digits", text)
	}
	return Digest(raw), nil
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// Hash is the "zh:" hash of the archive that has this digest.
func (d Digest) Hash() Hash { return Hash(archiveScheme + d.String()) }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDigest(string(text))
	return err
}

// Hash is a package checksum as lock files and mirrors write it: a scheme, a
// colon and a value. "zh:" covers an archive's bytes and "h1:" its unpacked files.
type Hash string

const (
	archiveScheme = "zh:"
	treeScheme    = "h1:"
)

// Digest returns the archive digest in a "zh:" hash, and false for any other.
func (h Hash) Digest() (Digest, bool) {
	text, ok := strings.CutPrefix(string(h), archiveScheme)
	digest, err := ParseDigest(text)
	return digest, ok && err == nil
}

// OfTree reports whether this is an "h1:" hash.
func (h Hash) OfTree() bool { return strings.HasPrefix(string(h), treeScheme) }

func (h Hash) known() bool { return h.OfTree() || strings.HasPrefix(string(h), archiveScheme) }

func (h Hash) wellFormed() bool { return strings.Index(string(h), ":") > 0 }
