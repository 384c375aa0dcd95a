// Package lock tests "tfcache lock" against the clients' own "providers lock",
// and "tfcache warm".
package lock

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const lockFile = ".terraform.lock.hcl"

var platforms = []string{"linux_amd64", "darwin_arm64", "windows_amd64"}

func flags(prefix string) (all []string) {
	for _, platform := range platforms {
		all = append(all, prefix+"platform="+platform)
	}
	return all
}

func TestScripts(t *testing.T) { testbed.Scripts(t, "testdata") }

func entry(address, version string, lines ...string) string {
	return fmt.Sprintf("provider %q {\n  version = %q\n%s\n}\n", address, version, strings.Join(lines, "\n"))
}

// situations returns the files of units, by name.
func situations(host string) map[string]map[string]string {
	gadget, address := testbed.Requires("acme/gadget >= 1.0, < 3"), host+"/acme/gadget"
	return map[string]map[string]string{
		"no lock file":    {"main.tf": gadget + `resource "random_id" "a" {}`},
		"no providers":    {"main.tf": `resource "terraform_data" "a" {}`},
		"prerelease":      {"main.tf": testbed.Requires("acme/gadget 2.0.0-beta1", "other.example.test/acme/widget-beta")},
		"older version":   {"main.tf": gadget, lockFile: entry(address, "1.9.0", `constraints = "1.9.0"`)},
		"foreign hashes":  {"main.tf": gadget, lockFile: entry(address, "1.0.0", `hashes = ["h1:other=", "h7:unknown"]`)},
		"unneeded entry":  {"main.tf": gadget, lockFile: entry(host+"/acme/gone", "4.0.0", `hashes = ["zh:b", "h1:a"]`)},
		"saved by a user": {"main.tf": "\uFEFF" + gadget, lockFile: strings.ReplaceAll("\uFEFF# mine\n"+entry(address, "1.9.0"), "\n", "\r\n")},
		"from Terraform": {
			"main.tf": `resource "null_resource" "a" {}`,
			lockFile:  entry("registry.terraform.io/hashicorp/null", "3.2.0", `hashes = ["h1:a"]`) + entry("registry.terraform.io/hashicorp/time", "0.14.0"),
		},
		"modules": {
			"main.tf":           testbed.Requires("hashicorp/null ~> 3.2") + `module "m" { source = "./modules/m" }`,
			"modules/m/main.tf": gadget + `module "pet" { source = "acme/pet/null" }`,
		},
		"test files": {
			"main.tf":             gadget,
			"tests/a.tftest.hcl":  "provider \"time\" {}\nrun \"a\" {\n  module { source = \"./tests/setup\" }\n}\n",
			"tests/setup/main.tf": `resource "random_id" "a" {}`,
		},
		"import": {
			"main.tf": gadget + "resource \"time_static\" \"a\" { provider = gadget }\nimport {\n  provider = gadget\n  to = time_static.a\n  id = \"1\"\n}\n",
		},
		"tofu file": {"main.tf": gadget, "main.tofu": `resource "random_id" "a" {}`},
		"doubt": {
			"main.tf":           gadget + "provider \"null\" { version = null }\nmodule \"m\" { source = \"./modules/m\" }",
			"modules/m/main.tf": `resource "random_id" "a" {}`,
		},

		"fails: unsigned":         {"main.tf": testbed.Requires("other.example.test/unsigned/null")},
		"fails: unknown provider": {"main.tf": testbed.Requires("acme/gadget", "acme/nothing")},
		"fails: no such version":  {"main.tf": testbed.Requires("acme/gadget > 5")},
		"fails: lock outgrown":    {"main.tf": testbed.Requires("acme/gadget > 1.0"), lockFile: entry(address, "1.0.0")},
		"fails: version gone":     {"main.tf": gadget, lockFile: entry(address, "1.5.0")},
		"fails: broken lock file": {"main.tf": gadget, lockFile: "<<<<<<< HEAD\n"},
		"fails: broken config":    {"main.tf": gadget, "more.tf": `resource "a" {`},
		"fails: unknown module":   {"main.tf": `module "m" { source = "acme/nothing/null" }`},
	}
}

// snapshot returns every file below a folder, and its content.
func snapshot(t *testing.T, s testbed.Shell) map[string]string {
	t.Helper()
	files := map[string]string{}
	testbed.Must(t, fs.WalkDir(os.DirFS(s.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if files[name] = ""; err == nil && !entry.IsDir() {
			files[name] = s.Read(name)
		}
		return err
	}))
	return files
}

func lockOf(s testbed.Shell) string {
	raw, _ := os.ReadFile(s.Path(lockFile)) // none is a result too
	return string(raw)
}

func TestInvisibleLockFilesAreThoseOfProvidersLock(t *testing.T) {
	testbed.EachComparedClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		bed.Registry.SendPackages(true)
		units := situations(client.Host)
		for name, files := range units {
			files["backend.tf"] = testbed.LocalBackend
			for file, text := range files {
				bed.Write(filepath.Join("plain", name, file), text)
				bed.Write(filepath.Join("cached", name, file), text)
			}
		}
		cached := bed.In("cached").With("TFCACHE_TF_PATH=" + client.Path)
		before := snapshot(t, cached)
		checked := cached.Run("tfcache", append([]string{"lock", "--check"}, flags("--")...)...)
		if diff := cmp.Diff(before, snapshot(t, cached)); diff != "" || checked.Exit != 1 {
			t.Errorf("%s\nand changed:\n%s", checked, diff)
		}
		result := cached.Run("tfcache", append([]string{"lock", "--log-level=debug"}, flags("--")...)...)
		if asked := regexp.MustCompile(`the client writes the lock file.*"unit": "([^"]+)"`).FindAllStringSubmatch(result.Stderr, -1); len(asked) != 2 || result.Exit != 1 {
			t.Errorf("want exit 1, and the client asked only for the doubt and the broken config: %s", result)
		}
		for _, platform := range platforms {
			if got := bed.Registry.DownloadsOf("acme/gadget", "1.10.0", platform); got != 1 {
				t.Errorf("the package for %s was downloaded %v times", platform, got)
			}
		}

		for name := range units {
			plain := bed.In(filepath.Join("plain", name))
			plain.Run(client.Path, "get")
			want := plain.Run(client.Path, append([]string{"providers", "lock"}, flags("-")...)...)
			if fails := strings.HasPrefix(name, "fails"); (want.Exit != 0) != fails || strings.Contains(result.Stderr, "tfcache: "+name+": ") != fails {
				t.Errorf("%s: %s\n%s", name, want, result)
			}
			if diff := cmp.Diff(lockOf(plain), lockOf(cached.In(name))); diff != "" {
				t.Errorf("%s: -client +tfcache:\n%s", name, diff)
			}
			if cached.In(name).Exists(".terraform") {
				t.Errorf("%s was initialised", name)
			}
		}
	})
}

func TestInvisibleThroughANetworkMirror(t *testing.T) {
	testbed.EachComparedClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		const mirror = "https://" + standin.MirrorHost + "/"
		for _, dir := range []string{"plain", "cached"} {
			bed.Write(dir+"/main.tf", testbed.Requires("acme/gadget")+testbed.LocalBackend)
		}
		bed.In("plain").OK(client.Path, append([]string{"providers", "lock", "-net-mirror=" + mirror}, flags("-")...)...)
		config := bed.Write("cli.tfrc", "provider_installation {\n  network_mirror { url = \""+mirror+"\" }\n}\n")
		bed.In("cached").With("TF_CLI_CONFIG_FILE="+config).OK("tfcache", append([]string{"lock", "--tf-path", client.Path}, flags("--")...)...)
		if diff := cmp.Diff(lockOf(bed.In("plain")), lockOf(bed.In("cached"))); diff != "" {
			t.Errorf("-client +tfcache:\n%s", diff)
		}
		for _, request := range bed.Registry.Requests() {
			if request.Host == client.Host {
				t.Errorf("the origin was asked for %s", request.Path)
			}
		}
	})
}

func TestInvisibleUpgrade(t *testing.T) {
	testbed.EachComparedClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		for name, more := range map[string]string{"certain": "", "doubted": `provider "gadget" { version = null }`} {
			plain, cached := bed.In("plain/"+name), bed.In("cached/"+name)
			for _, unit := range []testbed.Shell{plain, cached} {
				unit.Write("main.tf", testbed.Requires("acme/gadget > 1.0", "hashicorp/random")+testbed.LocalBackend+more)
				unit.Write(lockFile, entry(client.Host+"/acme/gadget", "1.0.0", `hashes = ["h1:old="]`))
			}
			plain.OK(client.Path, "init", "-upgrade")
			plain.OK(client.Path, append([]string{"providers", "lock"}, flags("-")...)...)
			cached.OK("tfcache", append([]string{"lock", "--upgrade", "--tf-path", client.Path, "--platform", standin.ThisPlatform}, flags("--")...)...)
			if diff := cmp.Diff(lockOf(plain), lockOf(cached)); diff != "" {
				t.Errorf("%s: -client +tfcache:\n%s", name, diff)
			}
		}
	})
}

func TestInstalledModulesCountAndAreLeftAlone(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	config := testbed.LocalBackend + "module \"pet\" { source = \"acme/pet/null\" }\n"
	bed.Write("main.tf", config)
	bed.OK("tofu", "get")
	testbed.Must(t, bed.Registry.PublishModule("acme/pet/null", "1.1.0", map[string]string{"main.tf": testbed.Requires("acme/gadget")}))
	testbed.Must(t, bed.Registry.PublishModule("acme/clock/null", "1.0.0", map[string]string{"main.tf": testbed.Requires("hashicorp/time")}))
	installed := snapshot(t, bed.In(".terraform"))
	lockWith := func(config string, want ...string) {
		t.Helper()
		bed.Write("main.tf", config)
		testbed.Must(t, os.RemoveAll(bed.Path(lockFile)))
		bed.OK("tfcache", "lock")
		var got []string
		for _, match := range regexp.MustCompile(`provider ".*/(.*)"`).FindAllStringSubmatch(bed.Read(lockFile), -1) {
			got = append(got, match[1])
		}
		if diff := cmp.Diff(want, got) + cmp.Diff(installed, snapshot(t, bed.In(".terraform"))); diff != "" {
			t.Error(diff)
		}
	}
	lockWith(config+`module "clock" { source = "acme/clock/null" }`, "null", "random", "time")
	lockWith(testbed.LocalBackend+"module \"pet\" {\nsource = \"acme/pet/null\"\nversion = \"1.1.0\"\n}\n", "gadget")
}

func TestOnceWhenTheClientMustWriteTheLockFiles(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	future := bed.Write("future", "#!/bin/sh\ncase $* in version) echo OpenTofu v9.0.0; exit;; *lock*) echo >> '"+bed.Path("runs")+"';; esac\nexec tofu \"$@\"\n")
	testbed.Must(t, os.Chmod(future, 0o755))
	for _, unit := range []string{"estate/a", "estate/b", "estate/c", "plain"} {
		bed.Write(unit+"/main.tf", testbed.Requires("acme/gadget")+testbed.LocalBackend)
	}
	bed.In("estate").OK("tfcache", append([]string{"lock", "--tf-path", future}, flags("--")...)...)
	bed.In("plain").OK("tofu", append([]string{"providers", "lock"}, flags("-")...)...)
	if runs := bed.Read("runs"); runs != "\n" || lockOf(bed.In("estate/c")) != lockOf(bed.In("plain")) {
		t.Errorf("after %d runs of the client:\n%s", len(runs), lockOf(bed.In("estate/c")))
	}
}

func TestFetchingModulesDownloadsNoProvider(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	testbed.Must(t, bed.Registry.PublishModule("acme/empty/null", "1.0.0", map[string]string{"main.tf": "\n"}))
	bed.Write("main.tf", testbed.Requires("acme/gadget 1.9.0")+testbed.LocalBackend+`module "m" { source = "acme/empty/null" }`)
	bed.Write(lockFile, entry("registry.opentofu.org/acme/gadget", "1.9.0"))
	bed.OK("tfcache", "warm", "--platform", "windows_amd64", ".")
	if n := bed.Registry.DownloadsOf("acme/gadget", "1.9.0", standin.ThisPlatform); n != 0 {
		t.Errorf("this machine's build was downloaded %v times", n)
	}
}
