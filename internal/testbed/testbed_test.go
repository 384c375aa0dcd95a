package testbed

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestPlainClientsTrustTheStandInAndRunItsProvider(t *testing.T) {
	EachClient(t, func(t *testing.T, client Client) {
		bed := New(t)
		bed.Registry.SendPackages(true)
		config := Requires("acme/widget ~> 1.2.0") + "module \"pet\" { source = \"acme/pet/null\" }\n"
		bed.Write("main.tf", config)
		if out := bed.OK(client.Path, "init", "-no-color").Stdout; !strings.Contains(out, "signed, key ID") {
			t.Errorf("the client saw no signature:\n%s", out)
		}
		if got := bed.Registry.Downloads("acme/widget", "1.2.0"); got != 1 {
			t.Errorf("%v downloads", got)
		}
		for _, step := range []struct{ arguments, want string }{
			{`name = "a"`, "1 added, 0 changed, 0 destroyed"},
			{"name = \"a\"\nsize = 2", "0 added, 1 changed, 0 destroyed"},
			{`name = "b"`, "1 added, 0 changed, 1 destroyed"},
		} {
			bed.Write("main.tf", Requires("acme/widget")+"resource \"widget_thing\" \"x\" {\n"+step.arguments+"\n}\n")
			if out := bed.OK(client.Path, "apply", "-auto-approve").Stdout; !strings.Contains(out, step.want) {
				t.Errorf("want %q in:\n%s", step.want, out)
			}
		}
	})
}

func TestFaultsFailAPlainClient(t *testing.T) {
	for fault, want := range map[standin.Fault]string{standin.Corrupt: "checksum", standin.BadSignature: "signature"} {
		bed := New(t)
		bed.Write("main.tf", Requires("acme/gadget"))
		bed.Registry.SetFault(fault)
		if result := bed.Run("tofu", "init"); result.Exit != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %s", fault, result)
		}
	}
}
