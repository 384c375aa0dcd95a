package published

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

const exportAdvice = `give the public key, as "gpg --armor --export KEY_ID" prints it`

// NewSigning checks the signature of a list of checksums. The signature and the key may
// each be binary or in ASCII armor; the result has them as clients read them, and holds
// no key but the signer's.
func NewSigning(sums, signature, key []byte) (Signing, error) {
	ring, err := readPublicKeys(key)
	if err != nil {
		return Signing{}, err
	}
	if signature, err = withoutArmor(signature); err != nil {
		return Signing{}, fmt.Errorf("the signature of SHA256SUMS cannot be read: %w", err)
	}
	signer, err := openpgp.CheckDetachedSignature(ring, bytes.NewReader(sums), bytes.NewReader(signature), nil)
	switch {
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return Signing{}, remedy.Add(fmt.Errorf("the signature of SHA256SUMS is not by key %s", ring[0].PrimaryKey.KeyIdString()), "give the public key of whoever signed the release")
	case errors.Is(err, pgperrors.ErrKeyExpired), errors.Is(err, pgperrors.ErrSignatureExpired), errors.Is(err, pgperrors.ErrKeyRevoked):
		return Signing{}, remedy.Add(fmt.Errorf("the signature of SHA256SUMS no longer counts (%w)", err), "sign the release with a key that is valid now")
	case err != nil:
		return Signing{}, remedy.Add(fmt.Errorf("the signature of SHA256SUMS is not valid (%w)", err), "sign the file again if it was changed, even in its line ends")
	}
	var armored bytes.Buffer
	out, err := armor.Encode(&armored, openpgp.PublicKeyType, nil)
	if err == nil {
		err = errors.Join(signer.Serialize(out), out.Close())
	}
	return Signing{Sums: sums, Signature: signature, Signer: signer.PrimaryKey.KeyIdString(), Key: armored.String() + "\n"}, err
}

func readPublicKeys(key []byte) (openpgp.EntityList, error) {
	if len(key) == 0 {
		return nil, remedy.Add(errors.New("there is no key"), exportAdvice)
	}
	packets, err := withoutArmor(key)
	var ring openpgp.EntityList
	if err == nil {
		ring, err = openpgp.ReadKeyRing(bytes.NewReader(packets))
	}
	if err != nil || len(ring) == 0 {
		return nil, remedy.Add(errors.New("the key is not an OpenPGP key"), exportAdvice)
	}
	if slices.ContainsFunc(ring, func(entity *openpgp.Entity) bool { return entity.PrivateKey != nil }) {
		return nil, remedy.Add(errors.New("the key is a private key, which must stay with its owner"), exportAdvice)
	}
	return ring, nil
}

// withoutArmor returns the packets of every armored block in a text, or anything else as it is.
func withoutArmor(raw []byte) (packets []byte, _ error) {
	const begin = "-----BEGIN PGP "
	text, err := usertext.Decode(raw)
	if err != nil || !bytes.Contains(text, []byte(begin)) {
		return raw, nil
	}
	for _, rest := range bytes.Split(text, []byte(begin))[1:] {
		block, err := armor.Decode(bytes.NewReader(slices.Concat([]byte(begin), rest)))
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(block.Body)
		if err != nil {
			return nil, err
		}
		packets = append(packets, body...)
	}
	return packets, nil
}
