// Package rules decides which providers and modules may be installed, and how
// long a new release waits. It does no I/O.
package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Settings are rules as a user writes them, one field for each flag.
type Settings struct {
	AllowProviders, DenyProviders, AllowModules, DenyModules []string
	MinReleaseAge                                            time.Duration
	MinReleaseAgeExcept                                      []string
}

// Set is the rules of one machine or server. A version may be installed if no deny
// rule matches it and, where there are allow rules, one of them does.
type Set struct {
	// Owner is how a message names whose rules these are, as in "this server".
	Owner              string
	providers, modules lists
	minAge             time.Duration
	exceptions         []Rule
}

// lists are the rules for one kind of package.
type lists struct {
	allow, deny []Rule
	// needsAllow outlasts the allow rules themselves, which may be hidden from a caller.
	needsAllow bool
}

func (s Set) of(kind Kind) lists {
	if kind == KindModule {
		return s.modules
	}
	return s.providers
}

// Policy is all the sets that bind one process. A version must pass every one of
// them, so no set can lift another's rule. The zero value allows everything.
type Policy []Set

// Parse reads the settings, and names the flag of each rule that is wrong. With no
// rule in them, the policy is empty.
func (s Settings) Parse(owner string) (_ Policy, err error) {
	parseAll := func(flag string, kind Kind, texts []string) (parsed []Rule) {
		for _, text := range texts {
			r, problem := ParseRule(kind, text)
			if problem != nil {
				err = errors.Join(err, fmt.Errorf("%s %w", flag, problem))
			}
			parsed = append(parsed, r)
		}
		return parsed
	}
	set := Set{
		Owner:      owner,
		providers:  lists{parseAll("--allow-provider", KindProvider, s.AllowProviders), parseAll("--deny-provider", KindProvider, s.DenyProviders), len(s.AllowProviders) > 0},
		modules:    lists{parseAll("--allow-module", KindModule, s.AllowModules), parseAll("--deny-module", KindModule, s.DenyModules), len(s.AllowModules) > 0},
		minAge:     s.MinReleaseAge,
		exceptions: parseAll("--min-release-age-except", KindAny, s.MinReleaseAgeExcept),
	}
	if s.MinReleaseAge < 0 {
		err = errors.Join(err, remedy.Add(errors.New("--min-release-age is below zero"), "give a time like 7d"))
	}
	if err != nil || len(s.AllowProviders)+len(s.DenyProviders)+len(s.AllowModules)+len(s.DenyModules) == 0 && s.MinReleaseAge == 0 {
		return nil, err
	}
	return Policy{set}, nil
}

// Refusal says which rule keeps a provider, a module or a version from being installed.
type Refusal struct {
	text string
	// AllVersions is set if no other version would pass either.
	AllVersions bool
}

func (r *Refusal) Error() string { return r.text }

// IsRefusal reports whether a [Refusal] is in the error's chain.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused
}

// Check returns a [Refusal] if the version may not be installed. A module that is not
// from a registry has no version: pass "", and its ref is judged.
func (p Policy) Check(name Name, version string) error {
	own, err := p.For(name)
	if err != nil {
		return err
	}
	return own.Check(version)
}

// Subset is the rules that name one provider or module, for judging many of its versions.
type Subset struct {
	name Name
	sets []ownedLists
}

type ownedLists struct {
	owner string
	lists
}

// For returns a package's rules, or a [Refusal] if they leave it no version.
func (p Policy) For(name Name) (Subset, error) {
	own := Subset{name: name}
	for _, set := range p {
		all := set.of(name.kind)
		matching := ownedLists{set.Owner, lists{allow: naming(all.allow, name), deny: naming(all.deny, name)}}
		if i := slices.IndexFunc(matching.deny, Rule.coversAll); i >= 0 {
			return own, &Refusal{denied(name.String(), set.Owner, matching.deny[i]), true}
		}
		if all.needsAllow && len(matching.allow) == 0 {
			listed := slices.DeleteFunc(slices.Clone(all.allow), func(r Rule) bool { return r.restricted })
			return own, &Refusal{notAllowed(name.String(), set.Owner, listed), true}
		}
		if len(matching.allow)+len(matching.deny) > 0 {
			own.sets = append(own.sets, matching)
		}
	}
	return own, nil
}

func naming(all []Rule, name Name) (matching []Rule) {
	for _, r := range all {
		if r.Names(name) {
			matching = append(matching, r)
		}
	}
	return matching
}

// Check returns a [Refusal] if the version may not be installed.
func (s Subset) Check(version string) error {
	version = cmp.Or(version, s.name.ref)
	covers := func(r Rule) bool { return r.covers(version) }
	for _, set := range s.sets {
		if i := slices.IndexFunc(set.deny, covers); i >= 0 {
			return &Refusal{text: denied(s.name.At(version), set.owner, set.deny[i])}
		}
		if len(set.allow) > 0 && !slices.ContainsFunc(set.allow, covers) {
			return &Refusal{text: notAllowed(s.name.At(version), set.owner, set.allow)}
		}
	}
	return nil
}

// Limits names the rules that keep back some of the package's versions, or is empty.
func (s Subset) Limits() string {
	var texts []string
	for _, set := range s.sets {
		for _, r := range set.deny {
			texts = append(texts, "deny "+r.text)
		}
		if len(set.allow) > 0 && !slices.ContainsFunc(set.allow, Rule.coversAll) {
			texts = append(texts, listAllowed(set.allow))
		}
	}
	return strings.Join(texts, "; ")
}

func denied(what, owner string, r Rule) string {
	return fmt.Sprintf("%s is refused by %s's rule: deny %s", what, owner, r)
}

func notAllowed(what, owner string, allow []Rule) string {
	return strings.TrimSuffix(fmt.Sprintf("%s matches none of %s's rules: %s", what, owner, listAllowed(allow)), ": ")
}

func listAllowed(allow []Rule) string {
	const shown = 10
	var texts []string
	for _, r := range allow[:min(len(allow), shown)] {
		texts = append(texts, "allow "+r.String())
	}
	if len(allow) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(allow)-shown))
	}
	return strings.Join(texts, "; ")
}
