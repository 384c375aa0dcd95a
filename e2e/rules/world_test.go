// Package rules tests what a team can decide about providers and modules, with real clients.
package rules

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	lockFile = ".terraform.lock.hcl"
	day      = 24 * time.Hour
	widget   = `resource "widget_thing" "it" { name = "it" }` + "\n"
)

// bothInits are the flags of the ways in which a unit can be initialised. They must agree.
var bothInits = []string{"--fast-init=true", "--fast-init=false"}

func release(t *testing.T, bed *testbed.Bed, provider standin.Provider, age time.Duration) {
	t.Helper()
	testbed.Must(t, bed.Registry.Publish(provider))
	bed.Registry.SetDate(provider.Address, provider.Version, time.Now().Add(-age))
}

var versionInLock = regexp.MustCompile(`version += "(.*)"`)

// wantLocked checks the version of a unit's one provider.
func wantLocked(t *testing.T, unit testbed.Shell, want string) {
	t.Helper()
	if got := versionInLock.FindStringSubmatch(unit.Read(lockFile))[1]; got != want {
		t.Errorf("%s is locked to %s, not %s", unit.Dir, got, want)
	}
}

// wantSaid checks how a command ended, and that it said each of some things.
func wantSaid(t *testing.T, result testbed.Result, exit int, texts ...string) {
	t.Helper()
	if result.Exit != exit {
		t.Errorf("want exit code %d: %s", exit, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Output(), text) {
			t.Errorf("want %q: %s", text, result)
		}
	}
}

// newUnit makes a unit in a folder of its own.
func newUnit(shell testbed.Shell, name, text string) testbed.Shell {
	shell.Write(name+"/main.tf", testbed.LocalBackend+text)
	return shell.In(name)
}

func moduleCall(source, version string) string {
	if version != "" {
		version = `version = "` + version + `"`
	}
	return "module \"it\" {\nsource = \"" + source + "\"\n" + version + "\n}\n"
}
