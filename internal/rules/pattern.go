package rules

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"golang.org/x/net/idna"

	"github.com/tfcache/tfcache/internal/hostname"
)

// pattern is a provider's host, namespace and type, in each of which "*" stands
// for any text. It is spelled as an address prints.
type pattern [3]string

// spelling folds letter case, Unicode's forms and Punycode as the clients do for
// a name, and lets a "*" pass.
var spelling = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// parsePattern refuses one that no provider could match, since a rule with it
// would silently do nothing.
func parsePattern(text string) (p pattern, err error) {
	parts := strings.Split(text, "/")
	if len(parts) == 2 {
		parts = append([]string{"*"}, parts...)
	}
	if len(parts) != len(p) {
		return p, errors.New("it does not start with an address")
	}
	for i, part := range parts {
		spell := spellName
		if i == 0 {
			spell = spellHost
		}
		if p[i], err = spell(part); err != nil {
			return p, err
		}
	}
	if _, err := hostname.Provider(strings.ReplaceAll(strings.Join(p[:], "/"), "*", "1")); err != nil {
		return p, errors.New("it does not start with an address that a provider can have")
	}
	return p, nil
}

func spellName(text string) (string, error) {
	name, err := spelling.ToUnicode(text)
	if err != nil || hasWildPunycode(text) {
		return "", fmt.Errorf("%q is not a valid name, or has a * inside Punycode", text)
	}
	return name, nil
}

// spellHost drops what makes no other host: a dot at the end, and port 443.
func spellHost(text string) (string, error) {
	host, port, _ := strings.Cut(text, ":")
	host, err := spellName(host)
	host = strings.TrimSuffix(host, ".")
	if number, err := strconv.Atoi(port); err == nil {
		port = strconv.Itoa(number)
	}
	if port != "" && port != "443" {
		host += ":" + port
	}
	return host, err
}

// wildcard reports whether text fits a pattern in which "*" stands for any text but "/".
func wildcard(pattern, text string) bool {
	matched, _ := path.Match(pattern, text)
	return matched
}

// hasWildPunycode reports whether a label in Punycode has a "*", which would
// shift the letters that the rest of the label stands for.
func hasWildPunycode(name string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(name), "."), func(label string) bool {
		return strings.HasPrefix(label, "xn--") && strings.Contains(label, "*")
	})
}

func (p pattern) matches(provider tfaddr.Provider) bool {
	// A host's name means the same with a dot at its end.
	host := strings.Replace(strings.TrimSuffix(provider.Hostname.ForDisplay(), "."), ".:", ":", 1)
	for i, part := range [3]string{host, provider.Namespace, provider.Type} {
		if !wildcard(p[i], part) {
			return false
		}
	}
	return true
}
