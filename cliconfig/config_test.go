package cliconfig

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/userfile"
)

// home is a user's home folder.
type home struct {
	t   *testing.T
	dir string
	env []string
}

func newHome(t *testing.T, files map[string]string, env ...string) home {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("these tests use the Unix file names")
	}
	h := home{t: t, dir: t.TempDir()}
	for _, entry := range append([]string{"HOME=~", "XDG_DATA_DIRS=~/shared"}, env...) {
		h.env = append(h.env, strings.ReplaceAll(entry, "~", h.dir))
	}
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
		must(t, os.WriteFile(h.path(name), []byte(strings.ReplaceAll(text, "~", h.dir)), 0o755))
	}
	return h
}

func (h home) path(name string) string { return filepath.Join(h.dir, name) }

func (h home) load(terraform bool) *Config {
	h.t.Helper()
	c, err := Load(Options{Terraform: terraform, Env: h.env, WorkDir: h.path("work")})
	must(h.t, err)
	return c
}

// methods describes where a provider comes from.
func (h home) methods(c *Config, address string) string {
	var words []string
	for _, m := range c.Methods(tfaddr.MustParseProviderSource(address)) {
		switch m.Kind {
		case Direct:
			words = append(words, "direct")
		case NetworkMirror:
			words = append(words, m.URL.String())
		case localKind:
			words = append(words, strings.Replace(m.path, h.dir, "~", 1))
		case otherKind:
			words = append(words, "other")
		}
	}
	return strings.Join(words, " ")
}

func (h home) wantMethods(c *Config, want map[string]string) {
	h.t.Helper()
	for address, methods := range want {
		if got := h.methods(c, address); got != methods {
			h.t.Errorf("%s comes from %q, want %q", address, got, methods)
		}
	}
}

// generated loads what c generates, as the client would.
func (h home) generated(c *Config, add Additions) (*Config, string) {
	h.t.Helper()
	text, err := c.Generate(add)
	must(h.t, err)
	must(h.t, os.WriteFile(h.path("generated"), text, 0o600))
	h.env = append(slices.Clone(h.env), "TF_CLI_CONFIG_FILE="+h.path("generated"))
	return h.load(c.paths.terraform), string(text)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustURL(text string) *url.URL {
	parsed, _ := url.Parse(text)
	return parsed
}

func mirrorAt(address string) string {
	return fmt.Sprintf("provider_installation {\n  network_mirror { url = %q }\n}\n", address)
}

const (
	widget  = "registry.opentofu.org/acme/widget"
	null    = "registry.opentofu.org/hashicorp/null"
	inhouse = "example.test/acme/inhouse"
)

func TestEachClientReadsItsOwnFiles(t *testing.T) {
	h := newHome(t, map[string]string{".tofurc": mirrorAt("https://tofu.test/"), ".terraformrc": mirrorAt("https://terraform.test/")})
	h.wantMethods(h.load(false), map[string]string{widget: "https://tofu.test/"})
	h.wantMethods(h.load(true), map[string]string{widget: "https://terraform.test/"})
}

func TestFindsTheClientsFiles(t *testing.T) {
	const xdg = "XDG_CONFIG_HOME=~/xdg"
	for name, c := range map[string]struct{ files, env, tofu, terraform string }{
		"shared file":       {".terraformrc xdg/opentofu/tofurc", xdg, ".terraformrc", ".terraformrc"},
		"xdg":               {"xdg/opentofu/tofurc xdg/opentofu/a.tfrc", xdg, "xdg/opentofu/tofurc xdg/opentofu/a.tfrc", ""},
		"folder beats xdg":  {".terraform.d/b.tfrc xdg/opentofu/a.tfrc", xdg, ".terraform.d/b.tfrc", ".terraform.d/b.tfrc"},
		"folder by name":    {".tofurc .terraform.d/b.tfrc .terraform.d/a.tfrc.json .terraform.d/c.txt", "", ".tofurc .terraform.d/a.tfrc.json .terraform.d/b.tfrc", ".terraform.d/a.tfrc.json .terraform.d/b.tfrc"},
		"variable":          {"a b .tofurc .terraform.d/b.tfrc", "TF_CLI_CONFIG_FILE=~/a TERRAFORM_CONFIG=~/b", "a", "a"},
		"older variable":    {"b .terraform.d/b.tfrc", "TERRAFORM_CONFIG=~/b", "b", "b"},
		"relative variable": {"work/a", "TF_CLI_CONFIG_FILE=a", "work/a", "work/a"},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{}
			for name := range strings.FieldsSeq(c.files) {
				files[name] = ""
			}
			h := newHome(t, files, strings.Fields(c.env)...)
			for terraform, want := range map[bool]string{false: c.tofu, true: c.terraform} {
				if got := strings.ReplaceAll(strings.Join(h.load(terraform).Files(), " "), h.dir+"/", ""); got != want {
					t.Errorf("terraform=%v read %q, want %q", terraform, got, want)
				}
			}
		})
	}
}

func TestPlacesOnOtherSystems(t *testing.T) {
	windows := newClientPaths(Options{Env: []string{"AppData=/data", "XDG_CONFIG_HOME=/xdg"}}, "windows")
	main, _ := windows.mainFile()
	mac := newClientPaths(Options{Env: []string{"HOME=/me"}, Terraform: true}, "darwin")
	got := filepath.ToSlash(strings.Join(slices.Concat([]string{main, windows.configFolder()}, windows.impliedMirrors(), mac.impliedMirrors()), "|"))
	want := "/data/tofu.rc|/data/terraform.d|/data/terraform.d/plugins|/data/HashiCorp/Terraform/plugins|" +
		"/me/.terraform.d/plugins|/me/Library/Application Support/io.terraform/plugins|/Library/Application Support/io.terraform/plugins"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestWarnsOfWhatTheClientWarnsOf(t *testing.T) {
	h := newHome(t, nil, "TF_CLI_CONFIG_FILE=~/gone", "TF_PLUGIN_CACHE_DIR=~/plugins")
	if got := h.load(false).Warnings(); len(got) != 2 || !strings.Contains(got[0], "gone") || !strings.Contains(got[1], "plugins") {
		t.Errorf("got %q", got)
	}
	h = newHome(t, map[string]string{".tofurc": "# mine\rdisable_checkpoint = true\r"})
	if got := h.load(false).Warnings(); len(got) != 1 || !strings.Contains(got[0], "CR alone") {
		t.Errorf("got %q", got)
	}
}

func TestBrokenFilesAreNamedAndTokensAreNot(t *testing.T) {
	for text, want := range map[string]string{
		"credentials \"a.test\" {\n token = s3cret\n}":       "line 2",
		"credentials \"a.test\" {\n token \"s3cret\"\n}":     "not valid HCL",
		"credentials \"a.test\" {\n token = \"s3cret\n}":     "no closing quote",
		`credentials "a.test" { token = "s3cret\400" }`:      "malformed string",
		`{"credentials": s3cret}`:                            "not valid JSON",
		`plugin_cache_dir = "C:\Users\me"`:                   "backslash",
		"\xef\xbb\xbfplugin_cache_dir = \"x\"":               "byte-order mark",
		"\xff\xfea\x00":                                      "UTF-16",
		`host "a b" {}`:                                      "hostname",
		`plugin_cache_dir = ["x"]`:                           "wrong form",
		"credentials_helper a {}\ncredentials_helper b {}":   "more than one",
		"provider_installation {}\nprovider_installation {}": "line 2: this is a second",
		"provider_installation = {}":                         "no label or equals sign",
		mirrorAt("http://mirror.test/"):                      "https://",
		"a = " + strings.Repeat("[", 300_000):                "limit of 1,000 levels",
		`{"a":` + strings.Repeat("[", 300_000):               "limit of 1,000 levels",
		strings.Repeat("a ", 300_000) + "{}":                 "limit of 1,000 levels",
		strings.Repeat("#", int(userfile.Settings)+1):        "larger than",

		`provider_installation { mirror {} }`:                        "no such installation method",
		`provider_installation { filesystem_mirror {} }`:             "needs a path",
		`provider_installation { direct { include = ["*/null"] } }`:  `"*/null" is not a provider pattern`,
		`provider_installation { direct {} dev_overrides { a = 1 }}`: "must come before",
	} {
		h := newHome(t, map[string]string{".tofurc": text})
		_, err := Load(Options{Env: h.env})
		if got := fmt.Sprint(err); !strings.Contains(got, h.path(".tofurc")) || !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%.80q: got %s, want %s", text, got, want)
		}
	}
	h := newHome(t, map[string]string{".tofurc": mirrorAt("https://a.test/"), ".terraform.d/b.tfrc": mirrorAt("https://b.test/")})
	if _, err := Load(Options{Env: h.env}); err == nil || !strings.Contains(err.Error(), ".tofurc") || !strings.Contains(err.Error(), "b.tfrc") {
		t.Errorf("two blocks in two files: %v", err)
	}
}

func TestTokensComeFromEnvironmentThenBlocksThenHelper(t *testing.T) {
	h := newHome(t, map[string]string{
		".tofurc": `credentials "my-env.test" { token = "block" }
			credentials "Later.test" { token = "main" }
			credentials "empty.test" {}
			credentials_helper "vault" { args = ["--at", "a b"] }`,
		".terraform.d/credentials.tfrc.json":                      `{"credentials": {"later.test": {"token": "a\"${b\\"}}}`,
		".terraform.d/plugins/terraform-credentials-vault_v1.9.0": "#!/bin/sh\nexit 1",
		".terraform.d/plugins/terraform-credentials-vault_v1.10.0": `#!/bin/sh
			echo "$4" >> ~/asked
			case $4 in none.test) echo {};; bad.test) echo s3cret;; sealed.test) echo is sealed >&2; exit 2;; *) echo "{\"token\": \"$2 $3 $4\"}";; esac`,
	}, "TF_TOKEN_my__env_test=env")
	loaded := h.load(false)
	generated, _ := h.generated(loaded, Additions{})
	for _, c := range []*Config{loaded, generated} {
		var wg sync.WaitGroup
		for host, want := range map[svchost.Hostname]string{"my-env.test": "env", "later.test": `a"${b\`, "empty.test": "", "none.test": "", "other.test": "a b get other.test"} {
			for range 3 {
				wg.Go(func() {
					if got, err := c.In("elsewhere").Token(t.Context(), host); got != want || err != nil {
						t.Errorf("%s: got %q, %v", host, got, err)
					}
				})
			}
		}
		wg.Wait()
	}
	if asked, _ := os.ReadFile(h.path("asked")); len(strings.Fields(string(asked))) != 4 {
		t.Errorf("two configs asked about two hosts so: %q", asked)
	}
	for host, want := range map[svchost.Hostname]string{"bad.test": "must print", "sealed.test": "is sealed"} {
		if _, err := loaded.Token(t.Context(), host); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", host, err)
		}
	}
}

const ownRules = `provider_installation {
  dev_overrides { "acme/dev" = "build" }
  # Our own providers.
  filesystem_mirror { path = "~/mirror" }
  network_mirror {
    url     = "https://corp.test/tf/"
    include = ["Corp/*"]
  }
  direct {
    exclude = ["corp/*", "acme/banned"] # by policy
    download_retry_count = 4
  }
}
`

var ownMirror = "mirror/" + inhouse + "/terraform-provider-inhouse_1.0.0_linux_amd64.zip"

func TestGeneratedConfigKeepsTheUsersRules(t *testing.T) {
	h := newHome(t, map[string]string{".tofurc": ownRules, ownMirror: ""})
	want := map[string]string{
		widget: "direct", null: "direct", inhouse: "~/mirror direct",
		"registry.opentofu.org/acme/dev":    "~/work/build direct",
		"registry.opentofu.org/corp/tool":   "https://corp.test/tf/",
		"registry.terraform.io/corp/tool":   "direct",
		"registry.opentofu.org/acme/banned": "",
	}
	h.wantMethods(h.load(false), want)

	c, text := h.generated(h.load(false), Additions{Mirrors: []Mirror{
		{URL: mustURL("https://127.0.0.1:1/x"), Providers: []tfaddr.Provider{tfaddr.MustParseProviderSource(widget), tfaddr.MustParseProviderSource("registry.opentofu.org/corp/tool")}},
		{URL: mustURL("https://unused.test/")},
	}})
	want[widget], want["registry.opentofu.org/corp/tool"] = "https://127.0.0.1:1/x/", "https://127.0.0.1:1/x/"
	h.wantMethods(c, want)
	if strings.Count(text, "provider_installation") != 1 || !strings.Contains(text, "download_retry_count = 4") || !c.HasDevOverrides() {
		t.Error(text)
	}
}

func TestImpliedMirrorsOutliveAnAddedRule(t *testing.T) {
	h := newHome(t, map[string]string{
		".terraform.d/plugins/" + inhouse + "/1.0.0/plan9_arm/program":                                "",
		".terraform.d/plugins/" + null + "/latest/linux_amd64/program":                                "",
		"work/terraform.d/plugins/a.test/a/a/terraform-provider-a_1.0.0_linux_amd64.zip":              "",
		"shared/terraform/plugins/b.test/b/b/Terraform-Provider-B_1.0.0-beta1_linux_amd64.zip":        "",
		"packed/registry.opentofu.org/acme/widget/terraform-provider-widget_1.0.0_darwin_aarch64.zip": "",
	})
	want := map[string]string{inhouse: "~/.terraform.d/plugins", null: "direct", "a.test/a/a": "~/work/terraform.d/plugins", "b.test/b/b": "~/shared/terraform/plugins"}
	loaded := h.load(false)
	h.wantMethods(loaded, want)
	h.wantMethods(loaded.In(".."), map[string]string{"a.test/a/a": "direct"})

	if _, text := h.generated(loaded, Additions{}); strings.Contains(text, "provider_installation") {
		t.Error(text)
	}
	c, _ := h.generated(loaded, Additions{Mirrors: []Mirror{{Path: h.path("packed"), Providers: []tfaddr.Provider{tfaddr.MustParseProviderSource(widget)}}}})
	want[widget] = "~/packed"
	h.wantMethods(c, want)
}

func TestGeneratedConfigKeepsEverySetting(t *testing.T) {
	h := newHome(t, map[string]string{
		".tofurc": "plugin_cache_dir = \"$HOME/plugins\"\r\ndisable_checkpoint = true\r\nregistry_protocols { retry_count = 3 }\r\n" +
			`host "a.test" { services = { "providers.v1" = "/old/" } }`,
		".terraform.d/more.tfrc.json": `{"plugin_cache_dir": "/ignored", "plugin_cache_may_break_dependency_lock_file": true,
			"registry_protocols": {"retry_count": 9},
			"host": {"a.test": {"services": {"providers.v1": "/repo/tf/"}}, "b.test": {"services": {"modules.v1": "/m/"}}},
			"oci_credentials": {"oci.test/x": {"username": "me"}},
			"oci_default_credentials": {"docker_style_config_files": ["auth.json"]},
			"provider_installation": {"oci_mirror": [{"repository_template": "oci.test/${namespace}/${type}", "include": ["*/*"]}], "direct": [{}]}}`,
	})
	loaded := h.load(false)
	c, text := h.generated(loaded, Additions{Hosts: map[svchost.Hostname]map[string]string{"b.test": {"providers.v1": "http://127.0.0.1:1/"}}})
	want := map[svchost.Hostname]map[string]string{"a.test": {"providers.v1": "/repo/tf/"}, "b.test": {"providers.v1": "http://127.0.0.1:1/"}}
	if diff := cmp.Diff(want, c.Hosts()); diff != "" || c.PluginCacheDir() != h.path("plugins") || !c.PluginCacheMayBreakLockFile() {
		t.Error(diff, text)
	}
	h.wantMethods(c, map[string]string{widget: "other direct", inhouse: "direct"})
	for _, part := range []string{"disable_checkpoint = true", "retry_count = 3", `oci_credentials "oci.test/x"`, h.path(".terraform.d/auth.json"), `\x24{type}`} {
		if !strings.Contains(text, part) || strings.Contains(text, "retry_count = 9") {
			t.Errorf("no %s in:\n%s", part, text)
		}
	}
	if c, _ = h.generated(loaded, Additions{DropPluginCache: true}); c.PluginCacheDir() != "" {
		t.Error("the plugin cache is still set")
	}
}

// Whatever can be read must come out of Generate in a form that reads the same.
func FuzzGenerate(f *testing.F) {
	for _, seed := range []string{ownRules, `{"credentials": {"a.test": {"token": "${"}}, "x": [null, 1.5]}`, "a = <<E\n${\nE\nhost \"é.test\" {}", `credentials_helper "a" {}`} {
		f.Add([]byte(seed))
	}
	generate := func(t *testing.T, parsed *file) []byte {
		text, err := (&Config{settings: parsed.settings, installation: parsed.installation, files: []*file{parsed}}).Generate(Additions{})
		must(t, err)
		return text
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		parsed, err := parseFile("/tofurc", text, false)
		if err != nil {
			return
		}
		first := generate(t, parsed)
		again, err := parseFile("/tofurc", first, false)
		if err != nil {
			t.Fatalf("%v in:\n%s", err, first)
		}
		if second := generate(t, again); string(second) != string(first) {
			t.Fatal(cmp.Diff(string(first), string(second)))
		}
	})
}
