package rules

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestAChangeOfSignerIsSaidAndCanBeRefusedAndAccepted(t *testing.T) {
	t.Parallel()
	other, err := standin.NewSigner()
	testbed.Must(t, err)
	for name, c := range map[string]struct {
		next    standin.Provider
		command []string
		said    string
	}{
		"the fast init":     {standin.Provider{Signer: other}, []string{"run", "--", "init", "-upgrade"}, "1.2.0 is signed by key"},
		"the ordinary init": {standin.Provider{Unsigned: true}, []string{"exec", "--fast-init=false", "--", "tofu", "init", "-upgrade"}, "1.2.0 is not signed"},
		"lock":              {standin.Provider{Signer: other}, []string{"lock", "--upgrade"}, "1.2.0 is signed by key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			unit := newUnit(bed.Shell, "unit", testbed.Requires("acme/db"))
			strict := unit.With("TFCACHE_SIGNER_CHANGE=error")
			for _, version := range []string{"1.0.0", "1.1.0"} {
				testbed.Must(t, bed.Registry.Publish(standin.Provider{Address: "acme/db", Version: version}))
				strict.OK("tfcache", c.command...)
			}
			before := unit.Read(lockFile)
			c.next.Address, c.next.Version = "acme/db", "1.2.0"
			testbed.Must(t, bed.Registry.Publish(c.next))

			refused := strict.With("TFCACHE_ACCEPT_SIGNER=acme/db=0123456789ABCDEF").Run("tfcache", c.command...)
			wantSaid(t, refused, 1, c.said, "the locked 1.1.0 is signed by key")
			if unit.Read(lockFile) != before {
				t.Fatal("the refused version was locked")
			}
			wantSaid(t, unit.Run("tfcache", c.command...), 0, c.said)

			unit.Write(lockFile, before)
			accept := regexp.MustCompile(`--accept-signer (\S+)`).FindStringSubmatch(refused.Output())[1]
			if accepted := strict.With("TFCACHE_ACCEPT_SIGNER="+accept).OK("tfcache", c.command...); strings.Contains(accepted.Output(), c.said) {
				t.Error(accepted)
			}
			wantLocked(t, unit, "1.2.0")
		})
	}
}
