package clientrelease

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"

	"github.com/tfcache/tfcache/registry"
)

// Want is what a unit asks of one product. With only a Product, it is any release.
type Want struct {
	Product Product
	// Exact, if set, is the one version that will do, and the fields below it are unset.
	Exact *versions.Version
	// Constraints are in the syntax of required_version.
	Constraints goversion.Constraints
	// Pattern, if set, must match the version's text.
	Pattern *regexp.Regexp
	// Oldest prefers the oldest version that will do to the newest.
	Oldest bool
}

func (w Want) String() string {
	if w.Exact != nil {
		return Release{w.Product, *w.Exact}.String()
	}
	text := "the newest " + w.Product.Title()
	if w.Oldest {
		text = "the oldest " + w.Product.Title()
	}
	if len(w.Constraints) > 0 {
		text += fmt.Sprintf(" that is %q", w.Constraints)
	}
	if w.Pattern != nil {
		text += fmt.Sprintf(" that matches %q", w.Pattern)
	}
	return text
}

// Allows reports whether a version will do. Like a client, it judges a
// pre-release by the release that it leads to.
func (w Want) Allows(version versions.Version) bool {
	if w.Exact != nil {
		return version == *w.Exact
	}
	parsed, err := goversion.NewVersion(version.String())
	return err == nil && w.Constraints.Check(parsed.Core()) && (w.Pattern == nil || w.Pattern.MatchString(version.String()))
}

// Choose returns the best of some archives to install on a platform. It takes a
// pre-release only if that is named exactly.
func (w Want) Choose(archives []Archive, platform registry.Platform) (Archive, bool) {
	suitable := slices.DeleteFunc(slices.Clone(archives), func(a Archive) bool {
		special := a.Version.Prerelease != "" || a.Version.Metadata != ""
		return a != Release{w.Product, a.Version}.Zip(platform) || special && w.Exact == nil || !w.Allows(a.Version)
	})
	switch {
	case len(suitable) == 0:
		return Archive{}, false
	case w.Oldest:
		return slices.MinFunc(suitable, Compare), true
	}
	return slices.MaxFunc(suitable, Compare), true
}
