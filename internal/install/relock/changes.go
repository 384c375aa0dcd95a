package relock

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// Change is what there is to say about one provider's entry.
type Change struct {
	Provider string `json:"provider"`
	// From is empty for a new entry.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
	// NewHashes counts those added to a version that stays.
	NewHashes int `json:"new_hashes,omitempty"`
	// NewConstraints is set if they changed under a version that stays.
	NewConstraints bool `json:"new_constraints,omitempty"`
	// Newest is a later release that an upgrade could not take, because of HeldBy.
	Newest string `json:"newest,omitempty"`
	HeldBy []Hold `json:"held_by,omitempty"`
}

// Hold is a constraint that rules out the newest release.
type Hold struct {
	Constraint string `json:"constraint"`
	// Source is a file and line from the unit's folder, or a fetched module.
	Source string `json:"source,omitempty"`
}

// Lines gives the change in words.
func (c Change) Lines() []string {
	line := c.Provider + " " + c.To
	switch {
	case c.From == "":
		line += " (new)"
	case c.From != c.To:
		line = fmt.Sprintf("%s %s -> %s", c.Provider, c.From, c.To)
	case c.NewHashes > 0:
		line += fmt.Sprintf(" (%s added)", quantity.Count(c.NewHashes, "checksum"))
	case c.NewConstraints:
		line += " (new constraints)"
	}
	lines := []string{line}
	for _, hold := range c.HeldBy {
		line := fmt.Sprintf("  %s is held back by %q", c.Newest, hold.Constraint)
		if hold.Source != "" {
			line += " in " + usertext.Printable(hold.Source)
		}
		lines = append(lines, line)
	}
	return lines
}

func (l *Locker) changes(ctx context.Context, unit *survey.Survey, next lockfile.File) (changes []Change) {
	for _, provider := range next.Providers() {
		entry := next[provider]
		change := Change{Provider: provider.String(), To: entry.Version.String()}
		old, locked := unit.Lock[provider]
		if locked {
			change.From = old.Version.String()
		}
		if change.From == change.To {
			added := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(entry.Hashes))), func(hash registry.Hash) bool {
				return slices.Contains(old.Hashes, hash)
			})
			change.NewHashes, change.NewConstraints = len(added), old.Constraints.String() != entry.Constraints.String()
		}
		if _, required := unit.Providers[provider]; required && l.Upgrade.moves(provider) {
			// The choice itself has reported any failure to list versions.
			if newest, err := unit.Resolver.Choose(ctx, provider, nil, true); err == nil && newest.GreaterThan(entry.Version) {
				change.Newest, change.HeldBy = newest.String(), holds(unit, provider, entry.Constraints, newest)
			}
		}
		if change.From != change.To || change.NewHashes > 0 || change.NewConstraints || change.Newest != "" {
			changes = append(changes, change)
		}
	}
	return changes
}

// holds returns each term that refuses a version, with each place that has it.
func holds(unit *survey.Survey, provider tfaddr.Provider, all lockfile.Constraints, version versions.Version) (held []Hold) {
	for term := range slices.Chunk(all, 1) {
		if term.Allows(version) {
			continue
		}
		before := len(held)
		for _, bound := range unit.Bounds {
			if bound.Provider == provider && slices.Contains(strings.Split(bound.Constraints.String(), ", "), term.String()) {
				held = append(held, Hold{term.String(), source(unit, bound.Position)})
			}
		}
		if len(held) == before {
			held = append(held, Hold{Constraint: term.String()})
		}
	}
	slices.SortFunc(held, func(a, b Hold) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Constraint, b.Constraint))
	})
	return slices.Compact(held)
}

// source names a place as its user knows it: a fetched module's files may be in
// a scratch folder, and are not the user's to edit.
func source(unit *survey.Survey, where tfconfig.Position) string {
	for _, call := range unit.RemoteCalls {
		if call.Installed == nil {
			continue
		}
		if inside, err := filepath.Rel(call.Dir, where.File); err == nil && filepath.IsLocal(inside) {
			return strings.TrimSpace("module " + call.Key + " " + call.Installed.Version)
		}
	}
	if relative, err := filepath.Rel(unit.Root.Dir, where.File); err == nil {
		where.File = filepath.ToSlash(relative)
	}
	return where.String()
}
