package proof

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
)

func find(t *testing.T, path string) *client.Client {
	t.Helper()
	c, err := client.Find(t.Context(), path, atomicfile.Folder{})
	testbed.Must(t, err)
	return c
}

// newProver runs the named checks, or with no names all of them.
func newProver(t *testing.T, options Options, names ...string) *Prover {
	if options.Scratch == nil {
		top := testbed.TempDir(t)
		options.Scratch = func() (string, error) { return os.MkdirTemp(top, "") }
	}
	p := NewProver(t.Context(), options)
	if len(names) > 0 {
		p.checks = slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return !slices.Contains(names, c.name) })
	}
	t.Cleanup(p.Close)
	return p
}

// wrapped is a real client behind a script, which claims a release that tfcache
// does not know. The script's own lines find the real one in $real.
func wrapped(t *testing.T, realPath, lines string) *client.Client {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs a shell")
	}
	path := filepath.Join(testbed.TempDir(t), "client")
	testbed.WriteProgram(t, path, fmt.Sprintf(`#!/bin/sh
real=%q
case "$*" in
*version) "$real" "$@" | sed -E '1s/\.[0-9]+$/.99/'; exit;;
*"fmt -check") exec "$real" "$@";;
esac
%s
exec "$real" "$@"
`, realPath, lines))
	return find(t, path)
}

// With PROOF_CLIENTS, a list of paths like PATH, this runs on those clients too.
func TestMeasuredQuirksAreThoseOfTheList(t *testing.T) {
	t.Parallel()
	paths := filepath.SplitList(os.Getenv("PROOF_CLIENTS"))
	for _, c := range testbed.Clients(t) {
		paths = append(paths, c.Path)
	}
	for _, path := range paths {
		c := find(t, path)
		t.Run(c.String(), func(t *testing.T) {
			t.Parallel()
			want := c.Quirks
			want.SkipsAttached, want.PredictableLocks = true, true
			// It starts from the opposite of each quirk, so none can be right by inheritance.
			for _, quirk := range reflect.ValueOf(&c.Quirks).Elem().Fields() {
				quirk.SetBool(!quirk.Bool())
			}
			if !canTryMirrors {
				c.Quirks.LocksMirrorArchives, c.Quirks.TrustsMirrors = want.LocksMirrorArchives, want.TrustsMirrors
			}
			got, err := newProver(t, Options{}).Verdict(t.Context(), c)
			testbed.Must(t, err)
			if diff := cmp.Diff(Verdict{Quirks: want}, got); diff != "" {
				t.Errorf("(-listed +measured):\n%s", diff)
			}
		})
	}
}

// alone is a script that acts after each run that is not beneath the fast init.
func alone(lines string) string {
	return `[ -z "$TF_REATTACH_PROVIDERS" ] && { "$real" "$@" || exit; ` + lines + `; exit; }`
}

// attached is a script that acts before each run beneath the fast init.
func attached(lines string) string { return `[ -n "$TF_REATTACH_PROVIDERS" ] && { ` + lines + `; }` }

func editLock(expression string) string {
	return alone(`sed -E '` + expression + `' .terraform.lock.hcl > edited; cat edited > .terraform.lock.hcl; rm edited`)
}

func TestEachCheckCatchesAClientThatMisbehaves(t *testing.T) {
	t.Parallel()
	tofu := testbed.Clients(t)[0].Path
	faults := map[string]struct{ check, script, detail string }{
		"installs attached providers":    {"skips attached providers", "unset TF_REATTACH_PROVIDERS", "installs a provider"},
		"forgets an attached provider":   {"skips attached providers", `"$real" "$@"; : > .terraform.lock.hcl; exit`, "changes the lock file"},
		"connects to attached providers": {"skips attached providers", attached(`echo "Error: cannot dial" >&2; exit 1`), "cannot dial"},
		"has another header":             {"new lock file", editLock(`1s/maintained/kept/`), "line 1 of .terraform.lock.hcl"},
		"locks fewer hashes":             {"new lock file", editLock(`/"zh:/d`), "zh:"},
		"orders constraints otherwise":   {"new lock file", editLock(`s/>= 1.0.0, (.*)"/\1, >= 1.0.0"/`), "constraints"},
		"writes a new kind of lock file": {"new lock file", editLock(`s/^provider /supplier /`), "cannot read"},
		"keeps its lock file private":    {"new lock file", alone("chmod 600 .terraform.lock.hcl"), "-rw-------"},
		"records providers elsewhere":    {"new lock file", alone("touch .terraform/providers.json"), "leaves .terraform/providers.json"},
		"installs fewer files":           {"new lock file", alone("rm .terraform/providers/*/*/*/*/*/README.txt"), "tfcache would leave"},
		"installs other modes":           {"new lock file", alone("chmod +x .terraform/providers/*/*/*/*/*/README.txt"), "executable: true"},
		"warns of attached providers":    {"new lock file", attached(`echo "Warning: Some providers are attached"`), "would print `Warning: Some"},
		"warns as it installs":           {"new lock file", alone(`echo "Warning: This provider is old"`), "prints `Warning: This provider is old`"},
		"tidies a lock file that fits":   {"lock file that fits", editLock(`/comment/d`), "comment"},
		"keeps unneeded entries":         {"lock file that changes", alone(`printf 'provider "a.test/acme/unneeded" {\nversion = "1.0.0"\n}\n' >> .terraform.lock.hcl`), "unneeded"},
		"lists providers otherwise":      {"lock file that changes", `[ "$1" = providers ] && { echo "Providers:"; exit; }`, "printed no list"},
		"does not upgrade":               {"upgrade", `[ "$2" = -upgrade ] && [ -z "$TF_REATTACH_PROVIDERS" ] && sed -E 's/~> 1.0/1.0.0/' main.tf > new && mv new main.tf`, "1.0.0"},
		"ignores override files":         {"configuration files", `[ -z "$TF_REATTACH_PROVIDERS" ] && : > versions_override.tf`, "2.0.0"},
		"cannot read an import":          {"import blocks", `[ "$1" = providers ] && exit 1`, "providers exited with 1"},
		"insists on signatures":          {"signatures", "export OPENTOFU_ENFORCE_GPG_VALIDATION=true", "init exited with 1"},
		"refuses expired keys":           {"signatures", "export OPENTOFU_ENFORCE_GPG_EXPIRATION=true", "init exited with 1"},
		"locks no h1 from a mirror":      {"network mirror", editLock(`/"h1:/d`), "h1:"},
		"refuses a trusted mirror":       {"trusted mirror", `grep -q trust_all "$TF_CLI_CONFIG_FILE" && exit 1`, "init exited with 1"},
		"warns in JSON":                  {"JSON output", attached(`echo '{"@message":"Warning: Attached","type":"diagnostic"}'`), "Warning: Attached"},
		"locks one platform only":        {"providers lock", `[ "$1" = providers ] && exec "$real" "$1" "$2" "$3"`, "h1:"},
		"cannot get modules":             {"variables before init", `[ "$1" = get ] && exit 1`, "get exited with 1"},
		"cannot apply":                   {"variables for a saved plan", `[ "$1" = apply ] && exit 1`, "apply exited with 1"},
	}
	untried := slices.Clone(checks)
	for name, fault := range faults {
		untried = slices.DeleteFunc(untried, func(c check) bool { return c.name == fault.check })
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.Contains(fault.check, "mirror") && !canTryMirrors {
				t.Skip("the client takes no certificate from a file")
			}
			verdict, err := newProver(t, Options{}, fault.check).Verdict(t.Context(), wrapped(t, tofu, fault.script))
			testbed.Must(t, err)
			if len(verdict.Failures) != 1 || verdict.Failures[0].Check != fault.check || !strings.Contains(verdict.Failures[0].Detail, fault.detail) {
				t.Errorf("want %q to fail with %q, got %+v", fault.check, fault.detail, verdict.Failures)
			}
			if verdict.Quirks.SkipsAttached || verdict.Quirks.PredictableLocks {
				t.Errorf("it still has a fast path: %+v", verdict.Quirks)
			}
		})
	}
	for _, c := range untried {
		t.Errorf("nothing here makes the check %q fail", c.name)
	}
}

func TestAVersionManagerIsLedToTheSameClientInTheSandbox(t *testing.T) {
	t.Parallel()
	old, newer := testbed.Clients(t)[1], testbed.Clients(t)[0]
	for name, pinned := range map[string]string{
		"it reads a usual version file": "grep -qs 1.9.1 .opentofu-version ../../.opentofu-version",
		"it reads a file of its own":    "[ -e own.yaml ]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			unit := testbed.TempDir(t)
			testbed.Must(t, writeFiles(unit, files{".opentofu-version": "1.9.1\n", "own.yaml": ""}))
			shim := filepath.Join(unit, "shim")
			testbed.WriteProgram(t, shim, fmt.Sprintf("#!/bin/sh\n%s && exec %q \"$@\"\nexec %q \"$@\"\n", pinned, old.Path, newer.Path))
			c, err := client.Identify(t.Context(), shim, client.Call{Dir: unit}, atomicfile.Folder{})
			testbed.Must(t, err)
			verdict, err := newProver(t, Options{}, "lock file that changes").Verdict(t.Context(), c)
			if err != nil || len(verdict.Failures) > 0 || verdict.Quirks.RefreshesConstraints {
				t.Errorf("want the quirks of %s, got %+v, %v", old.Name, verdict, err)
			}
		})
	}
}

func TestAWrapperThatLeadsToAnotherFolderIsNotRunThere(t *testing.T) {
	t.Parallel()
	unit := testbed.TempDir(t)
	testbed.Must(t, writeFiles(unit, files{"main.tf": localBackend}))
	path := filepath.Join(testbed.TempDir(t), "client")
	testbed.WriteProgram(t, path, fmt.Sprintf("#!/bin/sh\ncd %q && exec %q \"$@\"\n", unit, testbed.Clients(t)[0].Path))
	verdict, err := newProver(t, Options{}).Verdict(t.Context(), find(t, path))
	testbed.Must(t, err)
	if entries, _ := os.ReadDir(unit); len(entries) != 1 || verdict.Quirks.SkipsAttached {
		t.Errorf("the unit holds %v, and the verdict is %+v", entries, verdict)
	}
}

func TestAFailedCheckTurnsOffOnlyWhatItGuards(t *testing.T) {
	t.Parallel()
	c := wrapped(t, testbed.Clients(t)[0].Path, `[ "$1" = get ] && exit 1`)
	verdict, err := newProver(t, Options{}, "skips attached providers", "variables before init").Verdict(t.Context(), c)
	testbed.Must(t, err)
	if len(verdict.Failures) != 1 || !verdict.Quirks.SkipsAttached || !verdict.Quirks.InitTakesVariables {
		t.Errorf("want one failure, the fast init and the inherited quirk, got %+v", verdict)
	}
}
