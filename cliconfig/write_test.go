package cliconfig

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	svchost "github.com/hashicorp/terraform-svchost"
)

const served = "https://cache.test/v1/mirror/"

func serverAt(address string) Server {
	return Server{URL: mustURL(address), Hosts: []svchost.Hostname{"registry.opentofu.org", "registry.terraform.io"}}
}

func (h home) write(server Server) Written {
	h.t.Helper()
	written, err := h.load(false).Write(server)
	must(h.t, err)
	return written
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestWriteKeepsTheUsersRulesAndComments(t *testing.T) {
	want := strings.Replace(strings.Replace(ownRules, `exclude = [`, `exclude = ["registry.opentofu.org/*/*", "registry.terraform.io/*/*", `, 1), "  direct {",
		`  # Written by "tfcache config".
  network_mirror {
    url = "https://cache.test/v1/mirror/"
    include = ["registry.opentofu.org/*/*", "registry.terraform.io/*/*"]
    exclude = ["corp/*", "acme/banned"]
  }
  direct {`, 1)
	for _, lineEnd := range []string{"\n", "\r\n"} {
		h := newHome(t, map[string]string{".tofurc": strings.ReplaceAll("# café\n"+ownRules, "\n", lineEnd), ownMirror: ""})
		before := read(t, h.path(".tofurc"))
		written := h.write(serverAt("https://cache.test"))
		if diff := cmp.Diff(strings.NewReplacer("\n", lineEnd, "~", h.dir).Replace("# café\n"+want), read(t, written.Path)); diff != "" {
			t.Error(diff)
		}
		if read(t, written.Backup) != before {
			t.Error("the backup differs from the file as it was")
		}
		h.wantMethods(h.load(false), map[string]string{
			widget: served, inhouse: "~/mirror direct", "registry.opentofu.org/corp/tool": "https://corp.test/tf/", "registry.opentofu.org/acme/banned": "",
		})
	}
}

func TestWriteTwiceChangesNothingAndAnotherServerReplacesTheFirst(t *testing.T) {
	for name, c := range map[string]struct{ file, text, widget, null, inhouse string }{
		"no file":         {"other", "", served, served, "direct"},
		"no block":        {".terraformrc", `disable_checkpoint = true # no line end`, served, served, "direct"},
		"one line":        {".tofurc", `provider_installation { direct {} }`, served, served, "direct"},
		"narrow direct":   {".tofurc", "provider_installation {\n  // why\n  direct { include = [\"acme/*\"] }\n}", served, "", ""},
		"empty exclude":   {".tofurc", "provider_installation {\n  direct {\n    exclude = []\n  }\n}", served, served, "direct"},
		"no direct":       {".tofurc", `provider_installation { network_mirror { url = "https://m.test/" include = ["acme/*"] } }`, "https://m.test/", served, ""},
		"in the folder":   {".terraform.d/a.tfrc", "provider_installation {\n  direct {\n  }\n}\n", served, served, "direct"},
		"JSON":            {".tofurc", `{"disable_checkpoint": true}`, served, served, "direct"},
		"empty JSON":      {".tofurc", `{}`, served, served, "direct"},
		"JSON with rules": {".terraform.d/a.tfrc.json", `{"provider_installation": {"network_mirror": [{"url": "https://m.test/", "include": ["acme/*"]}], "direct": [{"exclude": ["acme/*"]}]}, "a": 1}`, "https://m.test/", served, "direct"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t, map[string]string{c.file: c.text})
			first := h.write(serverAt("https://old.test/"))
			second := h.write(serverAt("https://cache.test/"))
			h.wantMethods(h.load(false), map[string]string{widget: c.widget, null: c.null, inhouse: c.inhouse})
			if text := read(t, second.Path); strings.Contains(text, "old.test") || second.Backup == first.Backup || first.Backup != "" && read(t, first.Backup) != c.text {
				t.Errorf("backups %q and %q, and:\n%s", first.Backup, second.Backup, text)
			}
			if third := h.write(serverAt("https://cache.test/")); third.Changed || third.Backup != "" {
				t.Errorf("changed again, to:\n%s", read(t, third.Path))
			}
		})
	}
}

func TestWriteKeepsImpliedMirrorsLinksAndModes(t *testing.T) {
	h := newHome(t, map[string]string{"dotfiles/tofurc": "", ".terraform.d/plugins/" + widget + "/1.0.0/linux_amd64/program": ""})
	must(t, os.Symlink("dotfiles/tofurc", h.path(".tofurc")))
	must(t, os.Chmod(h.path(".tofurc"), 0o664))
	h.write(serverAt("https://cache.test/"))
	h.wantMethods(h.load(false), map[string]string{widget: "~/.terraform.d/plugins", null: served})
	info, err := os.Stat(h.path("dotfiles/tofurc"))
	must(t, err)
	if info.Mode().Perm() != 0o664 || info.Size() == 0 {
		t.Errorf("the link's target has mode %v and %d bytes", info.Mode(), info.Size())
	}
}

func TestWriteAddsAndRemovesModuleHosts(t *testing.T) {
	h := newHome(t, nil)
	server := serverAt("https://cache.test/tf")
	server.Modules, server.Hosts = true, append(server.Hosts, "private.test")
	text, err := server.Text()
	must(t, err)
	if got := read(t, h.write(server).Path); got != string(text) || h.write(server).Changed {
		t.Error(cmp.Diff(string(text), got))
	}
	if hosts := h.load(false).Hosts(); len(hosts) != 2 || hosts["registry.opentofu.org"]["modules.v1"] != "https://cache.test/tf/v1/modules/registry.opentofu.org/" {
		t.Errorf("got %v", hosts)
	}
	server.Modules = false
	h.write(server)
	if hosts := h.load(false).Hosts(); len(hosts) != 0 {
		t.Errorf("got %v", hosts)
	}
}

func TestWriteRefusesWhatCannotWork(t *testing.T) {
	const own = `host "registry.opentofu.org" { services = {} }`
	h := newHome(t, map[string]string{".tofurc": own})
	secure := mustURL("https://cache.test/")
	for want, server := range map[string]Server{
		"only over https":          serverAt("http://cache.test/"),
		"with a port":              {URL: secure, Hosts: []svchost.Hostname{"a.test:8443"}},
		"public registries only":   {URL: secure, Hosts: []svchost.Hostname{"a.test"}, Modules: true},
		"already has a host block": {URL: secure, Hosts: []svchost.Hostname{"registry.opentofu.org"}, Modules: true},
	} {
		if _, err := h.load(false).Write(server); !strings.Contains(fmt.Sprint(err), want) || read(t, h.path(".tofurc")) != own {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
