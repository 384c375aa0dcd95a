package lockfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"
)

// Constraints are terms that a provider's version must all meet. Append two to
// require both. With no term, any version but a prerelease is allowed.
type Constraints []constraints.SelectionSpec

// ParseConstraints reads terms like ">= 1.2, != 1.4.0, ~> 1.0".
func ParseConstraints(text string) (parsed Constraints, err error) {
	// The library panics on a number that overflows 64 bits.
	defer func() {
		if recover() != nil {
			parsed, err = nil, fmt.Errorf("%q is not a version constraint: a number in it is out of range", text)
		}
	}()
	terms, err := constraints.ParseRubyStyleMulti(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not a version constraint: %w", text, err)
	}
	return Constraints(terms), nil
}

// Allows reports whether the version meets every term. A prerelease must be
// named exactly.
func (c Constraints) Allows(version versions.Version) bool { return c.set().Has(version) }

// Newest returns the version that a client picks from a list.
func (c Constraints) Newest(list versions.List) (versions.Version, bool) {
	sorted, allowed := slices.Clone(list), c.set()
	sorted.Sort()
	for _, version := range slices.Backward(sorted) {
		if allowed.Has(version) {
			return version, true
		}
	}
	return versions.Unspecified, false
}

// Named returns the versions that the constraints ask for exactly.
func (c Constraints) Named() versions.List { return c.set().AllRequested().List() }

func (c Constraints) set() versions.Set {
	return versions.MeetingConstraints(constraints.IntersectionSpec(c))
}

// operator is how a term's comparison is printed, and its rank among terms
// that name the same version.
type operator struct {
	rank   int
	prefix string
}

var operators = map[constraints.SelectionOp]operator{
	constraints.OpGreaterThan:                 {0, "> "},
	constraints.OpGreaterThanOrEqual:          {1, ">= "},
	constraints.OpEqual:                       {2, ""},
	constraints.OpGreaterThanOrEqualPatchOnly: {3, "~> "},
	constraints.OpGreaterThanOrEqualMinorOnly: {4, "~> "},
	constraints.OpLessThanOrEqual:             {5, "<= "},
	constraints.OpLessThan:                    {6, "< "},
	constraints.OpNotEqual:                    {7, "!= "},
}

// String is the one spelling that a lock file accepts: terms padded, sorted by
// version and not repeated.
func (c Constraints) String() string {
	terms := slices.Clone(c)
	for i := range terms {
		terms[i].Boundary = terms[i].Boundary.ConstrainToZero()
	}
	slices.SortFunc(terms, func(a, b constraints.SelectionSpec) int {
		return cmp.Or(CompareVersions(boundary(a), boundary(b)), operators[a.Operator].rank-operators[b.Operator].rank)
	})
	var texts []string
	for _, term := range slices.Compact(terms) {
		version := boundary(term)
		text := version.String()
		if term.Operator == constraints.OpGreaterThanOrEqualMinorOnly {
			short := fmt.Sprintf("%d.%d", version.Major, version.Minor)
			text = short + strings.TrimPrefix(text, fmt.Sprintf("%s.%d", short, version.Patch))
		}
		texts = append(texts, operators[term.Operator].prefix+text)
	}
	return strings.Join(texts, ", ")
}

func boundary(term constraints.SelectionSpec) versions.Version {
	b := term.Boundary
	return versions.Version{
		Major: b.Major.Num, Minor: b.Minor.Num, Patch: b.Patch.Num,
		Prerelease: versions.VersionExtra(b.Prerelease), Metadata: versions.VersionExtra(b.Metadata),
	}
}

// CompareVersions is semantic order, with build metadata to break ties.
func CompareVersions(a, b versions.Version) int {
	switch {
	case a == b:
		return 0
	case a.Same(b) && a.Metadata.LessThan(b.Metadata), !a.Same(b) && a.LessThan(b):
		return -1
	default:
		return 1
	}
}
