package compare_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const networkMirror = "network_mirror {\n  url = \"https://" + standin.MirrorHost + "/\"\n}\n"

func installation(rules ...string) string {
	return "provider_installation {\n" + strings.Join(rules, "") + "}\n"
}

// publishZip releases acme/handmade with these entries. A name that ends in "/" is a folder.
func (p *trio) publishZip(mode fs.FileMode, names ...string) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range names {
		header := &zip.FileHeader{Name: name}
		header.SetMode(mode)
		if strings.HasSuffix(name, "/") {
			header.SetMode(fs.ModeDir | 0o755)
		}
		file, err := w.CreateHeader(header)
		testbed.Must(p.t, err)
		if !strings.HasSuffix(name, "/") {
			_, err = file.Write([]byte("the file " + name))
			testbed.Must(p.t, err)
		}
	}
	testbed.Must(p.t, w.Close())
	p.isolate()
	p.bed.Registry.SendPackages(false) // the stand-in knows no h1: for a ready-made zip
	testbed.Must(p.t, p.bed.Registry.Publish(standin.Provider{Address: "acme/handmade", Version: "1.0.0", Archive: archive.Bytes()}))
	p.needs("acme/handmade")
}

// mirrorOffers makes the stand-in's mirror give only some of its hashes.
func (p *trio) mirrorOffers(hashes keep) {
	p.isolate()
	p.bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Host != standin.MirrorHost || strings.HasSuffix(r.URL.Path, "index.json") {
			next.ServeHTTP(w, r)
			return
		}
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		var reply map[string]map[string]*struct {
			URL    string   `json:"url"`
			Hashes []string `json:"hashes,omitempty"`
		}
		if err := json.Unmarshal(recorded.Body.Bytes(), &reply); err != nil {
			p.t.Error(err)
		}
		for _, archive := range reply["archives"] {
			archive.Hashes = hashes(archive.Hashes)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply)
	})
}

// pluginCache gives each side a plugin cache that holds acme/gadget 1.9.0.
func (p *trio) pluginCache() {
	p.write("../plugin-cache/.keep")
	p.setenv("TF_PLUGIN_CACHE_DIR={top}/plugin-cache")
	p.needs("acme/gadget 1.9.0")
	p.before("init")
}

func TestInvisibleForEverySourceOfPackages(t *testing.T) {
	mirrored := func(hashes keep) func(*trio) {
		return func(p *trio) {
			p.mirrorOffers(hashes)
			p.cliConfig(installation(networkMirror))
			p.needs("acme/gadget")
			p.succeeds(inOne)
			p.linked(true, "{host}/acme/gadget/1.10.0")
		}
	}
	// byMirrorRoute compares --route mirror with a client that has a mirror of its own.
	byMirrorRoute := func(play func(*trio)) func(*trio) {
		return func(p *trio) {
			p.writeIn(p.sides[0], "../cli.tfrc", installation(networkMirror))
			p.sides[0].env = []string{"TF_CLI_CONFIG_FILE={top}/cli.tfrc"}
			p.tfcacheFlags("--route", "mirror")
			play(p)
		}
	}
	faulty := func(fault standin.Fault) func(*trio) {
		return func(p *trio) {
			p.isolate()
			p.bed.Registry.SetFault(fault)
			p.needs("acme/gadget")
			p.fails(ordinary("acme/gadget"))
		}
	}
	published := func(expected way, provider standin.Provider) func(*trio) {
		return func(p *trio) {
			p.isolate()
			provider := provider
			provider.Address, provider.Version = "acme/gadget", "1.11.0"
			testbed.Must(p.t, p.bed.Registry.Publish(provider))
			p.needs("acme/gadget")
			p.compare(expected, []string{"init"})
		}
	}
	signedBy := func(newSigner func() (*standin.Signer, error)) func(*trio) {
		return func(p *trio) {
			signer, err := newSigner()
			testbed.Must(p.t, err)
			published(eitherWay, standin.Provider{Signer: signer})(p)
		}
	}
	situations{
		"mirror with both hashes": mirrored(complete),
		"mirror with h1 only":     mirrored(treeOnly),
		"mirror with zh only":     mirrored(archivesOnly),
		"mirror with no hashes":   mirrored(noHashes),
		"mirror, then direct": func(p *trio) {
			p.cliConfig(installation(networkMirror, "direct {}\n"))
			p.gadget(fromMac)
			p.needs("acme/gadget", "hashicorp/null")
			p.succeeds(inOne)
		},
		"mirror for some": func(p *trio) {
			p.cliConfig(installation(strings.Replace(networkMirror, "\n}", "\n  include = [\"acme/*\"]\n}", 1), "direct {\n  exclude = [\"acme/*\"]\n}\n"))
			p.needs("acme/gadget", "hashicorp/null")
			p.succeeds(inOne)
		},
		"mirror that is trusted": func(p *trio) {
			p.cliConfig(installation(strings.Replace(networkMirror, "\n}", "\n  trust_all_hashes = true\n}", 1)))
			p.needs("acme/gadget")
			p.succeeds(eitherWay)
		},
		"no rule allows it": func(p *trio) {
			p.cliConfig(installation("direct {\n  exclude = [\"acme/*\"]\n}\n"))
			p.needs("acme/gadget", "hashicorp/null")
			p.fails(ordinary("no registry or network mirror"))
		},
		"mirror route":             byMirrorRoute(func(p *trio) { p.needs("acme/gadget"); p.write("pet.tf", pet); p.succeeds(fast) }),
		"mirror route, locked":     byMirrorRoute(func(p *trio) { p.gadget(complete); p.succeeds(inOne) }),
		"mirror route, from a Mac": byMirrorRoute(func(p *trio) { p.gadget(fromMac); p.succeeds(inOne) }),
		"implied mirror": func(p *trio) {
			p.localMirror("terraform.d/plugins", "example.test/acme", "inhouse")
			p.needs("example.test/acme/inhouse", "acme/gadget")
			p.succeeds(ordinary("no registry or network mirror"))
			p.linked(true, "{host}/acme/gadget/1.10.0")
			p.succeeds(ordinary("no registry or network mirror"))
		},
		"filesystem mirror": func(p *trio) {
			p.localMirror("../plugins", "{host}/acme", "gadget")
			p.cliConfig(installation("filesystem_mirror {\n  path = \"{top}/plugins\"\n}\n", "direct {}\n"))
			p.needs("hashicorp/null")
			p.succeeds(inOne)
			p.needs("hashicorp/null", "acme/gadget")
			p.succeeds(ordinary("no registry or network mirror"))
		},
		"dev_overrides": func(p *trio) {
			p.cliConfig(installation("dev_overrides {\n  \"acme/gadget\" = \"{top}\"\n}\n", "direct {}\n"))
			p.gadget(complete)
			p.needs("acme/gadget", "hashicorp/null")
			p.succeeds(ordinary("dev_overrides"))
		},
		"the user's own reattach": func(p *trio) {
			p.setenv(`TF_REATTACH_PROVIDERS={"acme/gadget":{"Protocol":"grpc","ProtocolVersion":6,"Pid":1,"Test":true,"Addr":{"Network":"unix","String":"{top}/socket"}}}`)
			p.gadget(complete)
			p.needs("acme/gadget", "hashicorp/null")
			p.succeeds(ordinary("TF_REATTACH_PROVIDERS"))
		},
		"private registry": func(p *trio) {
			p.needs(standin.PrivateHost + "/acme/gadget")
			p.setenv("TF_TOKEN_private_example_test=" + standin.PrivateToken)
			p.succeeds(inOne)
		},
		"private registry, no token": func(p *trio) { p.isolate(); p.needs(standin.PrivateHost + "/acme/gadget"); p.fails(ordinary("")) },
		"signature enforced": func(p *trio) {
			p.setenv("OPENTOFU_ENFORCE_GPG_VALIDATION=true")
			p.needs("acme/gadget")
			p.succeeds(inOne)
			p.needs("unsigned/null")
			p.fails(ordinary(""))
		},

		"plugin cache, installed from": func(p *trio) {
			p.pluginCache()
			p.succeeds(inOne)
			p.linked(true, "{host}/acme/gadget/1.9.0")
		},
		"plugin cache, lock file deleted": func(p *trio) { p.pluginCache(); p.remove(lockName); p.succeeds(inOne) },
		"plugin cache, complete":          func(p *trio) { p.pluginCache(); p.remove(".terraform"); p.succeeds(inOne) },
		"plugin cache, h1 only": func(p *trio) {
			p.pluginCache()
			p.remove(".terraform")
			p.gadget(treeOnly)
			p.succeeds(ordinary("the plugin cache has"))
			p.linked(true, "{host}/acme/gadget/1.9.0")
		},
		"plugin cache may break the lock file": func(p *trio) {
			p.pluginCache()
			p.remove(".terraform")
			p.remove(lockName)
			p.setenv("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE=1")
			p.succeeds(ordinary("the plugin cache has"))
		},

		"corrupt archive":      faulty(standin.Corrupt),
		"wrong signature":      faulty(standin.BadSignature),
		"not for this machine": published(ordinary("acme/gadget"), standin.Provider{Platforms: []string{"plan9_arm"}}),
		"protocol too old":     published(ordinary("protocol"), standin.Provider{Protocols: []string{"4.0"}}),
		"Ed25519 key":          signedBy(standin.NewEd25519Signer),
		"expired key":          signedBy(standin.NewExpiredSigner),
		"version 0.0.0": func(p *trio) {
			p.isolate()
			testbed.Must(p.t, p.bed.Registry.Publish(standin.Provider{Address: "acme/gadget", Version: "0.0.0"}))
			p.needs("acme/gadget 0.0.0")
			p.compare(ordinary(""), []string{"init"})
		},
		"no execute bit": func(p *trio) { p.publishZip(0o644, "terraform-provider-handmade"); p.succeeds(inOne) },
		"no program": func(p *trio) {
			p.publishZip(0o755, "terraform-provider-handmadex")
			p.fails(ordinary("holds no program"))
		},
		"folders in the archive": func(p *trio) {
			p.publishZip(0o755, "docs/", "docs/README", "terraform-provider-handmade_v1")
			p.succeeds(inOne)
			p.remove(".terraform")
			p.succeeds(inOne)
			p.remove(".terraform")
			p.lock(p.entry("acme/handmade", "1.0.0", "", treeOnly))
			p.compare(ordinary("another h1"), []string{"init"})
		},
		"withdrawn before it was cached": func(p *trio) {
			p.isolate()
			p.gadget(complete)
			p.bed.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !slices.Contains(strings.Split(r.URL.Path, "/"), "versions") {
					next.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Content-Type", "application/json")
				_, _ = w.Write([]byte(`{"versions":[{"version":"1.0.0"}]}`))
			})
			p.fails(ordinary("not on offer"))
		},
		"republished": func(p *trio) {
			p.isolate()
			p.needs("acme/gadget 1.9.0")
			p.succeeds(inOne)
			testbed.Must(p.t, p.bed.Registry.Publish(standin.Provider{Address: "acme/gadget", Version: "1.9.0", Note: "rebuilt"}))
			p.remove(".terraform")
			p.lock(p.entry("acme/gadget", "1.9.0", "", fromMac))
			p.succeeds(inOne)
		},
	}.run(t)
}
