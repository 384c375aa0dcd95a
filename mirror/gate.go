package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/mirror/internal/access"
	"github.com/tfcache/tfcache/mirror/internal/login"
)

// readGate sets the ways in which callers show who they are.
func (s *server) readGate(p, old *policy) error {
	grants, err := access.ParseGrants(p.given.OIDCGrants)
	if err == nil && len(grants) > 0 && p.given.OIDCIssuer == "" && p.given.LoginClientID == "" {
		err = errors.New("--oidc-grant needs --oidc-issuer or --login-client-id")
	}
	return errors.Join(err, p.readTokens(old), s.readOIDC(p, old, grants), s.readLogin(p, old, grants))
}

func (p *policy) readTokens(old *policy) (err error) {
	given := p.given
	if given.TokenFile == "" {
		return nil
	}
	if p.gate.Tokens, err = p.files.readTokens(given.TokenFile); err != nil {
		return err
	}
	// Later, emptying the file is the way to revoke the last token.
	if starting := old.client == nil; starting && p.gate.Tokens.Len() == 0 && given.OIDCIssuer == "" && given.LoginClientID == "" {
		return remedy.Add(fmt.Errorf("the token file %s has no token, so nobody could get in", given.TokenFile), "write one a line")
	}
	return nil
}

func (s *server) readOIDC(p, old *policy, grants access.Grants) error {
	given := p.given
	if given.OIDCIssuer == "" {
		if given.OIDCAudience != "" || len(given.OIDCClaims) > 0 {
			return errors.New("--oidc-audience and --oidc-claim need --oidc-issuer")
		}
		return nil
	}
	issuer, err := s.issuerAt(given.OIDCIssuer, p, old)
	if err != nil {
		return fmt.Errorf("--oidc-issuer: %w", err)
	}
	p.gate.OIDC, err = access.NewOIDC(issuer, given.OIDCAudience, given.OIDCClaims, grants)
	return err
}

func (s *server) readLogin(p, old *policy, grants access.Grants) (err error) {
	given := p.given
	address, claims, claimsFlag := cmp.Or(given.LoginIssuer, given.OIDCIssuer), given.LoginClaims, "--login-claim"
	if len(claims) == 0 && address == given.OIDCIssuer {
		claims, claimsFlag = given.OIDCClaims, "--oidc-claim"
	}
	switch {
	case given.LoginClientID == "" && (given.LoginIssuer != "" || given.LoginSecretFile != "" || len(given.LoginClaims) > 0):
		return errors.New("--login-issuer, --login-secret-file and --login-claim need --login-client-id")
	case given.LoginClientID == "":
		return nil
	case address == "":
		return errors.New("--login-client-id needs --login-issuer, the URL of the identity provider")
	case len(claims) == 0:
		return errors.New("--login-client-id needs a --login-claim, like groups=engineering, since a public provider signs in anybody; sub=* admits them all")
	case given.LoginLife < 0:
		return errors.New("--login-life must be more than zero")
	}
	service := &login.Service{
		ClientID: given.LoginClientID, Grants: grants, Life: cmp.Or(given.LoginLife, login.DefaultLife), Sessions: s.sessions,
	}
	if service.Issuer, err = s.issuerAt(address, p, old); err != nil {
		return fmt.Errorf("--login-issuer: %w", err)
	}
	if service.Required, err = access.ParseConditions(claimsFlag, claims); err != nil {
		return err
	}
	if service.ClientSecret, err = p.readLoginSecret(); err != nil {
		return err
	}
	p.login, p.gate.Logins = service, service
	return nil
}

func (p *policy) readLoginSecret() (string, error) {
	path := p.given.LoginSecretFile
	if path == "" {
		return "", nil
	}
	text, err := p.files.readSecret(path)
	if err != nil {
		return "", fmt.Errorf("cannot read --login-secret-file: %w", err)
	}
	secret := strings.TrimSpace(string(text))
	if secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", remedy.Add(fmt.Errorf("%s does not hold a client secret", path), "write the secret alone, on one line, with no invisible character")
	}
	return secret, nil
}

// issuerAt adds an issuer to the policy. It keeps the old policy's, whose keys are known.
func (s *server) issuerAt(address string, p, old *policy) (issuer *access.Issuer, err error) {
	if issuer = cmp.Or(p.issuers[address], old.issuers[address]); issuer == nil {
		if issuer, err = access.NewIssuer(address, s.options.Transport); err != nil {
			return nil, err
		}
	}
	p.issuers[address] = issuer
	return issuer, nil
}
