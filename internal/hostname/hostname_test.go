package hostname

import (
	"strings"
	"testing"
)

func FuzzWhatParsesCanBePrinted(f *testing.F) {
	for _, seed := range []string{"Bücher.example.test:8443", "\x80", "a\xff.example.test", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if host, err := Parse(text); err == nil && host.ForDisplay() == "" && host != "" {
			t.Errorf("the host %q prints as nothing", text)
		}
		if module, err := Module(text + "/acme/net/aws"); err == nil && !strings.Contains(module.String(), "acme/net/aws") {
			t.Errorf("the module on %q prints as %s", text, module)
		}
		if provider, err := Provider(text + "/acme/gadget"); err == nil && !strings.HasSuffix(provider.String(), "/acme/gadget") {
			t.Errorf("the provider on %q prints as %s", text, provider)
		}
	})
}

func TestOnlyAHostThatCanBePrintedIsAccepted(t *testing.T) {
	for text, valid := range map[string]bool{"Bücher.example.test:8443": true, "a\xff.example.test": false} {
		_, badHost := Parse(text)
		_, badModule := Module(text + "/acme/net/aws")
		_, badProvider := Provider(text + "/acme/gadget")
		for _, err := range []error{badHost, badModule, badProvider} {
			if (err == nil) != valid {
				t.Errorf("%q gave %v", text, err)
			}
		}
	}
}
