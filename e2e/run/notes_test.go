package run

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
)

const refusesToGuess = "its last one was given -backend-config"

func remove(t *testing.T, bed *testbed.Bed, paths ...string) {
	t.Helper()
	for _, path := range paths {
		testbed.Must(t, os.RemoveAll(bed.Path(path)))
	}
}

// filesMatching lists the files below dir whose content matches a pattern.
func filesMatching(t *testing.T, dir, pattern string) (found []string) {
	t.Helper()
	testbed.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); regexp.MustCompile(pattern).Match(content) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

// expectNoSecretInCache looks for the client's output, and for any digest, in a cache that has no package.
func expectNoSecretInCache(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	if found := filesMatching(t, bed.CacheDir, `Initializing|Apply complete|Plan:|Error:|[0-9a-f]{64}`); len(found) > 0 {
		t.Errorf("the cache holds output or a digest: %q", found)
	}
}

// twoUnits has app depend on net, and gives net a backend_config.
func twoUnits(t *testing.T) *testbed.Bed {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("tfcache.hcl", "unit \"net\" { backend_config = [\"workspace_dir=workspaces\"] }\nunit \"app\" { after = [\"net\"] }\n")
	bed.Write("net/main.tf", testbed.LocalBackend+"variable \"id\" { default = 1 }\noutput \"id\" { value = var.id }\n")
	bed.Write("app/main.tf", thing("true", "true"))
	return bed
}

func TestGuardsOutlastTheLossOfEitherFolder(t *testing.T) {
	for _, lost := range []string{"cache", "state"} {
		t.Run(lost, func(t *testing.T) {
			bed := twoUnits(t)
			lose := func() { remove(t, bed, map[string]string{"cache": bed.CacheDir, "state": bed.StateDir}[lost]) }
			bed.OK("tfcache", "run", "--", "init", "-backend-config=path=real.tfstate")
			bed.OK("tfcache", "run", "--", "apply", "-auto-approve")
			expectNoSecretInCache(t, bed)
			lose()
			expect(t, bed.Run("tfcache", "run", "--out-dir", "plans", "--", "plan"), 0, "2 unchanged")

			bed.OK("tfcache", "run", "--filter", "net", "--", "apply", "-auto-approve", "-var=id=2")
			lose()
			expect(t, bed.Run("tfcache", "run", "--out-dir", "plans", "--filter", "app", "--", "apply", "-auto-approve"), 1, "net was changed after this plan was made")
			lose()
			remove(t, bed, "net/.terraform", "app/.terraform")
			expect(t, bed.Run("tfcache", "run", "--failed", "--", "apply", "-auto-approve"), 1, "app needs an init, and "+refusesToGuess)
			expect(t, bed.Run("tfcache", "run", "--filter", "net", "--", "apply", "-auto-approve"), 1, refusesToGuess)
			if bed.Exists("app/terraform.tfstate") || bed.Exists("net/terraform.tfstate") {
				t.Error("a unit started on a new state")
			}
		})
	}
}

func TestADataFolderWithTypedSettingsWorksOnAnotherMachine(t *testing.T) {
	bed := twoUnits(t)
	bed.OK("tfcache", "run", "--filter", "net", "--", "init", "-backend-config=path=real.tfstate")
	remove(t, bed, bed.CacheDir, bed.StateDir)
	bed.OK("tfcache", "run", "--filter", "net", "--", "apply", "-auto-approve")
	if !bed.Exists("net/real.tfstate") {
		t.Error("the typed setting was dropped")
	}
}

func TestBackendSettingsAreGuardedHoweverTheUnitWasInitialised(t *testing.T) {
	bed := twoUnits(t)
	app := bed.In("app")
	app.OK("tofu", "init", "-backend-config=path=real.tfstate")
	app.OK("tfcache", "run", "--", "plan")
	remove(t, bed, "app/.terraform")
	expect(t, app.Run("tfcache", "run", "--", "plan"), 1, refusesToGuess)

	// An init with no settings lifts the guard.
	app.OK("tofu", "init")
	app.OK("tfcache", "run", "--", "plan")
	remove(t, bed, "app/.terraform")
	app.OK("tfcache", "run", "--", "plan")

	testbed.Must(t, os.Symlink(bed.Path("app"), filepath.Join(bed.Home, "link")))
	bed.OK("tfcache", "exec", "--", "sh", "-c", "cd $HOME/link && tofu init -reconfigure -backend-config=path=real.tfstate")
	remove(t, bed, "app/.terraform", bed.CacheDir)
	expect(t, app.Run("tfcache", "run", "--", "plan"), 1, refusesToGuess)
}

func TestAnUnaskedInitNeverGivesTheBackendLessThanTheLastOne(t *testing.T) {
	const standing, typed = "-backend-config=workspace_dir=workspaces", "-backend-config=path=real.tfstate"
	for name, initialise := range map[string]func(*testbed.Bed){
		"beside TF_CLI_ARGS_init": func(bed *testbed.Bed) {
			bed.Write("tfcache.hcl", "")
			bed.Shell = bed.With("TF_CLI_ARGS_init=" + standing)
			bed.In("net").OK("tfcache", "run", "--", "init", typed)
			bed.In("net").OK("tfcache", "run", "--", "plan")
		},
		"beside tfcache.hcl, beneath exec": func(bed *testbed.Bed) {
			bed.In("net").OK("tfcache", "exec", "--", "tofu", "init", standing, typed)
			remove(t, bed, bed.StateDir)
		},
		"over the block's own, by hand": func(bed *testbed.Bed) {
			bed.Write("tfcache.hcl", "")
			bed.Write("net/main.tf", "terraform {\n  backend \"local\" { path = \"dev.tfstate\" }\n}\n")
			bed.In("net").OK("tofu", "init", typed)
			bed.In("net").OK("tfcache", "run", "--", "plan")
		},
	} {
		t.Run(name, func(t *testing.T) {
			bed := twoUnits(t)
			initialise(bed)
			remove(t, bed, "net/.terraform")
			expect(t, bed.In("net").Run("tfcache", "run", "--", "apply", "-auto-approve"), 1, refusesToGuess)
		})
	}
}

func TestTheDefaultCacheHoldsNoNotesAndTheStateFolderIsPrivate(t *testing.T) {
	bed := twoUnits(t)
	state := filepath.Join(bed.Home, "elsewhere")
	bed.CacheDir = filepath.Join(bed.Home, "caches")
	bed.Shell = bed.With("TFCACHE_CACHE_DIR=", "XDG_CACHE_HOME="+bed.CacheDir, "XDG_STATE_HOME="+state)
	// The plan that --no-destroy checks exists while this provisioner runs.
	bed.Write("app/main.tf", thing("find $XDG_STATE_HOME -name tfplan | grep .", "true"))
	bed.OK("tfcache", "exec", "--", "tofu", "-chdir=app", "init", "-backend-config=path=real.tfstate")
	expect(t, bed.Run("tfcache", "run", "--no-destroy", "--", "apply", "-auto-approve"), 0, "Logs: "+state)

	for _, kind := range []string{"stamps", "outputs", "runs"} {
		if bed.Exists(filepath.Join(bed.CacheDir, "tfcache/v1/local", kind)) || !bed.Exists(filepath.Join(state, "tfcache", kind)) {
			t.Errorf("%s are not in the state folder alone", kind)
		}
	}
	testbed.Must(t, filepath.Walk(state, func(path string, info fs.FileInfo, err error) error {
		if err == nil && (info.Mode().Perm()&0o077 != 0 || info.Name() == "tfplan") {
			t.Errorf("%s is there, with mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestAGuardThatCannotBeRecordedIsReported(t *testing.T) {
	bed := twoUnits(t)
	bed.Shell = bed.With("XDG_STATE_HOME=" + bed.Write("../a-file", ""))
	expect(t, bed.Run("tfcache", "run", "--", "apply", "-auto-approve"), 0,
		"cannot record that a unit's init was given -backend-config", "cannot record that a unit's outputs may have changed",
		"--failed may not know of it", "logs are not kept", "set XDG_STATE_HOME")
	expectNoSecretInCache(t, bed)
}

// notes-in-cache.json is an estate and a cache folder as the first release left
// them after "init -backend-config=path=real.tfstate" and an apply in which app
// failed. Never regenerate it.
func TestNotesThatAnEarlierReleaseLeftInTheCacheStillCount(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	var frozen struct {
		Estate string
		Files  map[string]string
	}
	raw, err := os.ReadFile("testdata/notes-in-cache.json")
	testbed.Must(t, err)
	testbed.Must(t, json.Unmarshal(raw, &frozen))
	// A note's name is a digest of a path, and the estate is now at another one.
	renames := []string{"estate/", bed.Dir + "/", "cache/", bed.CacheDir + "/"}
	for _, below := range []string{"", "/net", "/net/.terraform", "/app/.terraform"} {
		for _, path := range []string{frozen.Estate + below, bed.Dir + below} {
			name := fmt.Sprintf("%x", sha256.Sum256([]byte(path)))[:16]
			if strings.HasSuffix(path, ".terraform") {
				name = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d:%s", len(path), path)))[:32]
			}
			renames = append(renames, name)
		}
	}
	for name, text := range frozen.Files {
		bed.Write(strings.NewReplacer(renames...).Replace(name), text)
	}
	bed.Shell = bed.With("TF_VAR_needed=1")

	bed.In("app").OK("tofu", "plan", "-out=old.tfplan")
	testbed.Must(t, os.Chtimes(bed.Path("app/old.tfplan"), time.Time{}, time.Unix(1, 0)))
	remove(t, bed, "app/.terraform")
	expect(t, bed.Run("tfcache", "run", "--failed", "--", "plan"), 1, "app needs an init, and "+refusesToGuess)
	expect(t, bed.Run("tfcache", "run", "--filter", "net", "--", "plan"), 0, "No changes")
	expectNoSecretInCache(t, bed)
	if logs := filesMatching(t, bed.StateDir, "Apply complete"); len(logs) != 1 {
		t.Errorf("the apply's log was not moved: %q", logs)
	}

	// The stamps have now reached the state folder.
	testbed.Must(t, os.Rename(bed.CacheDir, bed.CacheDir+".away"))
	expect(t, bed.Run("tfcache", "run", "--filter", "app", "--", "plan"), 1, refusesToGuess)
	remove(t, bed, bed.CacheDir)
	testbed.Must(t, os.Rename(bed.CacheDir+".away", bed.CacheDir))

	bed.In("app").OK("tofu", "init", "-backend-config=path=real.tfstate", "-backend-config=workspace_dir=workspaces")
	expect(t, bed.Run("tfcache", "run", "--filter", "app", "--", "apply", "old.tfplan"), 1, "net was changed after this plan was made")
}
