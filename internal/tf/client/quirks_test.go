package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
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

func TestEachReleaseReadsAConfigurationByItsOwnRules(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"main.tf":             "resource \"implied_a\" \"a\" { provider = named }\nimport {\n  to = implied_a.a\n  provider = named\n}\n",
		"more.tofu":           `resource "tofu_a" "a" {}`,
		"a.tftest.hcl":        "provider \"block\" {}\nrun \"a\" {\n  module { source = \"./m\" }\n}\n",
		"tests/.b.tftest.hcl": "run \"b\" {\n  module { source = \"./n\" }\n}\n",
		"n/main.tf":           `resource "hidden_a" "a" {}`,
		"m/main.tf":           `resource "tested_a" "a" {}`,
	} {
		path := filepath.Join(dir, name)
		testbed.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
	}
	memo := new(tfconfig.Memo)
	for _, test := range []struct {
		openTofu      bool
		version, want string
	}{
		{false, "1.5.7", "implied named"},
		{false, "1.6.6", "block implied named tested"},
		{false, "1.8.5", "block named tested"},
		{false, "1.9.0", "named tested"},
		{false, "1.13.0", "hidden named tested"},
		{true, "1.7.7", "block implied named tested"},
		{true, "1.7.8", "block named tested"},
		{true, "1.8.8", "block implied named tested tofu"},
		{true, "1.8.9", "block named tested tofu"},
		{true, "1.9.0", "block implied named tested tofu"},
		{true, "1.9.1", "block named tested tofu"},
	} {
		c := client.Release(test.openTofu, versions.MustParseVersion(test.version))
		needs, err := tfconfig.Requirements(dir, tfconfig.Search{Dialect: c.Dialect(), Memo: memo})
		var names []string
		for provider := range needs.Providers {
			names = append(names, provider.Type)
		}
		slices.Sort(names)
		if got := strings.Join(names, " "); got != test.want || err != nil || needs.Doubts != nil {
			t.Errorf("%s requires %q, want %q; %v, %v", c, got, test.want, needs.Doubts, err)
		}
	}
}
