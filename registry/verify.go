package registry

import (
	"bytes"
	_ "embed" // for the partner key
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/tfcache/tfcache/internal/remedy"
)

// partnerKey is HashiCorp's public "Terraform Partner Signing" key, fingerprint
// 5189 0657 C5AC DB4B 8230 8656 7D72 D426 8E46 60FC. It is HashiCorp's work, not
// this project's, and is the key that Terraform checks trust signatures with.
//
//go:embed hashicorp-partners.asc
var partnerKey string

// officialKey is the fingerprint of the key that HashiCorp signs its own
// providers with. Terraform looks at no trust signature for it.
const officialKey = "C874011F0AB405110D02105534365D9472D7468F"

// Policy is the rules of one client. The zero value accepts what some current
// client would, which is right for a server.
type Policy struct {
	// Terraform needs a signature always, refuses an expired one, and checks a
	// key's trust signature. It ignores the next three fields.
	Terraform bool
	// EnforceSignature is OPENTOFU_ENFORCE_GPG_VALIDATION=true.
	EnforceSignature bool
	// EnforceExpiry is OPENTOFU_ENFORCE_GPG_EXPIRATION=true.
	EnforceExpiry bool
	// Packages checks and uses the record's "packages", as OpenTofu does from 1.12.
	Packages bool

	// OldOpenPGP is for Terraform before 1.6, which cannot read an Ed25519 key
	// and does not notice that a signature has expired.
	OldOpenPGP bool
	// RefuseExpiredKey is for Terraform 1.6.0, which refuses a key that has expired.
	RefuseExpiredKey bool
}

// Verdict is what a client concludes from evidence that it accepts.
type Verdict struct {
	// Signer is the signing key's id, or empty for an unsigned package.
	Signer string
	// Hashes is what the client adds to a lock file beside the tree's own "h1:",
	// sorted. It is empty for mirrored evidence.
	Hashes []Hash
	// Size is the size that the archive must have, or 0 if this client does not check it.
	Size int64
}

// Verify judges the evidence as a client would. If it passes, an archive with
// e.Digest is genuine. The error is a [*VerifyError].
func (e Evidence) Verify(policy Policy) (Verdict, error) {
	if policy.Terraform {
		policy.EnforceSignature, policy.EnforceExpiry, policy.Packages = false, false, false
	}
	verdict, err := e.judge(policy)
	if err != nil {
		return Verdict{}, &VerifyError{Package: e.Package, Reason: err.Error()}
	}
	slices.Sort(verdict.Hashes)
	verdict.Hashes = slices.Compact(verdict.Hashes)
	return verdict, nil
}

func (e Evidence) judge(policy Policy) (Verdict, error) {
	if e.Mirrored {
		if len(e.MirrorHashes) > 0 && !slices.ContainsFunc(e.MirrorHashes, Hash.known) {
			return Verdict{}, errors.New(`the mirror gives no "h1:" or "zh:" hash, only kinds that clients do not know`)
		}
		return Verdict{}, nil
	}
	var rec record
	if err := json.Unmarshal(e.Record, &rec); err != nil {
		return Verdict{}, fmt.Errorf("the package record is not valid: %w", err)
	}
	if err := errors.Join(e.checkRecord(rec), checkProtocols(rec.Protocols)); err != nil {
		return Verdict{}, err
	}
	if err := e.checkSums(); err != nil {
		return Verdict{}, err
	}

	var verdict Verdict
	signatureOptional := !policy.Terraform && !policy.EnforceSignature && e.Package.Provider.Hostname == OpenTofuHost
	if keys := rec.SigningKeys.Keys; len(keys) > 0 || !signatureOptional {
		var err error
		if verdict, err = e.checkSignature(keys, policy); err != nil {
			return Verdict{}, err
		}
	}
	verdict.Hashes = summedHashes(e.Sums)
	if policy.Packages {
		size, reported, err := e.checkPackages(rec.Packages)
		if err != nil {
			return Verdict{}, err
		}
		verdict.Size = size
		// No signature covers these, so they count only where none is required.
		if signatureOptional {
			verdict.Hashes = append(verdict.Hashes, reported...)
		}
	}
	return verdict, nil
}

// checkRecord makes sure that the record describes this platform, file and digest.
func (e Evidence) checkRecord(rec record) error {
	if got := (Platform{rec.OS, rec.Arch}); got != e.Package.Platform {
		return fmt.Errorf("the registry answered with the package for %q", got)
	}
	digest, err := ParseDigest(rec.Shasum)
	if err != nil {
		return fmt.Errorf("the record's shasum %w", err)
	}
	if digest != e.Digest || rec.Filename != e.Filename {
		return fmt.Errorf("the record describes %q with checksum %s, not %q with %s", rec.Filename, digest, e.Filename, e.Digest)
	}
	return nil
}

func checkProtocols(protocols []string) error {
	supported := len(protocols) == 0
	for _, text := range protocols {
		version, err := ParseVersion(text)
		if err != nil {
			return fmt.Errorf("the record's protocol %w", err)
		}
		supported = supported || version.Prerelease == "" && (version.Major == 5 || version.Major == 6)
	}
	if !supported {
		return remedy.Add(fmt.Errorf("it speaks plugin protocol %s, and clients speak 5 and 6", strings.Join(protocols, ", ")), "choose another version")
	}
	return nil
}

// checkSums goes by the first line for the file, as clients do.
func (e Evidence) checkSums() error {
	for line := range bytes.Lines(e.Sums) {
		fields := strings.Fields(string(line))
		if len(fields) < 2 || fields[1] != e.Filename {
			continue
		}
		digest, err := ParseDigest(fields[0])
		if err != nil {
			return fmt.Errorf("in SHA256SUMS, %w", err)
		}
		if digest != e.Digest {
			return remedy.Add(fmt.Errorf("SHA256SUMS gives checksum %s for %q, but the registry gives %s", digest, e.Filename, e.Digest), "tell the provider's publisher")
		}
		return nil
	}
	return remedy.Add(fmt.Errorf("SHA256SUMS has no checksum for %q", e.Filename), "tell the provider's publisher")
}

// summedHashes gives a hash for every line of SHA256SUMS. Clients take none
// from a file in which any line is not a checksum.
func summedHashes(sums []byte) []Hash {
	var hashes []Hash
	for line := range bytes.Lines(sums) {
		fields := strings.Fields(string(line))
		if len(fields) == 0 {
			continue
		}
		digest, err := ParseDigest(fields[0])
		if err != nil || len(fields) < 2 {
			return nil
		}
		hashes = append(hashes, digest.Hash())
	}
	return hashes
}

func (e Evidence) checkSignature(keys []signingKey, policy Policy) (Verdict, error) {
	if len(keys) == 0 {
		return Verdict{}, remedy.Add(errors.New("the registry lists no signing key, and the client needs a signature for it"), "tell the provider's publisher")
	}
	var expiredKey *Verdict
	for _, key := range keys {
		if policy.OldOpenPGP && !readByOldOpenPGP(key.Armor) {
			return Verdict{}, remedy.Add(errors.New("the registry lists a kind of signing key, such as Ed25519, that Terraform reads only from 1.6"), "use a later Terraform")
		}
		signer, err := signedBy(key.Armor, bytes.NewReader(e.Sums), bytes.NewReader(e.Signature))
		keyExpired := errors.Is(err, pgperrors.ErrKeyExpired)
		expired := keyExpired || (!policy.Terraform || policy.OldOpenPGP) && errors.Is(err, pgperrors.ErrSignatureExpired)
		switch {
		case errors.Is(err, pgperrors.ErrUnknownIssuer):
			continue
		case err != nil && !expired || signer == nil:
			return Verdict{}, fmt.Errorf("the signature of SHA256SUMS is not valid (%w); the files may have been tampered with", err)
		}
		verdict := Verdict{Signer: signer.PrimaryKey.KeyIdString()}
		if keyExpired && policy.RefuseExpiredKey {
			return Verdict{}, remedy.Add(fmt.Errorf("signing key %s has expired, which Terraform 1.6.0 refuses", verdict.Signer), "use a later Terraform")
		}
		if policy.Terraform {
			return verdict, checkTrust(key, signer)
		}
		if !expired {
			return verdict, nil
		}
		// OpenTofu tries the other keys: a later entry may be the same key, renewed.
		if expiredKey == nil {
			expiredKey = &verdict
		}
	}
	switch {
	case expiredKey == nil:
		return Verdict{}, errors.New("the signature of SHA256SUMS is by none of the keys that the registry lists; the files may have been tampered with")
	case policy.EnforceExpiry:
		return Verdict{}, fmt.Errorf("signing key %s or its signature has expired, and OPENTOFU_ENFORCE_GPG_EXPIRATION is set", expiredKey.Signer)
	}
	return *expiredKey, nil
}

// signedBy can return both a signer and an expiry error. The library reports expiry
// only for a signature that is otherwise right.
func signedBy(armoredKeys string, signed, signature io.Reader) (*openpgp.Entity, error) {
	ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armoredKeys))
	if err != nil {
		return nil, fmt.Errorf("a signing key cannot be read: %w", err)
	}
	return openpgp.CheckDetachedSignature(ring, signed, signature, nil)
}

// readByOldOpenPGP reports whether Terraform 1.5 finds a key that it can use.
// It passes over a key if that, or any of its subkeys, is of a newer kind.
func readByOldOpenPGP(armoredKeys string) bool {
	ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(armoredKeys))
	isNewer := func(key *packet.PublicKey) bool {
		curve, _ := key.Curve() // a key that is not elliptic has none
		return key.Version > 4 || !slices.Contains([]packet.Curve{"", packet.CurveNistP256, packet.CurveNistP384, packet.CurveNistP521}, curve)
	}
	// A ring that nobody can read is reported when the signature is checked.
	return err != nil || slices.ContainsFunc(ring, func(entity *openpgp.Entity) bool {
		return !isNewer(entity.PrimaryKey) && !slices.ContainsFunc(entity.Subkeys, func(sub openpgp.Subkey) bool { return isNewer(sub.PublicKey) })
	})
}

// checkTrust checks a key's claim to belong to one of HashiCorp's partners.
func checkTrust(key signingKey, signer *openpgp.Entity) error {
	if key.TrustSignature == "" || fmt.Sprintf("%X", signer.PrimaryKey.Fingerprint) == officialKey {
		return nil
	}
	subject, subjectErr := armor.Decode(strings.NewReader(key.Armor))
	signature, signatureErr := armor.Decode(strings.NewReader(key.TrustSignature))
	err := errors.Join(subjectErr, signatureErr)
	if err == nil {
		_, err = signedBy(partnerKey, subject.Body, signature.Body)
	}
	if err != nil && !errors.Is(err, pgperrors.ErrKeyExpired) {
		return fmt.Errorf("the signing key's trust signature is not HashiCorp's (%w)", err)
	}
	return nil
}

// checkPackages returns this archive's size and every platform's hashes.
func (e Evidence) checkPackages(raw json.RawMessage) (size int64, hashes []Hash, err error) {
	var packages map[string]struct {
		Hashes []Hash `json:"hashes"`
		Size   int64  `json:"package_size"`
	}
	if len(raw) > 0 {
		if err := json.Unmarshal(raw, &packages); err != nil {
			return 0, nil, fmt.Errorf(`the record's "packages" is not valid: %w`, err)
		}
	}
	if len(packages) == 0 {
		return 0, nil, nil
	}
	for name, pkg := range packages {
		if _, err := ParsePlatform(name); err != nil {
			return 0, nil, fmt.Errorf(`in the record's "packages", %w`, err)
		}
		for _, hash := range pkg.Hashes {
			if !hash.wellFormed() {
				return 0, nil, fmt.Errorf(`in the record's "packages", %q is not a hash`, hash)
			}
			if hash.known() {
				hashes = append(hashes, hash)
			}
		}
	}
	own := packages[e.Package.Platform.String()]
	otherArchive := func(h Hash) bool { return h.known() && !h.OfTree() && h != e.Digest.Hash() }
	if own.Size <= 0 || !slices.Contains(own.Hashes, e.Digest.Hash()) || slices.ContainsFunc(own.Hashes, otherArchive) {
		return 0, nil, errors.New(`the record's "packages" does not list this platform with a size and the archive's checksum`)
	}
	return own.Size, hashes, nil
}
