package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/quantity"
)

// Waits reports whether some version of a package could have to wait. If none could,
// nobody needs its dates.
func (p Policy) Waits(name Name) bool {
	return slices.ContainsFunc(p, func(set Set) bool {
		return set.minAge > 0 && !slices.ContainsFunc(set.exceptions, func(r Rule) bool { return r.coversAll() && r.Names(name) })
	})
}

// Wait says why a range passes over a version, and until when.
type Wait struct {
	Until time.Time
	what  string
	set   Set
}

func (w *Wait) Error() string {
	return fmt.Sprintf("%s is too new for %s's --min-release-age %s, until %s",
		w.what, w.set.Owner, quantity.Duration(w.set.minAge), w.Until.UTC().Format("2006-01-02 15:04 UTC"))
}

// WaitRemedy says how to get a version that has a [Wait].
const WaitRemedy = "to take it now, pin it exactly or have it named in --min-release-age-except"

// Wait returns the longest wait that is not over for a version of that date, or nil.
// A version with the zero date has none.
func (p Policy) Wait(name Name, version string, released, now time.Time) (longest *Wait) {
	for _, set := range p {
		until := released.Add(set.minAge)
		if set.minAge == 0 || !until.After(now) || longest != nil && !until.After(longest.Until) {
			continue
		}
		if !slices.ContainsFunc(set.exceptions, func(r Rule) bool { return r.Matches(name, version) }) {
			longest = &Wait{until, name.At(version), set}
		}
	}
	return longest
}
