package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tfcache/tfcache/internal/cache/dates"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/rules/serverrules"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// Rules say which providers and modules may be installed. Those of [Options.Server] hold as well.
type Rules struct {
	// These are rules like "hashicorp/aws < 6.0 # the reason". A version may be installed
	// if no deny rule matches it and, where there are allow rules, one of them does.
	AllowProviders, DenyProviders, AllowModules, DenyModules []string
	// MinReleaseAge has a range pass over younger versions, unless a rule in MinReleaseAgeExcept matches them.
	MinReleaseAge       time.Duration
	MinReleaseAgeExcept []string
	// NoServerRules keeps the server's rules from binding what this machine has cached.
	NoServerRules bool
	// ForceDestroy lets a destroy use the versions that a unit has, whatever the rules say.
	ForceDestroy bool

	// SignerChange says what follows if a provider's next version has another signer than its locked one.
	SignerChange SignerChange
	// AcceptSigners are the changes that are expected, each like "hashicorp/aws=KEYID" or "acme/db=unsigned".
	AcceptSigners []string
}

// SignerChange is what a change of signer leads to. The zero value is SignerChangeWarn.
type SignerChange string

// What a change of signer can lead to.
const (
	SignerChangeWarn  SignerChange = "warn"
	SignerChangeError SignerChange = "error"
)

func (r Rules) parse() (rules.Policy, rules.Signers, error) {
	own, err := rules.Settings{
		AllowProviders: r.AllowProviders, DenyProviders: r.DenyProviders, AllowModules: r.AllowModules, DenyModules: r.DenyModules,
		MinReleaseAge: r.MinReleaseAge, MinReleaseAgeExcept: r.MinReleaseAgeExcept,
	}.Parse("this machine")
	signers, badSigners := rules.ParseSigners(r.SignerChange == SignerChangeError, r.AcceptSigners)
	if !slices.Contains([]SignerChange{"", SignerChangeWarn, SignerChangeError}, r.SignerChange) {
		badSigners = remedy.Add(fmt.Errorf("a change of signer cannot lead to %q", r.SignerChange), "use warn or error")
	}
	return own, signers, errors.Join(err, badSigners)
}

func (o Options) obeysServer() bool { return o.Server != nil && !o.Rules.NoServerRules }

// mayRefuse reports whether some rule could stop a unit that is already initialised.
func (o Options) mayRefuse() bool { return o.obeysServer() || o.Rules.limitsVersions() }

func (r Rules) limitsVersions() bool {
	return len(r.AllowProviders)+len(r.DenyProviders)+len(r.AllowModules)+len(r.DenyModules) > 0
}

// openScreen starts the request for the server's rules, which then runs while the units are read.
func (w *workbench) openScreen(ctx context.Context, own rules.Policy) {
	if len(own) == 0 && !w.obeysServer() {
		return
	}
	w.screen = &screen.Screen{Rules: func() rules.Policy { return own }, Book: dates.NewBook(w.cache.Store, w.Offline), Now: time.Now}
	if w.Server == nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	server := sync.OnceValues(func() (serverapi.Client, error) { return w.serverClient(ctx) })
	connect := func(context.Context) (serverapi.Client, error) { return server() }
	w.screen.Sources, w.stopAskingRules = dates.Sources{Server: connect, ServerOnly: w.ServerOnly}, cancel
	if !w.obeysServer() {
		return
	}
	memory := serverrules.Memory{
		Server: w.Server, Connect: connect, Notes: w.notes(w.cache), Lock: w.cache.Store.Locks.Lock,
		Offline: w.Offline, RunStarted: w.derived.ExecStarted, Log: w.Log,
	}
	w.screen.Rules = sync.OnceValue(func() rules.Policy { return append(memory.Policy(ctx), own...) })
	var asking sync.WaitGroup
	asking.Go(func() { w.screen.Rules() })
	w.stopAskingRules = func() {
		cancel()
		asking.Wait()
	}
}

// serverClient calls the server before any unit's client is known, with the token that either client has for it.
func (o Options) serverClient(ctx context.Context) (serverapi.Client, error) {
	server, err := o.jobClient(ctx, false)
	if err != nil || server.Token == "" {
		return o.jobClient(ctx, true)
	}
	return server, nil
}

// checkRulesAsShim returns an error if the call would start a provider that a rule refuses.
func (w *workbench) checkRulesAsShim(ctx context.Context, call client.Call) (err error) {
	if len(w.screen.Policy()) == 0 {
		return nil
	}
	if call.Client, err = w.clientFor(ctx, call); err != nil {
		return err
	}
	call.Env = w.Env
	return w.session.CheckRules(ctx, call)
}
