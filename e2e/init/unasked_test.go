package init_test

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestACommandInitialisesWhereNeededAndOnlyThen(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit(".", "acme/gadget")
		commands := w.watch("")
		expect := func(want ...string) {
			w.t.Helper()
			w.ok("--", "providers")
			w.ran(commands(), append(want, "providers")...)
		}
		w.ok("--", "fmt")
		w.ran(commands(), "fmt")
		expect("init")
		expect()

		w.Write("outputs.tf", "output \"a\" {\n  value = 1\n}\n")
		w.unit(".", "acme/gadget >= 1.0")
		expect()
		w.unit(".", "acme/gadget", "hashicorp/null")
		expect("init")
		w.Write("modules/a/main.tf", "")
		w.Write("call.tf", "module \"a\" {\n  source = \"./modules/a\"\n}\n")
		expect("init")
		expect()
		w.Write(lockName, strings.ReplaceAll(w.Read(lockName), "h1:", "h1:mac"))
		expect("init")
		w.remove(".terraform/providers")
		expect("init")

		w.remove(".terraform")
		w.OK(w.client.Path, "init", "-backend=false")
		w.Run("tfcache", "run", "--", "validate") // these providers do not run
		w.ran(commands(), "validate")
		expect("init")

		w.remove(".terraform", w.CacheDir)
		w.OK(w.client.Path, "init")
		expect()
	})
}

func TestValidateNeedsNoRemoteBackend(t *testing.T) {
	eachClient(t, func(w world) {
		// With no address, this backend cannot be set up, and reaches for nothing.
		w.Write("main.tf", "terraform {\n  backend \"http\" {}\n}\n"+testbed.Requires("acme/widget")+thing)
		commands := w.watch("")
		w.ok("--", "validate")
		w.ran(commands(), "init", "validate")
		w.ok("--", "validate")
		w.ran(commands(), "validate")
		w.fails("address", "--", "plan")
	})
}

func TestAComputedModuleSourceIsFollowed(t *testing.T) {
	w := oneClient(t)
	w.Write("main.tf", testbed.LocalBackend+"variable \"which\" {}\nmodule \"m\" {\n  source = \"./modules/${var.which}\"\n}\n")
	w.Write("modules/a/main.tf", "")
	w.Write("modules/b/main.tf", "")
	commands := w.watch("")
	w.ok("--", "plan", "-var=which=a")
	commands()
	w.ok("--", "plan", "-var=which=a")
	w.ran(commands(), "plan")
	w.ok("--", "plan", "-var=which=b")
	w.ran(commands(), "init", "plan")
}

func TestStateAloneCanCallForAnInit(t *testing.T) {
	w := oneClient(t)
	w.Write("main.tf", testbed.Requires("acme/widget")+thing)
	w.ok("--", "apply", "-auto-approve")
	w.Write("main.tf", "# Nothing is left.\n")
	w.remove(".terraform", lockName)
	if result := w.ok("--", "plan"); !strings.Contains(result.Stdout, "1 to destroy") {
		t.Error(result)
	}
}

func TestAnUnaskedInitNeverUpgradesOrMovesState(t *testing.T) {
	eachClient(t, func(w world) {
		backend := func(path string) {
			w.Write("backend.tf", "terraform {\n  backend \"local\" {\n    path = \""+path+"\"\n  }\n}\n")
		}
		backend("old.state")
		w.Write("main.tf", testbed.Requires("acme/gadget < 1.9")+`resource "terraform_data" "a" {}`)
		w.ok("--", "init")
		w.Write("old.state", `{"version":4,"terraform_version":"1.5.0","serial":1,"lineage":"a","outputs":{"a":{"value":"kept","type":"string"}},"resources":[]}`)
		lock := w.Read(lockName)

		w.Shell = w.With("TF_CLI_ARGS_init=-upgrade -force-copy -migrate-state").Typing("yes\nyes\n")
		w.Write("main.tf", testbed.Requires("acme/gadget"))
		w.remove(".terraform/providers")
		if result := w.ok("--", "output", "-raw", "a"); result.Stdout != "kept" || w.Read(lockName) != lock {
			w.t.Errorf("%s\n%s", result, w.Read(lockName))
		}

		backend("new.state")
		w.remove(".terraform/providers")
		w.fails("the backend's settings changed", "--", "output")
		w.remove(".terraform")
		w.Write("terraform.tfstate", w.Read("old.state"))
		w.fails("never moves state", "--", "output")
		if w.Exists("new.state") {
			w.t.Error("the state was moved")
		}
	})
}

func TestChangedBackendConfigStopsTheCommand(t *testing.T) {
	eachClient(t, func(w world) {
		w.unit(".")
		w.Write("a.tfbackend", `path = "a.state"`)
		w.Shell = w.With("TF_CLI_ARGS_init=-backend-config=a.tfbackend")
		commands := w.watch("")
		w.ok("--", "plan")
		w.ok("--", "plan")
		w.ran(commands(), "init", "plan", "version", "plan")

		w.Write("a.tfbackend", `path = "b.state"`)
		w.fails("the backend's settings changed", "--", "plan")
		w.ran(commands(), "init", "init")

		// Somebody points the unit elsewhere without tfcache.
		w.OK(w.client.Path, "init", "-reconfigure")
		w.Write("a.tfbackend", `path = "a.state"`)
		w.fails("the backend's settings changed", "--", "plan")
	})
}

func TestAnUnaskedInitDoesNotGuessTheBackendConfig(t *testing.T) {
	w := oneClient(t)
	w.unit(".")
	w.ok("--", "init", "-backend-config=path=a.state")
	w.ok("--", "init")
	w.remove(".terraform")
	w.fails("its last one was given -backend-config", "--", "plan")

	w.ok("--", "init")
	w.remove(".terraform")
	w.ok("--", "plan")
}

func TestTheDataFolderIsHonoured(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/widget")
	w.Write("thing.tf", thing)
	w.Shell = w.With("TF_DATA_DIR=" + w.Home + "/data é")
	w.ok("--", "plan")
	w.remove(w.CacheDir)
	w.ok("--", "plan")
	if w.Exists(".terraform") || !w.Exists(w.Home+"/data é/providers") {
		t.Error("the providers are not in TF_DATA_DIR")
	}
}

func TestAnUnaskedInitNeverLeavesTheSelectedWorkspace(t *testing.T) {
	eachClient(t, func(w world) {
		const selection = ".terraform/environment"
		w.unit(".", "acme/gadget")
		w.ok("--", "workspace", "new", "staging")
		// A colleague deletes the workspace, which leaves only the default one.
		w.remove("terraform.tfstate.d", ".terraform/providers")
		w.fails(`has workspace "staging" selected, and its backend has only "default"`, "--", "destroy", "-auto-approve")
		if w.Read(selection) != "staging" {
			w.t.Errorf("%q is selected", w.Read(selection))
		}

		w.remove(".terraform/providers")
		if w.ok("--", "workspace", "select", "default"); w.Read(selection) != "default" {
			w.t.Errorf("%q is selected", w.Read(selection))
		}
	})
}
