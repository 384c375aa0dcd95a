package client_test

import (
	"testing"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/tf/client"
)

func TestOnlyAReleaseThatWasRunOrReadIsKnown(t *testing.T) {
	for _, test := range []struct {
		openTofu bool
		version  string
		known    bool
	}{
		{true, "1.6.0", true}, {true, "1.10.10", true}, {true, "1.12.6", true},
		{true, "1.12.7", false}, {true, "1.9.5", false}, {true, "1.12.0-beta1", false}, {true, "1.13.0", false}, {true, "2.6.0", false},
		{false, "1.5.0", true}, {false, "1.14.9", true}, {false, "1.15.9", true},
		{false, "0.15.5", false}, {false, "1.4.7", false}, {false, "1.5.8", false}, {false, "1.15.5+fork", false}, {false, "1.16.0", false},
	} {
		c := client.Release(test.openTofu, versions.MustParseVersion(test.version))
		if c.Known != test.known || c.Quirks.SkipsAttached != test.known || c.Quirks.PredictableLocks != test.known {
			t.Errorf("%s: known is %v, with %+v", c, c.Known, c.Quirks)
		}
	}
}

func TestOnlyEarlyPatchesOfTerraform115LeaveAStateProviderAlone(t *testing.T) {
	for version, want := range map[string]bool{"1.14.9": true, "1.15.0": false, "1.15.7": false, "1.15.8": true, "1.16.0-rc2": true} {
		if quirks, _ := client.QuirksOf(false, versions.MustParseVersion(version)); quirks.UpgradesStateProviders != want {
			t.Errorf("Terraform %s: UpgradesStateProviders is %v", version, !want)
		}
	}
}
