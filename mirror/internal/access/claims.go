package access

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rights"
)

// Claims are what an issuer says of a caller.
type Claims map[string]json.RawMessage

// Text returns a claim that is text, or else "".
func (c Claims) Text(name string) (text string) {
	if name == "email" && c.emailIsUnverified() {
		return ""
	}
	_ = json.Unmarshal(c[name], &text)
	return text
}

// emailIsUnverified is true where people can type in any address. Some issuers quote the word.
func (c Claims) emailIsUnverified() bool {
	return strings.Trim(string(c["email_verified"]), `"`) == "false"
}

// Conditions are claims that a caller needs: every name, with a value that
// matches one of that name's patterns.
type Conditions struct {
	flag     string
	patterns map[string][]*regexp.Regexp
	// anyEmail lets an address match that the issuer marks as unverified.
	anyEmail bool
}

// ParseConditions takes each as "name=pattern", where "*" stands for any text.
// Errors name the flag that gave them.
func ParseConditions(flag string, texts []string) (Conditions, error) {
	c := Conditions{flag: flag, patterns: map[string][]*regexp.Regexp{}}
	for _, text := range texts {
		name, pattern, _ := strings.Cut(text, "=")
		name, pattern = strings.TrimSpace(name), strings.TrimSpace(pattern)
		compiled, err := regexp.Compile(`^(?s:` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `)$`)
		if name == "" || pattern == "" || err != nil {
			return c, fmt.Errorf("%s %q is not name=value, like repository_owner=acme", flag, text)
		}
		c.patterns[name] = append(c.patterns[name], compiled)
	}
	return c, nil
}

// Check returns an [ErrForbidden] that names the first claim that is not met.
func (c Conditions) Check(claims Claims) error {
	for _, name := range slices.Sorted(maps.Keys(c.patterns)) {
		if name == "email" && !c.anyEmail && claims.emailIsUnverified() {
			return fmt.Errorf("%w: the issuer marks its email as unverified, so no %s allows it", ErrForbidden, c.flag)
		}
		if !c.allows(name, claims) {
			return fmt.Errorf("%w: its claim %q is %.200s, which no %s allows", ErrForbidden, name, cmp.Or(string(claims[name]), "absent"), c.flag)
		}
	}
	return nil
}

// allows takes a claim that is text, a number, true or false, or a list of those.
func (c Conditions) allows(name string, claims Claims) bool {
	var items []json.RawMessage
	if json.Unmarshal(claims[name], &items) != nil {
		items = []json.RawMessage{claims[name]}
	}
	return slices.ContainsFunc(items, func(item json.RawMessage) bool {
		text := string(item)
		if text == "" || text == "null" || text[0] == '{' || text[0] == '[' || text[0] == '"' && json.Unmarshal(item, &text) != nil {
			return false
		}
		return slices.ContainsFunc(c.patterns[name], func(pattern *regexp.Regexp) bool { return pattern.MatchString(text) })
	})
}

// Grants give scopes to callers who have certain claims.
type Grants []grant

type grant struct {
	scopes rights.Scopes
	// Each must hold, so that "groups=a and groups=b" needs both groups.
	conditions []Conditions
}

// ParseGrants takes each as "SCOPES if name=pattern and name=pattern".
func ParseGrants(texts []string) (grants Grants, _ error) {
	const form = "write it like 'publish:corp read:team if groups=platform and ref=refs/heads/main'"
	for _, text := range texts {
		scopesText, conditionsText, found := strings.Cut(text, " if ")
		scopes, err := rights.ParseScopes(scopesText)
		if !found || err == nil && scopes.String() == "" {
			return nil, remedy.Add(fmt.Errorf("--oidc-grant %q needs scopes, the word if, and claims", text), form)
		} else if err != nil {
			return nil, remedy.Add(fmt.Errorf("--oidc-grant %q: %w", text, err), form)
		}
		g := grant{scopes: scopes}
		for part := range strings.SplitSeq(conditionsText, " and ") {
			condition, err := ParseConditions("--oidc-grant", []string{part})
			if err != nil {
				return nil, err
			}
			g.conditions = append(g.conditions, condition)
		}
		grants = append(grants, g)
	}
	return grants, nil
}

// Scopes adds up those of every grant whose claims the caller has.
func (g Grants) Scopes(claims Claims) (scopes rights.Scopes) {
	for _, grant := range g {
		if !slices.ContainsFunc(grant.conditions, func(c Conditions) bool { return c.Check(claims) != nil }) {
			scopes = scopes.With(grant.scopes)
		}
	}
	return scopes
}
