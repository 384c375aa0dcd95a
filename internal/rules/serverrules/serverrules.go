// Package serverrules gets the rules of a tfcache server for a machine or a tier below
// it, and remembers them for when the server cannot be asked.
package serverrules

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/statedir"
)

// Memory is one machine's knowledge of one server's rules.
type Memory struct {
	Server *url.URL
	// Connect returns the client for Server, with the user's token.
	Connect func(context.Context) (serverapi.Client, error)
	Notes   statedir.Notes
	// Lock keeps this machine's other processes from doing the named work.
	Lock    func(ctx context.Context, work string) (unlock func())
	Offline bool
	// RunStarted is set if this process is one of many in a run, which then share one request.
	RunStarted time.Time
	Log        *zap.Logger
}

const (
	// sharedFor is how long the processes of one run share an answer. A run may be a
	// service that lasts for weeks.
	sharedFor = 5 * time.Minute
	// patience is how long a run waits for the server before it goes by what it remembers.
	patience = 3 * time.Second

	unknownRules = "the server's rules are unknown, and bind nothing until it answers"
)

// note is what is remembered.
type note struct {
	// Asked is when the server was last asked, whether or not it answered.
	Asked time.Time `json:"asked"`
	// Rules is nil if it never has.
	Rules *rules.Document `json:"rules,omitempty"`
}

// Policy returns the server's rules, or the remembered ones if it gives none. It makes one request at most.
func (m Memory) Policy(ctx context.Context) rules.Policy {
	known := m.read()
	if !m.Offline && !m.isOfThisRun(known) {
		known = m.renew(ctx, known)
	}
	if known.Rules == nil {
		if m.Offline {
			m.Log.Warn(unknownRules)
		}
		return nil
	}
	policy, _ := known.Rules.Policy(m.Server.Host) // read and ask have checked it
	return policy
}

func (m Memory) isOfThisRun(n note) bool {
	age := time.Since(n.Asked)
	return !m.RunStarted.IsZero() && !n.Asked.Before(m.RunStarted) && age >= 0 && age < sharedFor
}

func (m Memory) renew(ctx context.Context, known note) note {
	shared := !m.RunStarted.IsZero()
	if shared {
		defer m.Lock(ctx, "rules "+m.Server.String())()
		if known = m.read(); m.isOfThisRun(known) {
			return known
		}
	}
	next := note{Asked: time.Now(), Rules: known.Rules}
	document, err := m.ask(ctx)
	switch {
	case ctx.Err() != nil:
		return known
	case err == nil:
		next.Rules = &document
	case known.Rules == nil:
		m.Log.Warn(unknownRules, zap.Error(err))
	case len(known.Rules.Sets) > 0:
		m.Log.Warn("the server did not give its rules; going by those that it gave last", zap.Error(err))
	}
	if shared || !reflect.DeepEqual(next.Rules, known.Rules) {
		m.write(next)
	}
	return next
}

func (m Memory) ask(ctx context.Context) (rules.Document, error) {
	server, err := m.Connect(ctx)
	if err != nil {
		return rules.Document{}, err
	}
	server.Timeout = patience
	document, err := server.Rules(ctx)
	if errors.Is(err, serverapi.ErrNoRoute) { // an older server applies its rules only to what it serves
		return rules.Document{Sets: []rules.WrittenSet{}}, nil
	}
	if err == nil {
		_, err = document.Policy(m.Server.Host)
	}
	return document, err
}

func (m Memory) noteName() string { return layout.ID(m.Server.String()) + ".json" }

// read takes the later of the state folder's note and the cache's.
func (m Memory) read() (latest note) {
	own, inCache := m.Notes.In("rules").Read(m.noteName())
	for _, text := range [][]byte{own.Text, inCache.Text} {
		var n note
		err := json.Unmarshal(text, &n)
		if err == nil && n.Rules != nil {
			_, err = n.Rules.Policy(m.Server.Host)
		}
		if err == nil && n.Asked.After(latest.Asked) {
			latest = n
		}
	}
	return latest
}

func (m Memory) write(n note) {
	text, _ := json.Marshal(n) // it holds only text, numbers and the time now
	if err := m.Notes.In("rules").Write(m.noteName(), text); err != nil && n.Rules != nil && len(n.Rules.Sets) > 0 {
		m.Log.Warn("the server's rules cannot be remembered for when it is down; "+statedir.Remedy, zap.Error(err))
	}
}
