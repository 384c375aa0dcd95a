package registry

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
)

const listing = `{"id":"acme/widget","warnings":["moved"],"versions":[
	{"version":"1.10.0","protocols":["6.0"],"platforms":[{"os":"linux","arch":"amd64"},{"os":"darwin","arch":"arm64"}]},
	{"version":"v2"},
	{"version":"1.9.0"}]}`

func TestVersionListKeepsTheOriginsReply(t *testing.T) {
	list := must(parseVersionList([]byte(listing)))
	if string(list.Reply()) != listing {
		t.Errorf("the reply became %s", list.Reply())
	}
	list = stored(t, list)
	if got := fmt.Sprint(list.Versions(), list.Invalid(), list.Warnings()); got != "[1.9.0 1.10.0] [v2] [moved]" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyAndWithKeepOtherFields(t *testing.T) {
	list := must(parseVersionList([]byte(listing)))
	linux := Platform{"linux", "amd64"}
	edited := list.Only(func(_ versions.Version, p Platform) bool { return p == linux }).
		With([]Package{{Version: must(ParseVersion("1.0.0")), Platform: linux}, {Version: must(ParseVersion("1.10.0")), Platform: linux}})
	onLinux := `"platforms":[{"os":"linux","arch":"amd64"}]`
	want := `{"id":"acme/widget","versions":[{` + onLinux + `,"protocols":["6.0"],"version":"1.10.0"},{"version":"v2"},{` + onLinux + `,"version":"1.0.0"}],"warnings":["moved"]}`
	if string(edited.Reply()) != want || edited.Has(must(ParseVersion("1.9.0"))) {
		t.Errorf("got %s", edited.Reply())
	}
	if len(list.Platforms(must(ParseVersion("1.10.0")))) != 2 {
		t.Error("the first list changed")
	}
}

func TestModuleListAddsVersionsAndKeepsOtherFields(t *testing.T) {
	list := must(parseModuleList([]byte(`{"modules":[{"source":"a/b/c","versions":[{"version":"v1.0","root":{}},{"version":"bad"}]}]}`)))
	list = stored(t, list.With([]*goversion.Version{must(goversion.NewVersion("1.0.0")), must(goversion.NewVersion("2.0.0"))}))
	want := `{"modules":[{"source":"a/b/c","versions":[{"version":"v1.0","root":{}},{"version":"bad"},{"version":"2.0.0"}]}]}`
	if string(list.Reply()) != want || fmt.Sprint(list.Versions()) != "[1.0.0 2.0.0]" {
		t.Errorf("got %v in %s", list.Versions(), list.Reply())
	}
}

func FuzzLists(f *testing.F) {
	for _, seed := range []string{
		listing, "null", `{"versions":[null,{"version":"1.0.99999999999999999999"}]}`, `{"VERSIONS":[{"Version":"1","platforms":7}]}`,
		`{"versions":{"1.0.0":{},"x":{}}}`, `{"modules":[null]}`, `{"modules":[{"versions":[{"version":"1"}]}]}`,
		`{"providers.v1":"%zz","x":null}`, `{"archives":{"` + ThisPlatform().String() + `":{"url":"a","hashes":["zh:"]}}}`,
	} {
		f.Add([]byte(seed))
	}
	pkg, base, added := widget(OpenTofuHost), parseURL("https://example.test/"), must(goversion.NewVersion("1.0.0"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, parse := range []func([]byte) (VersionList, error){parseVersionList, parseMirrorIndex} {
			if list, err := parse(raw); err == nil && !stored(t, list.With([]Package{pkg})).Has(pkg.Version) {
				t.Error("a provider's version was lost")
			}
		}
		if list, err := parseModuleList(raw); err == nil && !slices.ContainsFunc(stored(t, list.With([]*goversion.Version{added})).Versions(), added.Equal) {
			t.Error("a module's version was lost")
		}
		if services, err := parseServices("example.test", base, raw); err == nil {
			if u, err := services.URL(ProvidersService); err == nil && !strings.HasPrefix(u.Scheme, "http") {
				t.Errorf("a service is at %s", u)
			}
		}
		if evidence, listed, _ := parseMirrorArchives(pkg, base, raw); listed && !evidence.Mirrored {
			t.Error("a mirror's evidence passes as the origin's")
		}
	})
}
