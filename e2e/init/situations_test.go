package init_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// config writes the CLI config that both clients read.
func (w world) config(text string) { w.Write(w.Home+"/.terraformrc", text) }

func mirrorAt(host string) string {
	return "provider_installation {\n  network_mirror {\n    url = \"https://" + host + "/\"\n  }\n}\n"
}

func (w world) requestsTo(host string) (count int) {
	for _, request := range w.Registry.Requests() {
		if request.Host == host {
			count++
		}
	}
	return count
}

func TestALockedVersionIsUsedAndTheFileKept(t *testing.T) {
	eachWay(t, func(w world) {
		lock := strings.Replace(w.plainLock("acme/widget 1.2.0"), `constraints = "1.2.0"`, `constraints = ">= 1.0.0"`, 1)
		w.unit(".", "acme/widget >= 1.0.0")
		w.Write("thing.tf", thing)
		w.Write(lockName, lock)
		w.ok("--", "plan")
		w.downloaded(0, "acme/widget", "1.3.0")
		if w.linked(".", "acme/widget/1.2.0"); w.Read(lockName) != lock {
			w.t.Error(w.Read(lockName))
		}
	})
}

func TestAReadOnlyLockFileIsNotMade(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit(".", "acme/gadget")
		w.fails("lock file is read-only", "--", "init", "-lockfile=readonly")
		w.Shell = w.With("TF_CLI_ARGS_init=-lockfile=readonly")
		w.fails("lock file is read-only", "--", "init")
		w.fails("lock file is read-only", "--", "plan")
		if w.Exists(lockName) {
			w.t.Error("a lock file appeared")
		}
	})
}

func TestALockFileFromAMacGainsThisPlatform(t *testing.T) {
	eachWay(t, func(w world) {
		lock := w.plainLock("acme/gadget")
		here := regexp.MustCompile(`h1:[^"]+`).FindString(lock)
		fromMac := strings.Replace(lock, here, "h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=", 1)
		w.unit(".", "acme/gadget")
		w.ok("--", "init")

		w.Write(lockName, fromMac)
		if w.ok("--", "init"); !strings.Contains(w.Read(lockName), here) {
			w.t.Error(w.Read(lockName))
		}
		w.Write(lockName, regexp.MustCompile(`(?m)^.*"zh:.*\n`).ReplaceAllString(fromMac, ""))
		w.fails("checksum", "--", "init")
	})
}

func TestTheUsersRulesHoldOnTheMirrorRoute(t *testing.T) {
	eachWay(t, func(w world) {
		w.Write(w.Home+"/plugins/"+w.client.Host+"/acme/gadget/7.0.0/"+standin.ThisPlatform+"/terraform-provider-gadget", "ours")
		w.config(fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n  direct {\n    exclude = [\"acme/*\"]\n  }\n}\n", w.Home+"/plugins"))
		w.unit(".", "acme/gadget", "hashicorp/null")
		if result := w.ok("--route", "mirror", "--", "init"); strings.Contains(result.Output(), "problems with the") || !w.Exists(w.slot(".", "acme/gadget/7.0.0")) {
			w.t.Error(result)
		}
		w.linked(".", "hashicorp/null/3.3.0")
		w.unit(".", "acme/widget-beta")
		w.fails("acme/widget-beta", "--route", "mirror", "--", "init")
	})
}

func TestOnlyTheUsersMirrorIsAsked(t *testing.T) {
	eachWay(t, func(w world) {
		w.config(mirrorAt(standin.MirrorHost))
		w.unit("a", "acme/gadget")
		w.unit("b", "acme/gadget")
		w.ok("--", "init")
		w.linked("b", "acme/gadget/1.10.0")
		w.downloaded(1, "acme/gadget", "1.10.0")
		if w.requestsTo(w.client.Host) > 0 {
			w.t.Error(w.Registry.Requests())
		}
	})
}

func TestAnImpliedMirrorIsLeftToTheClient(t *testing.T) {
	eachWay(t, func(w world) {
		w.Write(w.Home+"/.terraform.d/plugins/example.test/acme/inhouse/1.0.0/"+standin.ThisPlatform+"/terraform-provider-inhouse", "ours")
		w.unit("a", "example.test/acme/inhouse", "acme/gadget")
		w.unit("b", "example.test/acme/inhouse", "acme/gadget")
		w.ok("--", "init")
		w.linked("a", "acme/gadget/1.10.0")
		w.downloaded(1, "acme/gadget", "1.10.0")
		if w.Read(w.slot("a", "example.test/acme/inhouse/1.0.0")+"/terraform-provider-inhouse") != "ours" || w.requestsTo("example.test") > 0 {
			w.t.Error(w.Registry.Requests())
		}
	})
}

func TestEachClientFollowsItsOwnFiles(t *testing.T) {
	eachClient(t, func(w world) {
		w.Registry.Use(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.Host, "-mirror.example.test") {
				r = r.Clone(r.Context())
				r.Host = standin.MirrorHost
			}
			next.ServeHTTP(rw, r)
		})
		w.Write(w.Home+"/.tofurc", mirrorAt("tofu-mirror.example.test"))
		w.config(mirrorAt("terraform-mirror.example.test"))
		w.unit(".", "acme/gadget")
		w.ok("--", "init")
		if w.requestsTo("tofu-mirror.example.test") > 0 != w.client.OpenTofu || w.requestsTo("terraform-mirror.example.test") > 0 == w.client.OpenTofu {
			w.t.Error(w.Registry.Requests())
		}
	})
}

func TestAMirrorsTokenGoesToItAlone(t *testing.T) {
	eachWay(t, func(w world) {
		w.Registry.Use(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if (r.Header.Get("Authorization") == "Bearer for-the-mirror") != (r.Host == standin.MirrorHost) {
				w.t.Errorf("%s got %q", r.Host, r.Header.Get("Authorization"))
			}
			next.ServeHTTP(rw, r)
		})
		w.config(mirrorAt(standin.MirrorHost))
		w.Shell = w.With("TF_TOKEN_mirror_example_test=for-the-mirror")
		w.unit(".", "acme/gadget")
		w.ok("--", "init")
		w.linked(".", "acme/gadget/1.10.0")
	})
}

func TestAHostBlockStandsInForDiscovery(t *testing.T) {
	eachWay(t, func(w world) {
		w.Registry.Use(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			rest, inRepo := strings.CutPrefix(r.URL.Path, "/repo/tf/")
			if r.Host == "example.test" && !inRepo {
				http.NotFound(rw, r)
				return
			}
			if r = r.Clone(r.Context()); inRepo {
				r.URL.Path = "/v1/providers/" + rest
			}
			next.ServeHTTP(rw, r)
		})
		w.config("host \"example.test\" {\n  services = {\n    \"providers.v1\" = \"https://example.test/repo/tf/\"\n  }\n}\n")
		w.unit("a", "example.test/acme/gadget")
		w.unit("b", "example.test/acme/gadget")
		w.ok("--", "init")
		w.linked("b", "example.test/acme/gadget/1.10.0")
		w.downloaded(1, "acme/gadget", "1.10.0")
	})
}

func TestATokenIsLeftNowhere(t *testing.T) {
	eachWay(t, func(w world) {
		w.config(fmt.Sprintf("credentials %q {\n  token = %q\n}\n", standin.PrivateHost, standin.PrivateToken))
		w.unit(".", standin.PrivateHost+"/acme/gadget")
		w.watch(`[ "$1" != init ] || ls -l "$TF_CLI_CONFIG_FILE" > "$HOME/mode"`)
		result := w.ok("--log-level", "debug", "--", "init")
		w.linked(".", standin.PrivateHost+"/acme/gadget/1.10.0")
		if found := w.filesWith(standin.PrivateToken, filepath.Dir(w.Dir)); len(found) != 1 || strings.Contains(result.Output(), standin.PrivateToken) {
			w.t.Errorf("the token is in %v, or in %s", found, result)
		}
		if mode := w.Read(w.Home + "/mode"); !strings.HasPrefix(mode, "-rw-------") {
			w.t.Error(mode)
		}
	})
}

func TestAMirrorsBadVersionIsSkipped(t *testing.T) {
	eachWay(t, func(w world) {
		w.Registry.Use(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/index.json") {
				next.ServeHTTP(rw, r)
				return
			}
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, `{"versions":{"1.0.0":{},"not-a-version":{}}}`)
		})
		w.config(mirrorAt(standin.MirrorHost))
		w.unit(".", "acme/gadget")
		w.ok("--", "init")
		w.linked(".", "acme/gadget/1.0.0")
	})
}

func TestAHyphenatedNameIsKeptWhole(t *testing.T) {
	eachWay(t, func(w world) {
		w.unit(".", "acme/widget-beta")
		w.ok("--", "init")
		w.linked(".", "acme/widget-beta/1.0.0")
	})
}

func TestALockedVersionNewerThanTheListInstalls(t *testing.T) {
	eachWay(t, func(w world) {
		w.unit(".", "acme/widget-beta")
		w.ok("--", "init")
		testbed.Must(w.t, w.Registry.Publish(standin.Provider{Address: "acme/widget-beta", Version: "1.1.0"}))
		w.Write(lockName, w.plainLock("acme/widget-beta"))
		w.ok("--", "init")
		w.linked(".", "acme/widget-beta/1.1.0")
	})
}

func TestAProgramThatCannotRunIsNamed(t *testing.T) {
	eachClient(t, func(w world) {
		var archive bytes.Buffer
		packer, header := zip.NewWriter(&archive), &zip.FileHeader{Name: "terraform-provider-widget_v9"}
		header.SetMode(0o644)
		file, err := packer.CreateHeader(header)
		testbed.Must(w.t, err)
		fmt.Fprint(file, "#!/bin/sh\n")
		testbed.Must(w.t, packer.Close())
		testbed.Must(w.t, w.Registry.Publish(standin.Provider{Address: "acme/widget", Version: "9.0.0", Archive: archive.Bytes()}))
		lock := w.plainLock("acme/widget")
		w.unit(".", "acme/widget")
		w.Write("thing.tf", thing)
		if result := w.fails("terraform-provider-widget_v9", "--", "plan"); !strings.Contains(result.Output(), "denied") || w.Read(lockName) != lock {
			w.t.Errorf("%s\n%s", result, w.Read(lockName))
		}
	})
}

func TestARunningProgramIsNotWrittenTo(t *testing.T) {
	eachWay(t, func(w world) {
		w.unit("a", "acme/widget")
		w.unit("b", "acme/widget")
		w.Write("a/thing.tf", fmt.Sprintf("resource \"widget_thing\" \"a\" {\n  name = \"a\"\n  hold = %q\n}\n", w.Path("go-on")))
		w.ok("--", "init")
		before, err := os.Stat(w.linked("a", "acme/widget/1.3.0"))
		testbed.Must(w.t, err)
		apply := w.Start("tfcache", "run", "--dir", "a", "--", "apply", "-auto-approve")
		apply.Until("the provider runs", func() bool { return strings.Contains(apply.Output(), "Creating...") })

		w.remove("b/" + lockName)
		w.ok("--dir", "b", "--", "init")
		w.Write("go-on", "")
		after, err := os.Stat(w.linked("b", "acme/widget/1.3.0"))
		testbed.Must(w.t, err)
		if result := apply.Wait(); result.Exit != 0 || !os.SameFile(before, after) || !before.ModTime().Equal(after.ModTime()) {
			w.t.Errorf("the program was rewritten, or: %s", result)
		}
	})
}

func TestTenUnitsWithAPluginCacheDownloadOnce(t *testing.T) {
	eachClient(t, func(w world) {
		w.Write(w.Home+"/plugin-cache/.keep", "")
		w.Shell = w.With("TF_PLUGIN_CACHE_DIR=" + w.Home + "/plugin-cache")
		for n := range 10 {
			w.unit(fmt.Sprint("u", n), "acme/widget")
			w.Write(fmt.Sprint("u", n, "/thing.tf"), thing)
		}
		w.ok("--parallelism", "10", "--fast-init="+fmt.Sprint(w.client.OpenTofu), "--", "plan")
		w.linked("u9", "acme/widget/1.3.0")
		w.downloaded(1, "acme/widget", "1.3.0")
	})
}
