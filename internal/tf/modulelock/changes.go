package modulelock

import (
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/usertext"
)

// Change is what there is to say about one entry.
type Change struct {
	// Module is the call's key.
	Module string `json:"module"`
	Source string `json:"source"`
	// From is empty for a new entry, and To for one that is dropped. Each is an [Entry.Revision].
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// NewContent is set if the hash changed under a version that stays.
	NewContent bool `json:"new_content,omitempty"`
}

// Changes lists how next differs from old. It is empty only if they have the same entries.
func Changes(old, next File) (changes []Change) {
	gone := slices.DeleteFunc(slices.Clone(old), func(e Entry) bool { return slices.Contains(next.of(e.Call), e) })
	for _, entry := range next {
		if slices.Contains(old.of(entry.Call), entry) {
			continue
		}
		change := Change{Module: entry.Key, Source: entry.Source, To: entry.Revision()}
		if at := slices.IndexFunc(gone, func(e Entry) bool { return e.Key == entry.Key }); at >= 0 {
			change.From = gone[at].Revision()
			change.NewContent = change.From == change.To && gone[at].Hash != entry.Hash
			gone = slices.Delete(gone, at, at+1)
		}
		changes = append(changes, change)
	}
	for _, entry := range gone {
		changes = append(changes, Change{Module: entry.Key, Source: entry.Source, From: entry.Revision()})
	}
	return changes
}

// String gives the change in words.
func (c Change) String() string {
	what := c.From + " -> " + c.To
	switch {
	case c.From == "":
		what = c.To + " (new)"
	case c.To == "":
		what = c.From + " (dropped)"
	case c.NewContent:
		what = c.To + " (other content)"
	case c.From == c.To:
		what = c.To + " (new source or constraints)"
	}
	return usertext.Printable(fmt.Sprintf("module.%s %s %s", c.Module, c.Source, what))
}
