package mirror

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"go.uber.org/zap"
)

// reloadTimeout bounds a slow config address or credentials helper.
const reloadTimeout = 55 * time.Second

// keepReloading runs until ctx ends. Only it replaces the first policy.
func (s *server) keepReloading(ctx context.Context) {
	ticker := time.NewTicker(cmp.Or(s.options.reloadEvery, time.Minute))
	defer ticker.Stop()
	for {
		// Asking now spares the first job the wait, and shows a wrong URL early.
		for _, issuer := range s.policy.Load().issuers {
			go func() {
				if err := issuer.Check(); err != nil && ctx.Err() == nil {
					s.log.Warn("OIDC tokens cannot be checked yet; is --oidc-issuer right?", zap.String("issuer", issuer.URL()), zap.Error(err))
				}
			}()
		}
		s.upstream.Refresh(ctx)
		s.policy.Load().login.Sweep(ctx)
		select {
		case <-ticker.C:
			s.reload(ctx, false)
		case <-s.options.ReloadNow:
			s.reload(ctx, true)
		case <-ctx.Done():
			return
		}
	}
}

func (s *server) reload(running context.Context, asked bool) {
	ctx, cancel := context.WithTimeout(running, reloadTimeout)
	defer cancel()
	old := s.policy.Load()
	given, err := old.given, error(nil)
	if s.options.Reload != nil {
		given, err = s.options.Reload(ctx)
	}
	if err == nil {
		err = s.readAndAdopt(ctx, given, old)
	}
	if running.Err() != nil {
		return
	}
	if err != nil {
		// A broken config must not keep a revoked token or an old certificate in use.
		if err := s.readAndAdopt(ctx, old.given, old); err != nil {
			s.rereadSecrets(ctx, *old)
		}
		s.badSettings.Store(true)
		message := "the new settings are bad; keeping the old ones"
		if old.given.TokenFile != "" {
			message += ", except for tokens that were added to the token file or taken out of it"
		}
		s.log.Error(message, zap.Error(err))
		return
	}
	s.badSettings.Store(false)
	if asked || !reflect.DeepEqual(given, old.given) {
		s.log.Info("reloaded the settings")
	}
}

func (s *server) readAndAdopt(ctx context.Context, given Policy, old *policy) error {
	p, err := s.readPolicy(ctx, given, old)
	if err == nil && p.certificate == nil {
		err = s.keepLocalCertificate()
	}
	if err == nil {
		s.adopt(ctx, p)
	}
	return err
}

// rereadSecrets takes what is sound of the token file and the certificate, so
// that no mistake holds back a revocation or a renewal.
func (s *server) rereadSecrets(ctx context.Context, p policy) {
	if p.given.TokenFile != "" {
		tokens, err := p.files.readTokens(p.given.TokenFile)
		p.gate.Tokens = cmp.Or(tokens, p.gate.Tokens)
		if tokens != nil && err != nil {
			s.log.Warn("only the tokens that can be read are let in", zap.Int("tokens", tokens.Len()), zap.Error(err))
		}
	}
	_ = p.readCertificate(s.options.NoTLS) // after an error, the old one stays
	s.adopt(ctx, &p)
}
