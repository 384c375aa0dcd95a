package layout

import (
	"io/fs"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
)

func TestKeysAreTheDocumentedOnesAndReadBack(t *testing.T) {
	digest := registry.Digest{0xab}
	for address, want := range map[string]string{
		"hashicorp/aws 6.46.0":                      "registry.opentofu.org/hashicorp/aws/6.46.0",
		"example.test:8443/acme/con 1.0.0-RC1+Meta": "example.test%3a8443/acme/%63on/1.0.0-%52%431%2b%4deta",
		"bücher.example/müller/widget-beta 0.0.1":   "xn--bcher-kva.example/m%c3%bcller/widget-beta/0.0.1",
	} {
		source, version, _ := strings.Cut(address, " ")
		s := Archive{"origin", thingAt(t, version), digest}
		provider, err := registry.ParseProvider(source, registry.OpenTofuHost)
		testbed.Must(t, err)
		s.Package.Provider, s.Package.Platform = provider, registry.Platform{OS: "linux", Arch: "arm64"}
		key := s.Key(Zip)
		if want = "v1/providers/origin/" + want + "/linux_arm64/" + digest.String() + ".zip"; key != want {
			t.Errorf("got %s; want %s", key, want)
		}
		if back, kind, ok := ParseArchiveKey(key); !ok || back != s || kind != Zip {
			t.Errorf("%s read back as %v, %q, %t", key, back, kind, ok)
		}
	}
}

func FuzzEscape(f *testing.F) {
	for _, seed := range []string{".", "..", "a/b", `a\b`, "NUL", "nul.txt", "com1", "dot.", "space ", "%41", "é", "c:"} {
		f.Add(seed)
	}
	portable := regexp.MustCompile(`^[a-z0-9%_-]([a-z0-9%._-]*[a-z0-9_-])?$`)
	device := regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)
	f.Fuzz(func(t *testing.T, name string) {
		part := escape(name)
		if back, _ := url.PathUnescape(part); back != name || !portable.MatchString(part) || device.MatchString(part) {
			t.Errorf("%q became %q", name, part)
		}
	})
}

func FuzzParseArchiveKey(f *testing.F) {
	good := Archive{"origin", thingAt(f, "1.0.0"), registry.Digest{1}}.Key(Zip)
	for _, seed := range []string{good, strings.ToUpper(good), strings.Replace(good, "acme", "..", 1), strings.Replace(good, "registry.", "xn--.", 1), "v1/providers///////"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if s, _, ok := ParseArchiveKey(key); ok && (!fs.ValidPath(s.Pin()) || !strings.Contains(s.Package.String(), s.Package.Provider.Type)) {
			t.Errorf("%q gave %v", key, s)
		}
	})
}

func thingAt(t testing.TB, version string) registry.Package {
	provider, err := registry.ParseProvider("acme/thing", "registry.example.test")
	testbed.Must(t, err)
	parsed, err := registry.ParseVersion(version)
	testbed.Must(t, err)
	return registry.Package{Provider: provider, Version: parsed, Platform: registry.ThisPlatform()}
}
