// Package rules decides which providers and versions a server offers.
package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Set is a server's rules. A version is offered if no deny rule matches it and,
// where there are allow rules, one of them does. The zero value offers everything.
type Set struct {
	allow, deny []rule
}

type rule struct {
	text     string
	address  pattern
	versions *versions.Set // nil for all
}

// Refusal says which rule keeps a provider or a version from being offered.
type Refusal struct{ text string }

func (r *Refusal) Error() string { return r.text }

// Parse reads rules of the form "[host/]namespace/type [constraint]". In an
// address, "*" stands for any text within one part; no host means any host.
func Parse(allow, deny []string) (set Set, err error) {
	parseAll := func(flag string, texts []string) (parsed []rule) {
		for _, text := range texts {
			r, problem := parseRule(strings.TrimSpace(text))
			if problem != nil {
				err = errors.Join(err, remedy.Add(fmt.Errorf("%s %q: %w", flag, text, problem), `write it like "hashicorp/aws >= 5.0" or "registry.opentofu.org/acme/*"`))
			}
			parsed = append(parsed, r)
		}
		return parsed
	}
	set = Set{parseAll("--allow-provider", allow), parseAll("--deny-provider", deny)}
	return set, err
}

func parseRule(text string) (r rule, err error) {
	address, constraint := text, ""
	if end := strings.IndexAny(text, " \t\n\f\r<>=!~"); end >= 0 {
		address, constraint = text[:end], text[end:]
	}
	r.text = text
	if r.address, err = parsePattern(address); err != nil || constraint == "" {
		return r, err
	}
	spec, err := ParseConstraint(constraint)
	if err != nil {
		return rule{}, err
	}
	// Unlike a module's constraint, a rule covers the prereleases in its range.
	meeting := versions.MeetingConstraintsExact(spec)
	r.versions = &meeting
	return r, nil
}

// ParseConstraint reads a version constraint as the clients do.
func ParseConstraint(text string) (spec constraints.IntersectionSpec, err error) {
	defer func() {
		if recover() != nil { // the library panics on a number that overflows
			spec, err = nil, errors.New("a number in it is too large")
		}
	}()
	return constraints.ParseRubyStyleMulti(strings.TrimSpace(text))
}

func (r rule) covers(version versions.Version) bool {
	// Build metadata makes no other version, so it is no way around a rule.
	return r.versions == nil || r.versions.Has(version) || r.versions.Has(version.Comparable())
}

// Provider is the rules that name one provider.
type Provider struct {
	address     tfaddr.Provider
	allow, deny []rule
}

// For returns a provider's rules, or a [Refusal] if they leave it no version.
func (s Set) For(address tfaddr.Provider) (Provider, error) {
	p := Provider{address: address}
	for _, r := range s.deny {
		if !r.address.matches(address) {
			continue
		}
		if r.versions == nil {
			return p, &Refusal{fmt.Sprintf("%s is refused by this server's rule: deny %s", address, r.text)}
		}
		p.deny = append(p.deny, r)
	}
	for _, r := range s.allow {
		if r.address.matches(address) {
			p.allow = append(p.allow, r)
		}
	}
	if len(s.allow) > 0 && len(p.allow) == 0 {
		return p, &Refusal{fmt.Sprintf("%s matches none of this server's rules: %s", address, listAllowed(s.allow))}
	}
	return p, nil
}

// Check returns a [Refusal] if the version is not offered.
func (p Provider) Check(version versions.Version) error {
	covers := func(r rule) bool { return r.covers(version) }
	if i := slices.IndexFunc(p.deny, covers); i >= 0 {
		return &Refusal{fmt.Sprintf("%s %s is refused by this server's rule: deny %s", p.address, version, p.deny[i].text)}
	}
	if len(p.allow) > 0 && !slices.ContainsFunc(p.allow, covers) {
		return &Refusal{fmt.Sprintf("%s %s matches none of this server's rules: %s", p.address, version, listAllowed(p.allow))}
	}
	return nil
}

// Limits names the rules that keep back some of the provider's versions, or is empty.
func (p Provider) Limits() string {
	var texts []string
	for _, r := range p.deny {
		texts = append(texts, "deny "+r.text)
	}
	if len(p.allow) > 0 && !slices.ContainsFunc(p.allow, func(r rule) bool { return r.versions == nil }) {
		texts = append(texts, listAllowed(p.allow))
	}
	return strings.Join(texts, "; ")
}

func listAllowed(allow []rule) string {
	const shown = 10
	var texts []string
	for _, r := range allow[:min(len(allow), shown)] {
		texts = append(texts, "allow "+r.text)
	}
	if len(allow) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(allow)-shown))
	}
	return strings.Join(texts, "; ")
}
