package standin

import (
	"bytes"
	"errors"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Signer is a provider author's GPG key.
type Signer struct {
	entity *openpgp.Entity
	config *packet.Config
	public string
}

// NewSigner makes a key that does not expire.
func NewSigner() (*Signer, error) {
	return newSigner(time.Now().Add(-time.Hour), 0, packet.PubKeyAlgoECDSA)
}

// NewEd25519Signer makes a key that Terraform 1.5 cannot read.
func NewEd25519Signer() (*Signer, error) {
	return newSigner(time.Now().Add(-time.Hour), 0, packet.PubKeyAlgoEdDSA)
}

// NewExpiredSigner makes a key that was valid when it signed, and no longer is.
func NewExpiredSigner() (*Signer, error) {
	return newSigner(time.Now().AddDate(-1, 0, 0), 24*time.Hour, packet.PubKeyAlgoECDSA)
}

func newSigner(at time.Time, lifetime time.Duration, algorithm packet.PublicKeyAlgorithm) (*Signer, error) {
	config := &packet.Config{
		Algorithm:       algorithm,
		Time:            func() time.Time { return at },
		KeyLifetimeSecs: uint32(lifetime.Seconds()),
	}
	if algorithm == packet.PubKeyAlgoECDSA {
		config.Curve = packet.CurveNistP256 // every client reads it, and it is far quicker to make than an RSA key
	}
	entity, err := openpgp.NewEntity("Stand-in registry", "", "keys@example.test", config)
	if err != nil {
		return nil, err
	}
	var public bytes.Buffer
	armored, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	if err != nil {
		return nil, err
	}
	err = errors.Join(entity.Serialize(armored), armored.Close())
	return &Signer{entity: entity, config: config, public: public.String()}, err
}

func (s *Signer) sign(text []byte) ([]byte, error) {
	var signature bytes.Buffer
	err := openpgp.DetachSign(&signature, s.entity, bytes.NewReader(text), s.config)
	return signature.Bytes(), err
}
