package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// Rule names some versions of some providers or modules.
type Rule struct {
	text, reason string
	// A rule of [KindAny] may have both.
	provider *pattern
	module   *modulePattern
	versions *versions.Set // nil for all
	// restricted is set if it names a namespace that not every caller may know of.
	restricted bool
}

var examples = map[Kind]string{
	KindProvider: `write it like "hashicorp/aws >= 5.0" or "registry.opentofu.org/acme/*"`,
	KindModule:   `write it like "acme/network/aws >= 2.0" or "github.com/acme/*"`,
	KindAny:      `write it like "hashicorp/aws >= 5.0", "acme/network/aws" or "github.com/acme/*"`,
}

// ParseRule reads "address [constraint] [# reason]". In an address, "*" stands for
// any text within one part, and no host means any host. An "@" may come before the constraint.
func ParseRule(kind Kind, text string) (Rule, error) {
	r, err := parseRule(kind, text)
	if err != nil {
		return Rule{}, remedy.Add(fmt.Errorf("%q: %w", redact.Text(text), err), examples[kind])
	}
	return r, nil
}

var constraintAfterAt = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`@([\s<>=!~]*[0-9][^/:@]*)$`) })

// ParseQuery reads "address[@constraint]", which names providers or modules.
func ParseQuery(text string) (Rule, error) { return ParseRule(KindAny, text) }

func parseRule(kind Kind, text string) (r Rule, err error) {
	text, reason, _ := strings.Cut(text, "#")
	text = constraintAfterAt().ReplaceAllString(text, " $1")
	r.text, r.reason = strings.Join(strings.Fields(text), " "), strings.Join(strings.Fields(reason), " ")
	if strings.ContainsFunc(r.text, unicode.IsControl) {
		return r, errors.New("it holds a control character")
	}
	ends := " <>=!~"
	if kind != KindProvider && (strings.Contains(r.text, "?ref=") || strings.Contains(r.text, "/~")) {
		ends = " "
	}
	address, constraint := r.text, ""
	if end := strings.IndexAny(r.text, ends); end >= 0 {
		address, constraint = r.text[:end], r.text[end:]
	}
	if err := r.setAddress(kind, address); err != nil || constraint == "" {
		return r, err
	}
	spec, err := ParseConstraint(constraint)
	// Unlike a module's constraint, a rule covers the prereleases in its range.
	meeting := versions.MeetingConstraintsExact(spec)
	r.versions = &meeting
	return r, err
}

func (r *Rule) setAddress(kind Kind, address string) error {
	var notProvider, notModule error
	if kind != KindModule {
		var p pattern
		if p, notProvider = parsePattern(address); notProvider == nil {
			r.provider = &p
		}
	}
	if kind != KindProvider {
		r.module, notModule = parseModulePattern(address)
	}
	if r.provider == nil && r.module == nil {
		return cmp.Or(notModule, notProvider)
	}
	return nil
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

// String is the rule with its reason, fit for a terminal.
func (r Rule) String() string {
	if r.reason == "" {
		return r.text
	}
	return r.text + " (" + usertext.Printable(r.reason) + ")"
}

// Names reports whether the rule is about this provider or module, at whatever version.
func (r Rule) Names(name Name) bool {
	if name.kind == KindProvider {
		return r.provider != nil && r.provider.matches(name.provider)
	}
	return r.module != nil && r.module.matches(name.module)
}

// Matches reports whether the rule covers a version. A module that is not from a
// registry has no version: pass "", and its ref is judged.
func (r Rule) Matches(name Name, version string) bool {
	return r.Names(name) && r.covers(cmp.Or(version, name.ref))
}

func (r Rule) ref() string {
	if r.module == nil {
		return ""
	}
	return r.module.ref
}

func (r Rule) coversAll() bool { return r.versions == nil && r.ref() == "" }

// covers is false for a constraint and a ref that is no version, such as a branch.
func (r Rule) covers(text string) bool {
	if r.ref() != "" && !wildcard(r.ref(), text) {
		return false
	}
	if r.versions == nil {
		return true
	}
	version, err := registry.ParseVersion(strings.TrimPrefix(text, "v"))
	// Build metadata makes no other version, so it is no way around a rule.
	return err == nil && (r.versions.Has(version) || r.versions.Has(version.Comparable()))
}

// namespaces lists those that the rule may name in a registry.
func (r Rule) namespaces() (named []string) {
	if r.provider != nil {
		named = append(named, r.provider[1])
	}
	if r.module != nil && r.module.only != fromElsewhere && len(r.module.path) > 0 {
		named = append(named, r.module.path[0])
	}
	return named
}
