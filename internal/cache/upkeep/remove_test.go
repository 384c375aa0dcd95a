package upkeep

import (
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
)

func TestANameMatchesModulesInEverySpelling(t *testing.T) {
	t.Parallel()
	cached := []modules.Module{
		{Address: "registry.opentofu.org/acme/net/aws", Version: "1.0.0"},
		{Address: "private.test/acme/net/aws", Version: "1.0.0"},
		{Address: "git::https://github.com/acme/net.git?ref=v1", Revision: "0123456789abcdef"},
		{Address: "git::https://github.com/acme/net.git?ref=a%2Fb", Revision: "fedcba9876543210"},
		{Address: "git::ssh://example.test/net.git"},
		{Address: "https://example.test/net.zip"},
	}
	for text, want := range map[string][]int{
		"acme/net/aws": {0}, "acme/net/aws//sub@v1.0": {0}, "acme/net/aws@2.0.0": nil, "private.test/acme/net/aws": {1},
		"github.com/acme/net": {2, 3}, "github.com/acme/net@v1": {2}, "github.com/acme/net@fedcba98": {3}, "github.com/acme/net@0": nil,
		"git::https://me:secret@github.com/acme/net.git//sub?ref=a/b": {3},
		"git@example.test:net.git":                                    {4}, "https://example.test/net.zip?token=secret": {5},
	} {
		name, err := ParseName(text)
		testbed.Must(t, err)
		var got []int
		for i, m := range cached {
			if name.matchesModule(m) {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, want) || strings.Contains(name.String(), "secret") {
			t.Errorf("%s, shown as %s, matches %v; want %v", text, name, got, want)
		}
	}
	for _, text := range []string{"", "@", "null", "hashicorp/null@", "me:secret@git.example.test/net.git", "s3::https://me:secret@example.test/net.zip"} {
		if _, err := ParseName(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestRemovingANameLeavesNothingOfItAndSparesSharedBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.stockUp()
	c := r.Open(cachebed.WhenOffline).Cache
	r.ImportBranches(c, "first", "main", "stable")
	remove := func(text string) {
		name, err := ParseName(text)
		testbed.Must(t, err)
		_, err = Remove(t.Context(), c, []Name{name}, PruneOptions{})
		testbed.Must(t, err)
	}
	remove("git::https://git.example.test/net.git@main")
	r.BranchIsAt(c, "stable", "first")
	remove("git::https://git.example.test/net.git")
	remove(r.Pkg.Provider.String() + "@2.0.0")
	r.keeps(c, "1.0.0 3.0.0")
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0 2.0.0 3.0.0")
	remove(r.Pkg.Provider.String())
	r.HoldsNo(layout.Providers, layout.Modules, layout.Trees)
}
