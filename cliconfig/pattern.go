package cliconfig

import (
	"fmt"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/hostname"
)

const wildcard = "*"

// pattern is an entry of an include or exclude list.
type pattern struct {
	text  string    // as written
	parts [3]string // host, namespace and type, normalised; each may be the wildcard
}

type patterns []pattern

func parsePatterns(texts []string, terraform bool) (patterns, error) {
	var list patterns
	for _, text := range texts {
		p, err := parsePattern(text, terraform)
		if err != nil {
			return nil, fmt.Errorf("%q is not a provider pattern like example.com/acme/*: %w", text, err)
		}
		list = append(list, p)
	}
	return list, nil
}

func parsePattern(text string, terraform bool) (p pattern, err error) {
	parts := strings.Split(text, "/")
	if len(parts) == 2 {
		parts = slices.Insert(parts, 0, defaultHost(terraform).String())
	}
	if len(parts) != 3 {
		return p, fmt.Errorf("it has %d parts", len(parts))
	}
	for i, part := range parts {
		switch {
		case part == wildcard:
		case i == 0:
			var host svchost.Hostname
			host, err = hostname.Parse(part)
			part = host.String()
		case parts[i-1] == wildcard:
			err = fmt.Errorf("only %s may follow %[1]s", wildcard)
		default:
			part, err = tfaddr.ParseProviderPart(part)
		}
		if err != nil {
			return p, err
		}
		p.parts[i] = part
	}
	p.text = text
	return p, nil
}

// exactly is the pattern for one provider. With wildcards for its names, it matches a whole host.
func exactly(provider tfaddr.Provider) pattern {
	return pattern{
		text:  provider.Hostname.ForDisplay() + "/" + provider.Namespace + "/" + provider.Type,
		parts: [3]string{provider.Hostname.String(), provider.Namespace, provider.Type},
	}
}

func allOf(providers []tfaddr.Provider) (list patterns) {
	for _, provider := range providers {
		list = append(list, exactly(provider))
	}
	slices.SortFunc(list, func(a, b pattern) int { return strings.Compare(a.text, b.text) })
	return slices.Compact(list)
}

// covers reports whether p matches every provider that other does.
func (p pattern) covers(other pattern) bool {
	for i, part := range p.parts {
		if part != wildcard && part != other.parts[i] {
			return false
		}
	}
	return true
}

func (list patterns) covers(other pattern) bool {
	return slices.ContainsFunc(list, func(p pattern) bool { return p.covers(other) })
}

func (list patterns) texts() (texts []string) {
	for _, p := range list {
		texts = append(texts, p.text)
	}
	return texts
}
