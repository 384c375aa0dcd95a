package registry

import (
	"strings"
	"testing"
)

func TestParseProvider(t *testing.T) {
	for address, want := range map[string]string{
		"HashiCorp/AWS":                 "registry.opentofu.org/hashicorp/aws",
		"example.test/acme/widget-beta": "example.test/acme/widget-beta",
		"aws":                           "",
		"-/aws":                         "",
		"a/b/c/d":                       "",
		"acme/../x":                     "",
	} {
		got, err := ParseProvider(address, OpenTofuHost)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("ParseProvider(%q) = %#v, %v; want %q", address, got, err, want)
		}
	}
}

func TestParseVersionRefusesWhatClientsRefuse(t *testing.T) {
	for _, text := range []string{"", "v1.0.0", "not-a-version", "1.0.99999999999999999999999"} {
		if got, err := ParseVersion(text); err == nil {
			t.Errorf("ParseVersion(%q) = %s; want an error", text, got)
		}
	}
}

func TestParsePlatform(t *testing.T) {
	if got, err := ParsePlatform("darwin_arm64"); err != nil || got != (Platform{"darwin", "arm64"}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"linux", "linux/amd64", "../x_y", "a_b_c"} {
		if _, err := ParsePlatform(text); err == nil {
			t.Errorf("ParsePlatform(%q) passed", text)
		}
	}
}

func TestOnlyArchiveHashesHoldADigest(t *testing.T) {
	digest := Digest{1, 2, 3}
	if got, ok := digest.Hash().Digest(); !ok || got != digest {
		t.Errorf("round trip gave %s, %t", got, ok)
	}
	for _, hash := range []Hash{"h1:abc=", "zh:short", Hash(strings.Repeat("a", 64))} {
		if _, ok := hash.Digest(); ok {
			t.Errorf("%s passed as an archive hash", hash)
		}
	}
}
