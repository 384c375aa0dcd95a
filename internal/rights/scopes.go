package rights

import (
	"errors"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Scopes is a set of "admin", "read:NAMESPACE" and "publish:NAMESPACE". In a
// namespace, "*" stands for any text. Whoever may publish to one may read it.
type Scopes struct {
	admin         bool
	read, publish []string
	text          string
}

// ErrNotScope does not quote the text, which on a token line may be a token.
var ErrNotScope = errors.New("a scope is admin, read:NAMESPACE or publish:NAMESPACE")

// ParseScopes reads scopes that spaces or commas separate. There may be none.
func ParseScopes(text string) (Scopes, error) {
	var s Scopes
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, word := range words {
		if word == "admin" {
			s.admin = true
			continue
		}
		verb, pattern, _ := strings.Cut(word, ":")
		pattern = Fold(pattern)
		switch {
		case !isNamespace(strings.ReplaceAll(pattern, "*", "x")):
			return Scopes{}, ErrNotScope
		case verb == "read":
			s.read = append(s.read, pattern)
		case verb == "publish":
			s.publish = append(s.publish, pattern)
		default:
			return Scopes{}, ErrNotScope
		}
		words[i] = verb + ":" + pattern
	}
	slices.Sort(words)
	s.text = strings.Join(slices.Compact(words), " ")
	return s, nil
}

// AdminScopes is the scope "admin".
func AdminScopes() Scopes { return Scopes{admin: true, text: "admin"} }

// ReadAllScopes is the scope "read:*".
func ReadAllScopes() Scopes { return Scopes{read: []string{"*"}, text: "read:*"} }

// With returns the scopes of both sets.
func (s Scopes) With(other Scopes) Scopes {
	both, _ := ParseScopes(s.text + " " + other.text) // each was parsed before
	return both
}

// String is the same for equal sets, and [ParseScopes] reads it.
func (s Scopes) String() string { return s.text }

func (s Scopes) reads(namespace string) bool {
	return s.publishes(namespace) || anyMatches(s.read, namespace)
}

func (s Scopes) publishes(namespace string) bool {
	return s.admin || anyMatches(s.publish, namespace)
}

func anyMatches(patterns []string, namespace string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace) // a pattern has no special character but "*"
		return matched
	})
}
