package upkeep

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const lockFile = ".terraform.lock.hcl"

func TestWorksOfflineAfterABundleCrossesTheGap(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		outside := bed.With("TFCACHE_TF_PATH=" + client.Path)
		for _, dir := range []string{"plain", "estate/locked", "estate/lockless"} {
			bed.Write(dir+"/main.tf", unit("acme/widget ~> 1.2.0")+thing)
		}
		bed.In("plain").OK(client.Path, "init")
		lock := bed.Read("plain/" + lockFile)
		bed.Write("estate/locked/"+lockFile, lock)
		outside.OK("tfcache", "warm", "hashicorp/time")

		printed := outside.OK("tfcache", "export", "the bündle.tar", "--dir", "estate").Stdout
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(bed.Read("the bündle.tar"))))
		if printed != digest+"  the bündle.tar\n" {
			t.Fatalf("export printed %q for a file with SHA-256 %s", printed, digest)
		}

		bed.Registry.SetFault(standin.Down)
		bed.Registry.Reset()
		cacheDir := bed.Path("the other càche")
		inside := outside.With("TFCACHE_CACHE_DIR=" + cacheDir)
		inside.OK("tfcache", "import", "the bündle.tar", "--sha256", strings.ToUpper(digest))
		holds(t, inside, "widget 1.2.0")
		inside.OK("tfcache", "run", "--offline", "--dir", "estate", "--", "apply", "-auto-approve")
		for _, dir := range []string{"estate/locked/", "estate/lockless/"} {
			if !strings.Contains(bed.Read(dir+"terraform.tfstate"), "widget_thing") || bed.Read(dir+lockFile) != lock {
				t.Errorf("%s was not applied, or has another lock file:\n%s", dir, bed.Read(dir+lockFile))
			}
		}

		inside.OK("tfcache", "config", "--write", "--server", bed.Serve("--offline", "--cache-dir", cacheDir).URL)
		testbed.Must(t, os.RemoveAll(bed.Path("plain/.terraform")))
		bed.In("plain").OK(client.Path, "init")
		noRequests(t, bed)

		// Without --offline, a registry that is down changes nothing either.
		testbed.Must(t, os.RemoveAll(bed.Path("estate/locked/.terraform")))
		inside.In("estate/locked").OK("tfcache", "run", "--", "init")
	})
}

func TestExportTakesPlatformsAndAll(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("main.tf", unit("acme/gadget 1.9.0"))
	bed.OK("tfcache", "warm", "hashicorp/time")
	bed.OK("tfcache", "export", "two.tar", "--platform", "darwin_arm64", "--platform", "windows_amd64")
	inside := elsewhere(t, bed.Shell)
	inside.OK("tfcache", "import", "two.tar")
	if got := list(t, inside); len(got) != 2 || got[0].Platform != "darwin_arm64" || got[1].Platform != "windows_amd64" {
		t.Fatalf("got %v", got)
	}

	bed.Registry.Reset()
	first := bed.OK("tfcache", "export", "all.tar", "--all").Stdout
	inside.OK("tfcache", "import", "all.tar")
	holds(t, inside, "gadget 1.9.0", "gadget 1.9.0", "time 0.14.0")
	if second := inside.OK("tfcache", "export", "all.tar", "--all").Stdout; second != first {
		t.Errorf("the same packages gave two bundles: %s%s", first, second)
	}
	noRequests(t, bed)
}

func TestVerifiedImportAddsNothingFromADamagedBundle(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.OK("tfcache", "export", "good.tar", "acme/gadget", "hashicorp/time")
	good := bed.Read("good.tar")
	at := strings.LastIndex(good, "PK\x03\x04") + 40
	inside := elsewhere(t, bed.Shell)
	for want, content := range map[string]string{
		"does not match its checksum": good[:at] + "\xff" + good[at+1:],
		"ends early":                  good[:len(good)-2048],
		"not a tfcache bundle":        "",
	} {
		bed.Write("bad.tar", content)
		says(t, inside.Run("tfcache", "import", "bad.tar"), 1, "bad.tar", want)
	}
	says(t, inside.Run("tfcache", "import", "good.tar", "--sha256", strings.Repeat("ab", 32)), 1, "good.tar", "SHA-256")
	says(t, inside.Run("tfcache", "import", "good.tar", "--sha256", "abc"), 1, "64 hexadecimal digits")
	says(t, inside.Run("tfcache", "import", "gone.tar"), 1, "gone.tar")
	holds(t, inside)
}

func files(t *testing.T, dir string) map[string]string {
	t.Helper()
	all, root := map[string]string{}, os.DirFS(dir)
	testbed.Must(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(root, path)
		all[path] = string(content)
		return err
	}))
	return all
}

func TestInvisibleExportedMirrorIsTheClientsOwn(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		sh := bed.With("TFCACHE_TF_PATH=" + client.Path).In("unit")
		for _, version := range []string{"1.9.0", "1.10.0"} { // the second adds to the first
			sh.Write("main.tf", unit("acme/gadget "+version, "hashicorp/time"))
			sh.OK(client.Path, "providers", "mirror", "-platform=linux_amd64", "-platform=darwin_arm64", "../theirs")
			sh.OK("tfcache", "export", "--format", "mirror", "../ours", "--platform", "linux_amd64", "--platform", "darwin_arm64")
		}
		if diff := cmp.Diff(files(t, bed.Path("theirs")), files(t, bed.Path("ours"))); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWorksOfflineAfterAMirrorMovesIn(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		sh := bed.With("TFCACHE_TF_PATH=" + client.Path)
		// One provider comes packed, with its indexes, and one unpacked.
		bed.Write("packed/main.tf", unit("acme/widget 1.2.0"))
		bed.In("packed").OK(client.Path, "providers", "mirror", "../mirror")
		bed.Write("unpacked/main.tf", unit("hashicorp/time"))
		bed.In("unpacked").OK(client.Path, "init")
		testbed.Must(t, os.CopyFS(bed.Path("mirror"), os.DirFS(bed.Path("unpacked/.terraform/providers"))))

		both := unit("acme/widget ~> 1.0", "hashicorp/time")
		for _, dir := range []string{"plain", "estate/locked", "estate/lockless"} {
			bed.Write(dir+"/main.tf", both)
		}
		bed.Write("locking/main.tf", unit("acme/widget 1.2.0", "hashicorp/time"))
		bed.In("locking").OK(client.Path, "init")
		lock := bed.Read("locking/" + lockFile)
		bed.Write("estate/locked/"+lockFile, lock)

		bed.Registry.SetFault(standin.Down)
		bed.Registry.Reset()
		says(t, sh.Run("tfcache", "import", "mirror"), 0, "2 packages", "not signed")
		sh.OK("tfcache", "run", "--offline", "--dir", "estate", "--", "init")
		if got := bed.Read("estate/locked/" + lockFile); got != lock {
			t.Errorf("the lock file changed to:\n%s", got)
		}
		if got := bed.Read("estate/lockless/" + lockFile); !strings.Contains(got, `"1.2.0"`) || strings.Count(got, "h1:") != 2 {
			t.Errorf("the new lock file is:\n%s", got)
		}
		sh.OK("tfcache", "verify")

		sh.OK("tfcache", "config", "--write", "--server", bed.Serve("--offline", "--cache-dir", bed.CacheDir).URL)
		bed.In("plain").OK(client.Path, "init")
		noRequests(t, bed)
	})
}

func TestVerifiedImportChecksAMirrorsOwnHashes(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.OK("tfcache", "export", "--format", "mirror", "mirror", "acme/gadget", "hashicorp/time")
	swapped := find(t, bed.Path("mirror"), "time", ".zip")
	bed.Write(swapped, bed.Read(find(t, bed.Path("mirror"), "gadget", ".zip")))
	inside := elsewhere(t, bed.Shell)
	says(t, inside.Run("tfcache", "import", "mirror"), 1, filepath.Base(swapped), "none of those that the mirror gave")
	says(t, inside.Run("tfcache", "import", "mirror/registry.opentofu.org"), 1, "no provider package", "HOST/NAMESPACE/TYPE")
	holds(t, inside)
}
