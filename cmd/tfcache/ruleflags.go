package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/cmd/tfcache/internal/settings"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/orchestrator"
)

// ruleFlags points to the settings that a server and a machine have in common.
type ruleFlags struct {
	allowProviders, denyProviders, allowModules, denyModules, exceptions *[]string
	minReleaseAge                                                        *time.Duration
}

func (r ruleFlags) bind(flags *pflag.FlagSet) {
	// Not slices: constraints and reasons hold commas.
	flags.StringArrayVar(r.allowProviders, "allow-provider", nil, "take only the providers that match some such `rule`, like 'hashicorp/*' or 'acme/db >= 2.0'")
	flags.StringArrayVar(r.denyProviders, "deny-provider", nil, "refuse the providers that match this `rule`, like 'hashicorp/aws < 4.0 # the reason'")
	flags.StringArrayVar(r.allowModules, "allow-module", nil, "take only the remote modules that match some such `rule`, like 'acme/*/*' or 'github.com/acme'")
	flags.StringArrayVar(r.denyModules, "deny-module", nil, "refuse the modules that match this `rule`, like 'acme/network/aws 2.1.0 # the reason'")
	flags.Var((*quantity.Duration)(r.minReleaseAge), "min-release-age", "have ranges pass over versions of providers and registry modules that are younger than this, like 7d")
	flags.StringArrayVar(r.exceptions, "min-release-age-except", nil, "let what matches this `rule` be chosen at any age, like 'hashicorp/aws 6.1.1', 'acme/*' for providers or 'acme/*/*' for modules")
}

// checkRules finds a bad rule while it is still known where that was written.
func (g *globals) checkRules(flags *pflag.FlagSet) (faults error) {
	kinds := map[string]rules.Kind{
		"allow-provider": rules.KindProvider, "deny-provider": rules.KindProvider,
		"allow-module": rules.KindModule, "deny-module": rules.KindModule, "min-release-age-except": rules.KindAny,
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		kind, isRule := kinds[flag.Name]
		if !isRule {
			return
		}
		place := g.sources.Place(flag.Name)
		for _, text := range flag.Value.(pflag.SliceValue).GetSlice() {
			if _, err := rules.ParseRule(kind, text); err != nil {
				faults = errors.Join(faults, fmt.Errorf("%s %w", place, err))
			} else if kind == rules.KindProvider && looksLikeModule(text) {
				g.Log.Warn(fmt.Sprintf("%s %q is read as host/namespace/type; for a module, use --%s", place, text, strings.Replace(flag.Name, "provider", "module", 1)))
			}
		}
	})
	return faults
}

// looksLikeModule reports whether a rule's address has three parts, of which the first is an unlikely host.
func looksLikeModule(rule string) bool {
	address, _, _ := strings.Cut(strings.TrimSpace(rule), " ")
	parts := strings.Split(address, "/")
	return len(parts) == 3 && parts[0] != "localhost" && !strings.ContainsAny(parts[0], ".:*")
}

// bindRules adds the flags that say what may be installed.
func (g *globals) bindRules(flags *pflag.FlagSet) {
	r := &g.Rules
	ruleFlags{&r.AllowProviders, &r.DenyProviders, &r.AllowModules, &r.DenyModules, &r.MinReleaseAgeExcept, &r.MinReleaseAge}.bind(flags)
	flags.BoolVar(&r.NoServerRules, "no-server-rules", false, "do not ask --server for its rules, which then bind only what it serves")
}

// bindSigners adds the flags of a command that can move a locked version.
func (g *globals) bindSigners(flags *pflag.FlagSet) {
	flags.Var(settings.Choice(&g.Rules.SignerChange, orchestrator.SignerChangeWarn, orchestrator.SignerChangeError), "signer-change",
		"what follows if a provider's next version has another signer than its locked one, or none")
	flags.StringArrayVar(&g.Rules.AcceptSigners, "accept-signer", nil, "accept a new signer, given as `provider=key`; the key is an ID or the word unsigned")
}

func (g *globals) bindForceDestroy(flags *pflag.FlagSet) {
	flags.BoolVar(&g.Rules.ForceDestroy, "force-destroy", false, "let a destroy, and its init, use locked versions that a rule refuses")
}
