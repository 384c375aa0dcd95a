package client

import (
	"testing"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/gitclone"
)

func TestTheRuleForAGitRefChangesWithinASeries(t *testing.T) {
	for openTofu, releases := range map[bool]map[string]gitclone.RefRule{
		false: {"1.5.7": gitclone.CheckOutRefOrPath, "1.14.8": gitclone.CheckOutRefOrPath, "1.14.9": gitclone.ResolveRef, "1.15.0": gitclone.ResolveRef},
		true: {
			"1.11.9": gitclone.CheckOutRefOrPath, "1.11.10": gitclone.ResolveRef,
			"1.12.0": gitclone.CheckOutRef, "1.12.2": gitclone.CheckOutRef, "1.12.3": gitclone.ResolveRef, "2.0.0": gitclone.ResolveRef,
		},
	} {
		for version, want := range releases {
			if got := Release(openTofu, versions.MustParseVersion(version)).GitRefRule(); got != want {
				t.Errorf("%s, OpenTofu %t, has rule %d; want %d", version, openTofu, got, want)
			}
		}
	}
}
