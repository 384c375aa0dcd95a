package init_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestOnceForAllUnits(t *testing.T) {
	eachWay(t, func(w world) {
		for _, dir := range []string{"a", "b", "c"} {
			w.unit(dir, "acme/widget ~> 1.0")
		}
		w.Write("a/thing.tf", thing)
		w.ok("--", "init")
		w.downloaded(1, "acme/widget", "1.3.0")
		for _, dir := range []string{"b", "c"} {
			if w.linked(dir, "acme/widget/1.3.0") != w.linked("a", "acme/widget/1.3.0") || w.Read(dir+"/"+lockName) != w.Read("a/"+lockName) {
				w.t.Errorf("%s differs from a", dir)
			}
		}
		if result := w.ok("--dir", "a", "--", "plan"); !strings.Contains(result.Stdout, "1 to add") {
			w.t.Error(result)
		}
	})
}

func TestOnceForProvidersThatOnlyAModuleNames(t *testing.T) {
	eachWay(t, func(w world) {
		testbed.Must(w.t, w.Registry.PublishModule("acme/wrap/null", "1.0.0", map[string]string{"main.tf": testbed.Requires("other.example.test/acme/gadget")}))
		for _, dir := range []string{"a", "b", "c"} {
			w.Write(dir+"/main.tf", testbed.LocalBackend+"module \"m\" {\n  source = \"acme/wrap/null\"\n}\n")
		}
		w.ok("--", "init")
		w.linked("c", "other.example.test/acme/gadget/1.10.0")
		w.downloaded(1, "acme/gadget", "1.10.0")
	})
}

func TestAWarmUnitCostsOneClientAndNoRequest(t *testing.T) {
	eachClient(t, func(w world) {
		lock := w.plainLock("acme/gadget")
		for _, dir := range []string{"locked", "lockless", "mac"} {
			w.unit(dir, "acme/gadget")
		}
		w.ok("--", "init")
		commands := w.watch("")
		for _, flag := range []string{"-backend=true", "-backend=false"} {
			w.remove("locked/.terraform", "lockless/.terraform", "mac/.terraform", "lockless/"+lockName)
			w.Write("mac/"+lockName, strings.Replace(lock, "h1:", "h1:mac", 1))
			w.Registry.Reset()
			w.ok("--", "init", flag)
			w.ran(commands(), "init", "init", "init")
			if requests := w.Registry.Requests(); len(requests) > 0 || w.Read("lockless/"+lockName) != lock {
				w.t.Errorf("requests: %v\n%s", requests, w.Read("lockless/"+lockName))
			}
		}
	})
}

func TestUnitsDoNotWaitForDownloadsInThePool(t *testing.T) {
	w := oneClient(t)
	release := make(chan struct{})
	w.Registry.Use(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".zip") {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(rw, r)
	})
	units := []string{"a", "b", "c"}
	for _, dir := range units {
		w.unit(dir, "acme/gadget")
	}
	run := w.Start("tfcache", "run", "--parallelism", "2", "--", "init")
	run.Until("every backend is initialised", func() bool {
		return !slices.ContainsFunc(units, func(dir string) bool { return !w.Exists(dir + "/.terraform/terraform.tfstate") })
	})
	close(release)
	if result := run.Wait(); result.Exit != 0 {
		t.Fatal(result)
	}
	w.linked("c", "acme/gadget/1.10.0")
}

func TestVerifiedOrNothingIsLinked(t *testing.T) {
	eachWay(t, func(w world) {
		w.unit(".", "acme/gadget")
		for _, test := range []struct {
			fault standin.Fault
			cause string
		}{{standin.BadSignature, "signature"}, {standin.Corrupt, "checksum"}} {
			w.Registry.SetFault(test.fault)
			w.fails(test.cause, "--", "init")
			trees, _ := filepath.Glob(filepath.Join(w.CacheDir, "v1/local/trees/*/*"))
			if w.Exists(lockName) || w.Exists(w.slot(".", "acme/gadget/1.10.0")) || len(trees) > 0 {
				w.t.Fatalf("%s left a lock file, a link or a tree %v", test.fault, trees)
			}
		}
		w.Registry.SetFault(standin.Healthy)
		w.ok("--", "init")
	})
}

func TestAnOutageIsNotCalledNotFound(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	w.Registry.SetFault(standin.Down)
	output := w.fails("503", "--", "init").Output()
	if !strings.Contains(output, w.client.Host) || strings.Contains(output, "not found") || strings.Contains(output, "does not have") {
		t.Error(output)
	}
}

func TestBadInputIsNamedAndLeftAlone(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/absent")
	w.fails("acme/absent", "--", "init")

	w.unit(".", "acme/gadget")
	w.Write(lockName, "provider {")
	w.fails(lockName, "--", "plan")
	if w.Read(lockName) != "provider {" {
		t.Error("the broken lock file was changed")
	}

	unwritable := w.Write(w.Home+"/a-file", "") + "/cache" // even for root
	w.fails(unwritable, "--cache-dir", unwritable, "--", "init")

	w.fails(w.Write(w.Home+"/.tofurc", "provider_installation {"), "--", "init")
}

func TestWorksOfflineAndWithTheOriginDown(t *testing.T) {
	eachWay(t, func(w world) {
		w.unit(".", "acme/gadget")
		w.ok("--", "init")
		lock := w.Read(lockName)

		w.Registry.Withdraw("acme/gadget", "1.10.0")
		w.remove(".terraform")
		w.ok("--", "init", "-upgrade")
		w.Registry.SetFault(standin.Down)
		w.remove(".terraform")
		w.ok("--", "init")

		w.Registry.Reset()
		w.remove(".terraform", lockName)
		w.ok("--offline", "--", "init")
		w.linked(".", "acme/gadget/1.10.0")
		w.unit(".", "acme/gadget", "hashicorp/null")
		w.fails("offline", "--offline", "--", "init")
		if requests := w.Registry.Requests(); len(requests) > 0 || w.Read(lockName) != lock {
			w.t.Errorf("requests: %v\n%s", requests, w.Read(lockName))
		}
	})
}

func TestWorksOfflineOnLinksIntoAnotherCache(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	w.ok("--", "init")
	elsewhere := []string{"--offline", "--cache-dir", w.Home + "/empty", "--", "providers"}
	w.ok(elsewhere...)

	program := w.linked(".", "acme/gadget/1.10.0")
	testbed.Must(t, os.Chmod(program, 0o755))
	w.Write(program, "written through the link")
	w.fails("repairing", elsewhere...)
}

func TestInvisibleToALinkedProvidersFolder(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	w.ok("--", "init")
	providers, disk := w.Path(".terraform/providers"), w.Home+"/other disk"
	testbed.Must(t, os.Rename(providers, disk))
	testbed.Must(t, os.Symlink(disk, providers))

	w.remove(w.CacheDir, lockName) // so the only provider's folder is cleared away
	w.ok("--", "providers")
	if target, err := os.Readlink(providers); target != disk {
		t.Errorf("the user's link is gone: %v", err)
	}
	w.linked(".", "acme/gadget/1.10.0")
}

func TestNeverStuckWithTheCacheGoneOrChanged(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit(".", "acme/widget")
		w.Write("thing.tf", thing)
		w.ok("--", "init")
		commands := w.watch("")

		w.remove(w.CacheDir)
		w.ok("--", "validate")
		w.ran(commands(), "validate")

		program := w.linked(".", "acme/widget/1.3.0")
		testbed.Must(w.t, os.Chmod(program, 0o755))
		w.Write(program, "written through the link")
		w.ok("--", "validate")

		moved := w.CacheDir + "-moved"
		testbed.Must(w.t, os.Rename(w.CacheDir, moved))
		w.CacheDir = moved
		w.Registry.Reset()
		w.ok("--cache-dir", moved, "--", "fmt")
		w.linked(".", "acme/widget/1.3.0")
		w.downloaded(0, "acme/widget", "1.3.0")
	})
}

func TestNeverStuckAfterAKillDuringInit(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	lock, plain := w.plainLock("acme/gadget"), w.Shell
	w.watch(`if [ "$1" = init ]; then "` + w.client.Path + `" "$@"; kill -9 $PPID; exit; fi`)
	if result := w.Run("tfcache", "run", "--", "init"); result.Exit == 0 || w.Exists(lockName) {
		t.Fatal(result)
	}
	w.Shell = plain
	w.ok("--", "providers")
	if w.linked(".", "acme/gadget/1.10.0"); w.Read(lockName) != lock || len(w.filesWith("Generated by tfcache", w.CacheDir)) > 0 {
		t.Errorf("the lock file differs, or the killed run's config remains:\n%s", w.Read(lockName))
	}
}

func TestInvisibleOutput(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit(".", "acme/gadget")
		output := w.ok("--", "init").Stdout
		heading, line, end := strings.Index(output, "Initializing provider plugins"), strings.Index(output, "- Using acme/gadget v1.10.0"), strings.Index(output, "successfully initialized")
		if heading < 0 || heading > line || line > end {
			w.t.Error(output)
		}
		for line := range strings.Lines(w.ok("--", "init", "-json").Stdout) {
			if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "{") {
				w.t.Errorf("not JSON: %s", line)
			}
		}
		// The fast attempt fails too, and must not be heard.
		w.Write("broken.tf", `nonsense {}`)
		alone := strings.Count(w.Run(w.client.Path, "init").Output(), "Unsupported block type")
		if result := w.fails("Unsupported block type", "--", "init"); strings.Count(result.Output(), "Unsupported block type") != alone {
			w.t.Error(result)
		}
	})
}

func TestInvisibleQuestion(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit(".", "acme/gadget")
		for _, name := range []string{"blue", "green"} {
			w.Write("terraform.tfstate.d/"+name+"/.keep", "")
		}
		w.Write(".terraform/environment", "gone")
		result := w.Typing("3\n").OK("tfcache", "run", "--", "init")
		if !strings.Contains(result.Stdout, "Enter a value") || w.Read(".terraform/environment") != "green" {
			w.t.Error(result)
		}
		w.linked(".", "acme/gadget/1.10.0")
	})
}

func TestCopiesOutliveTheCache(t *testing.T) {
	eachWay(t, func(w world) {
		w.unit(".", "acme/widget")
		w.Write("thing.tf", thing)
		w.ok("--", "init")
		w.ok("--link", "copy", "--", "fmt")
		w.remove(w.CacheDir)
		w.OK(w.client.Path, "validate")
	})
}

func TestOnceThroughAServer(t *testing.T) {
	w := oneClient(t)
	lock := w.plainLock("acme/gadget")
	server := w.Serve("--token-file", w.Write(w.Home+"/tokens", "a-token-for-the-server\n"))
	url := server.URL
	host := strings.Trim(strings.TrimPrefix(url, "https://"), "/")
	w.Write(w.Home+"/.tofurc", fmt.Sprintf("credentials %q {\n  token = \"a-token-for-the-server\"\n}\n", host))
	w.unit(".", "acme/gadget")

	runner := func(name string, flags ...string) []string {
		w.remove(".terraform", lockName)
		return slices.Concat([]string{"--server", url, "--cache-dir", w.Home + "/" + name}, flags, []string{"--", "init"})
	}
	for name, flag := range map[string]string{"first": "--fast-init=true", "second": "--fast-init=false"} {
		if w.ok(runner(name, flag)...); w.Read(lockName) != lock {
			t.Errorf("%s wrote\n%s", flag, w.Read(lockName))
		}
	}
	w.downloaded(1, "acme/gadget", "1.10.0")

	server.Stop()
	w.fails(host, runner("third", "--server-only")...)
	if result := w.ok(runner("third")...); !strings.Contains(result.Stderr, host) || w.Read(lockName) != lock {
		t.Error(result)
	}
}
