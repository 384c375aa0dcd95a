package modules

import (
	"errors"
	"regexp"
	"strings"

	goversion "github.com/hashicorp/go-version"
)

// constraint is a module call's "version". The zero value allows every release.
type constraint struct {
	terms goversion.Constraints
	// prerelease is set if it names one prerelease exactly.
	prerelease bool
}

var exactVersion = regexp.MustCompile(`^\s*=?\s*\d+\.\d+\.\d+-[0-9A-Za-z.-]+\s*$`)

func parseConstraint(text string) (constraint, error) {
	if text == "" {
		return constraint{}, nil
	}
	terms, err := goversion.NewConstraint(text)
	return constraint{terms: terms, prerelease: exactVersion.MatchString(text)}, err
}

// checkUnambiguous returns an error if clients differ on the constraint: each filters
// prereleases with a second parser, in its own way.
func (c constraint) checkUnambiguous() error {
	if text := c.terms.String(); !c.prerelease && strings.Contains(text, "-") {
		return errors.New("its constraint mentions a prerelease, and is not exactly that one")
	}
	return nil
}

// newest returns the version that a client picks, or nil. Of equals it takes the first.
func (c constraint) newest(versions []*goversion.Version) (best *goversion.Version) {
	for _, version := range versions {
		allowed := c.terms.Check(version) && (c.prerelease || version.Prerelease() == "")
		if allowed && (best == nil || version.GreaterThan(best)) {
			best = version
		}
	}
	return best
}
