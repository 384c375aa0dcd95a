package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
)

// unsigned stands in an acceptance for the key that a package lacks.
const unsigned = "unsigned"

// Signers says what a change of signer leads to. The zero value gives a warning.
type Signers struct {
	// Refuse makes it an error.
	Refuse   bool
	accepted []acceptedSigner
}

type acceptedSigner struct {
	provider pattern
	key      string
}

// ParseSigners reads acceptances of the form "hashicorp/aws=KEYID" or "acme/db=unsigned".
func ParseSigners(refuse bool, accepted []string) (Signers, error) {
	signers := Signers{Refuse: refuse}
	for _, text := range accepted {
		address, key, _ := strings.Cut(text, "=")
		provider, err := parsePattern(strings.TrimSpace(address))
		key = strings.TrimSpace(key)
		if isKeyID := len(key) == 16 && strings.Trim(key, "0123456789abcdefABCDEF") == ""; err == nil && !isKeyID && key != unsigned {
			err = errors.New(`it does not end in "=" and a key ID of 16 digits, or in "=unsigned"`)
		}
		if err != nil {
			return Signers{}, remedy.Add(fmt.Errorf("--accept-signer %q: %w", text, err), "write it like hashicorp/aws=34365D9472D7468F")
		}
		signers.accepted = append(signers.accepted, acceptedSigner{provider, key})
	}
	return signers, nil
}

// Accepts reports whether the user has accepted this signer for a provider. An empty key is no signature.
func (s Signers) Accepts(provider tfaddr.Provider, key string) bool {
	return slices.ContainsFunc(s.accepted, func(a acceptedSigner) bool {
		return a.provider.matches(provider) && strings.EqualFold(a.key, keyOrUnsigned(key))
	})
}

// AcceptFlag is the flag that accepts this signer for a provider.
func AcceptFlag(provider tfaddr.Provider, key string) string {
	return fmt.Sprintf("--accept-signer %s=%s", provider, keyOrUnsigned(key))
}

func keyOrUnsigned(key string) string {
	if key == "" {
		return unsigned
	}
	return key
}
