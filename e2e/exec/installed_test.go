//go:build unix

package exec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// onPath is the shell with only these folders, and the system's, on PATH.
func onPath(s testbed.Shell, dirs ...string) testbed.Shell {
	return s.With("PATH=" + strings.Join(append(dirs, "/usr/bin", "/bin"), ":"))
}

func wantOutput(t *testing.T, result testbed.Result, exit int, text string) {
	t.Helper()
	if result.Exit != exit || !strings.Contains(result.Output(), text) {
		t.Errorf("want exit code %d and %q: %s", exit, text, result)
	}
}

func TestInstalledShimsServeAPlainShell(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("unit/main.tf", testbed.Requires("acme/widget ~> 1.2.0"))
	shims := filepath.Join(bed.Home, ".local/share/tfcache/shims")
	wantOutput(t, bed.OK("tfcache", "shims", "install"), 0, "export PATH="+shims)
	wantOutput(t, bed.Run("tfcache", "doctor"), 0, shims+" is not on PATH")
	unit := onPath(bed.In("unit"), shims, filepath.Dir(testbed.Tfcache(t)), filepath.Dir(testbed.Tool(t, tools.OpenTofu)))
	wantOutput(t, unit.Run("tfcache", "doctor"), 0, "come first on PATH")
	wantOutput(t, unit.Run("terraform", "version"), 1, "no real terraform on PATH")

	config := bed.Write(filepath.Join(bed.Home, ".config/tfcache/config.hcl"), "\ufefflog_level = \"debug\"\r\n")
	wantOutput(t, unit.Run("tofu", "init"), 0, "fast init")
	testbed.Must(t, os.RemoveAll(bed.CacheDir))
	unit.OK("tofu", "plan")
	wantDownloads(t, bed, "acme/widget", "1.2.0", 2)
	wantLinks(t, bed, "unit", 1)

	bed.Write(config, "ofline = true\n")
	wantOutput(t, unit.Run("tofu", "plan"), 1, config+":1: ofline")
	wantOutput(t, unit.Run("tofu", "version"), 0, config+":1: ofline")
	unit.OK("tfcache", "shims", "remove")
	if bed.Exists(shims) {
		t.Error("the shims are still there")
	}
}

// A collection would add a fifth to the cost of a command that a shim only passes on.
func TestAShimPassesOnWithNoGarbageCollection(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.OK("tfcache", "shims", "install", "shims")
	testbed.WriteProgram(t, bed.Path("tofu"), "#!/bin/sh\n")
	shell := onPath(bed.Shell, bed.Dir, filepath.Dir(testbed.Tfcache(t))).With("GOGC=", "GODEBUG=gctrace=1")
	if result := shell.OK(bed.Path("shims/tofu"), "output"); result.Stderr != "" {
		t.Error(result)
	}
}

// A folder that holds other programs stays on PATH, where the manager finds the shim again.
func TestInstalledShimsNeverCallThemselves(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("unit/main.tf", testbed.Requires("acme/widget ~> 1.2.0"))
	shims, manager, clients := bed.Path("bin"), bed.Path("manager"), filepath.Dir(testbed.Tool(t, tools.OpenTofu))
	bed.Write("bin/another-program", "")
	bed.Write("manager/calls", "")
	testbed.WriteProgram(t, manager+"/tofu", `#!/bin/bash
echo "$PATH" >> "${0%/*}/calls"
(( $(wc -l < "${0%/*}/calls") < 100 )) || exit 99
for next in $(type -ap tofu); do [[ $next == "$0" ]] || exec "$next" "$@"; done
`)
	bed.OK("tfcache", "shims", "install", shims)
	tfcache := filepath.Dir(testbed.Tfcache(t))
	for _, path := range [][]string{{shims, manager, clients, tfcache}, {manager, shims, clients, tfcache}} {
		for _, line := range []string{"tofu init", "tfcache run -- init", "tfcache exec -- " + shims + "/tofu init"} {
			bed.Write("manager/calls", "")
			testbed.Must(t, os.RemoveAll(bed.Path("unit/.terraform")))
			onPath(bed.In("unit"), path...).OK("sh", "-c", line)
			wantLinks(t, bed, "unit", 1)
			if !strings.Contains(bed.Read("manager/calls"), shims) {
				t.Errorf("%s went around the manager, or took the folder off PATH", line)
			}
		}
	}
	wantOutput(t, onPath(bed.Shell, shims, manager).Run("tofu", "version"), 1, "leads back to tfcache's shim")
}

func TestInstalledShimsSurviveAnUpgradeThatMovesTfcache(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("tfcache/1.0/README", "")
	bed.OK("cp", testbed.Tfcache(t), "tfcache/1.0/tfcache")
	bed.Write("client/README", "")
	testbed.Must(t, os.Symlink("/usr/bin/printenv", bed.Path("client/tofu")))
	onPath(bed.Shell, bed.Path("tfcache/1.0")).OK("tfcache", "shims", "install", "shims")
	testbed.Must(t, os.Rename(bed.Path("tfcache/1.0"), bed.Path("tfcache/2.0")))

	upgraded := onPath(bed.With("TF_VAR_a-b=kept"), bed.Path("shims"), bed.Path("tfcache/2.0"), bed.Path("client"))
	wantOutput(t, upgraded.Run("tofu", "TF_VAR_a-b", "TFCACHE_SHIMS_TRAIL"), 0, "kept\n{}")
}
