// Package retry decides whether a client that has failed is run again, and when.
package retry

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// Rule names errors that are likely to pass.
type Rule struct {
	Name string
	// Errors are matched against each error's text, with its white space made single spaces.
	Errors []*regexp.Regexp
	// Attempts counts the first one too.
	Attempts int
	Wait     time.Duration

	// except leaves errors out of a default rule, by their title.
	except *regexp.Regexp
}

// New returns a rule that matches nothing yet.
func New(name string) Rule { return Rule{Name: name, Attempts: 3, Wait: 5 * time.Second} }

// installation matches the failures of a download, which tfcache has tried again already.
var installation = regexp.MustCompile(`(?i)provider packages|install provider|provider plugin|provider version|download module|remote module|module registry|module version`)

var defaults = []Rule{
	{
		// Every unit on one PostgreSQL database takes the same lock for a moment, and
		// new ones race to create the same schema.
		Name: "postgres", Attempts: 10, Wait: time.Second,
		Errors: patterns(`(?i)already locked for workspace creation`, `duplicate key value violates unique constraint "pg_\w+_index"`,
			`pq: (?:tuple concurrently updated|deadlock detected|(?:relation|type|schema) "\w+" already exists)`),
	},
	{
		Name: "network", Attempts: 3, Wait: 5 * time.Second, except: installation,
		Errors: patterns(`TLS handshake timeout`, `connection reset by peer`, `i/o timeout`, `Client\.Timeout exceeded`,
			`(?i)temporary failure in name resolution`, `server misbehaving`, `(?:ssh|kex)_exchange_identification`,
			`(?i)\b50[234]:? (?:Bad Gateway|Service Unavailable|Gateway Time-?out)`, `(?i)(?:status ?code|response code)[:=]? ?50[234]\b`),
	},
	{
		Name: "throttling", Attempts: 3, Wait: 15 * time.Second, except: installation,
		Errors: patterns(`(?i)too ?many ?requests`, `(?i)(?:status ?code|response code|error)[:=]? ?429\b`,
			`\b(?:Throttling|ThrottlingException|RequestLimitExceeded|SlowDown|rateLimitExceeded)\b`),
	},
}

func patterns(texts ...string) (compiled []*regexp.Regexp) {
	for _, text := range texts {
		compiled = append(compiled, regexp.MustCompile(text))
	}
	return compiled
}

// Rules are a unit's own rules. One with the name of a default rule takes its place.
type Rules []Rule

// Named returns the rule that a block of that name changes: an earlier one, or a default.
func (r Rules) Named(name string) (_ Rule, found bool) {
	for _, rule := range slices.Concat(r, defaults) {
		if rule.Name == name {
			return rule, true
		}
	}
	return Rule{}, false
}

// With returns the rules with one more, or with it in place of the one of its name.
func (r Rules) With(rule Rule) Rules {
	return append(slices.DeleteFunc(slices.Clone(r), func(other Rule) bool { return other.Name == rule.Name }), rule)
}

// Match returns the first rule that covers one of the errors and allows an attempt after those made.
func (r Rules) Match(errs []transcript.Diagnostic, made int) (_ Rule, found bool) {
	for _, rule := range slices.Concat(r, defaults) {
		if rule, _ = r.Named(rule.Name); made < rule.Attempts && slices.ContainsFunc(errs, rule.covers) {
			return rule, true
		}
	}
	return Rule{}, false
}

func (r Rule) covers(err transcript.Diagnostic) bool {
	text := err.Unwrapped()
	return (r.except == nil || !r.except.MatchString(err.Title)) &&
		slices.ContainsFunc(r.Errors, func(pattern *regexp.Regexp) bool { return pattern.MatchString(text) })
}

// WithErrors returns the rule for other errors than those that it had.
func (r Rule) WithErrors(errs []*regexp.Regexp) Rule {
	r.Errors, r.except = errs, nil
	return r
}

// Pause is the rule's wait and up to half as much again, so that units that failed together do not start together.
func (r Rule) Pause() time.Duration { return r.Wait + rand.N(r.Wait/2+1) }
