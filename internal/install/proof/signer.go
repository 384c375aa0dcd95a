package proof

import (
	"bytes"
	"errors"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// signer is a provider author's GPG key, made for one proof.
type signer struct {
	entity *openpgp.Entity
	config *packet.Config
	public string
}

// newSigner makes a key that dates from yesterday, as do its signatures. A
// lifetime of zero means that it never expires.
func newSigner(lifetime time.Duration) (*signer, error) {
	yesterday := time.Now().AddDate(0, 0, -1)
	// An RSA key takes too long to make, and Terraform 1.5 cannot read Ed25519.
	config := &packet.Config{
		Algorithm: packet.PubKeyAlgoECDSA, Curve: packet.CurveNistP256,
		Time: func() time.Time { return yesterday }, KeyLifetimeSecs: uint32(lifetime.Seconds()),
	}
	entity, err := openpgp.NewEntity("tfcache", "", "", config)
	if err != nil {
		return nil, err
	}
	var public bytes.Buffer
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	if err != nil {
		return nil, err
	}
	err = errors.Join(entity.Serialize(armored), armored.Close())
	return &signer{entity: entity, config: config, public: public.String()}, err
}

func (s *signer) id() string { return s.entity.PrimaryKey.KeyIdString() }

// sign returns a detached signature, or nil if it cannot make one.
func (s *signer) sign(text []byte) []byte {
	var signature bytes.Buffer
	if openpgp.DetachSign(&signature, s.entity, bytes.NewReader(text), s.config) != nil {
		return nil
	}
	return signature.Bytes()
}
