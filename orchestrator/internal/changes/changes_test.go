package changes

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// files maps a path to its text, to "-> target" for a link, or to gone.
type files map[string]string

const gone = "(gone)"

// repository is a checkout whose estate is in "infra", and whose first commit is tagged "base".
type repository struct {
	*testing.T
	top string
	env []string
}

func newRepository(t *testing.T, first files) *repository {
	r := &repository{T: t, top: userpath.Physical(t.TempDir())}
	r.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	r.write(first)
	r.git("init -q -b main", "add -A", "commit -qm first", "tag base")
	return r
}

func (r *repository) path(name string) string { return filepath.Join(r.top, name) }

func (r *repository) git(lines ...string) {
	r.Helper()
	for _, line := range lines {
		command := exec.Command("git", strings.Fields("-c user.name=Test -c user.email=test@example.test -c maintenance.auto=false "+line)...)
		command.Dir, command.Env = r.top, r.env
		if out, err := command.CombinedOutput(); err != nil {
			r.Fatalf("git %s: %v\n%s", line, err, out)
		}
	}
}

func (r *repository) write(all files) {
	r.Helper()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		path, text := r.path(name), all[name]
		testbed.Must(r, errors.Join(os.RemoveAll(path), os.MkdirAll(filepath.Dir(path), 0o755)))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			testbed.Must(r, os.Symlink(target, path))
		} else if text != gone {
			testbed.Must(r, os.WriteFile(path, []byte(text), 0o644))
		}
	}
}

func (r *repository) since(args ...string) *Changes {
	r.Helper()
	e, err := estate.Load(r.path("infra"), estate.Options{Args: args, Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{OpenTofu: true} }})
	testbed.Must(r, err)
	c, err := Since(context.Background(), e, Options{Ref: "base", Env: r.env, Outputs: []string{r.path("infra/net/plans")}, Choose: (*estate.Estate).Targets})
	testbed.Must(r, err)
	return c
}

// outcome lists the targets that are taken, with "?" before one that is not traced, and "-" before one that is removed.
func (r *repository) outcome(args ...string) string {
	r.Helper()
	c := r.since(args...)
	var names []string
	for _, target := range c.estate.Targets() {
		if c.Untraced[target] != "" {
			names = append(names, "?"+target.Name)
		} else if c.Taken[target] {
			names = append(names, target.Name)
		}
	}
	for _, removed := range c.Removed {
		names = append(names, "-"+removed.Name)
	}
	return strings.TrimSpace(strings.Join(names, " ") + " " + c.Warning)
}

func keeps(key string) string {
	return "terraform {\n  backend \"s3\" {\n    bucket = \"b\"\n    key = \"" + key + "\"\n  }\n}\n"
}

const (
	readsNet  = "data \"terraform_remote_state\" \"net\" {\n  backend = \"s3\"\n  config = { bucket = \"b\", key = \"net\" }\n}\n"
	edited    = "# edited\n"
	described = `unit "dns" {
  watch = ["../zones/**"]
  before_hook "render" {
    commands = ["plan"]
    execute  = ["../render.sh", "../../render.jq"]
  }
}
unit "web" {
  environments   = discover("web/env/*/backend.tfvars")
  backend_config = ["web/env/${unit.environment}/backend.tfvars"]
  var_files      = ["web/env/${unit.environment}/terraform.tfvars", "web/terraform.tfvars"]
  vars           = { size = unit.environment == "prod" ? 3 : 1 }
}
`
)

func sampleEstate() files {
	return files{
		"README.md": "", "zones/a/b.txt": "", "policies/p.json": "", "policies/dev.json": "", "policies/prod.json": "", "src/main.py": "",
		"lib/net/main.tf": `module "subnet" { source = "../subnet" }`, "lib/subnet/main.tf": `locals { p = file("${path.module}/../../policies/p.json") }`,
		"lib/v1/main.tf": "", "lib/v2/main.tf": "", "lib/current": "-> v1", "lib/unused/main.tf": "",
		"shared/common.txt": "", "shared/hop.txt": "-> common.txt",

		"infra/tfcache.hcl":       described,
		"infra/net/main.tf":       keeps("net") + "locals { lib = \"../../lib\" }\nmodule \"net\" { source = \"${local.lib}/net\" }\n",
		"infra/app/main.tf":       keeps("app") + readsNet + `data "archive_file" "a" { source_dir = "${path.module}/../../src" }`,
		"infra/dns/main.tf":       keeps("dns") + `module "m" { source = "../../lib/current" }`,
		"infra/dns/files/a.txt":   "-> ../../../shared/hop.txt",
		"infra/dns/inner/main.tf": keeps("inner") + `locals { all = fileset(path.module, "../../../policies/*.yaml") }`,

		"infra/web/main.tf":                   keeps("") + "variable \"policy\" {}\nlocals { p = file(var.policy) }\n",
		"infra/web/terraform.tfvars":          "",
		"infra/web/env/dev/backend.tfvars":    `key = "web-dev"`,
		"infra/web/env/prod/backend.tfvars":   `key = "web-prod"`,
		"infra/web/env/dev/terraform.tfvars":  `policy = "../../policies/dev.json"`,
		"infra/web/env/prod/terraform.tfvars": `policy = "../../policies/prod.json"`,
	}
}

func TestAChangeTakesTheTargetsThatItReaches(t *testing.T) {
	r := newRepository(t, sampleEstate())
	for name, c := range map[string]struct {
		change files
		want   string
	}{
		"nothing":                         {files{}, ""},
		"a file that no unit reads":       {files{"README.md": edited, "lib/unused/main.tf": edited, "policies/new.json": ""}, ""},
		"what a run leaves behind":        {files{"infra/net/.terraform/x": "", "infra/net/terraform.tfstate": "", "infra/net/plans/index.json": ""}, ""},
		"a new file in a unit":            {files{"infra/dns/templates/a.tftpl": ""}, "dns"},
		"a unit inside another":           {files{"infra/dns/inner/b.tf": ""}, "dns/inner"},
		"a module with a computed source": {files{"lib/subnet/files/init.sh": ""}, "app net"},
		"a module that is deleted":        {files{"lib/subnet": gone}, "app net"},
		"a file that a module reads":      {files{"policies/p.json": edited}, "app net"},
		"one environment's file":          {files{"policies/prod.json": edited}, "web@prod"},
		"a new file in a fileset":         {files{"policies/new.yaml": ""}, "dns/inner"},
		"a folder that is packed":         {files{"src/main.py": edited}, "app"},
		"a watched file":                  {files{"zones/a/b.txt": edited}, "dns"},
		"a hook's program":                {files{"render.sh": edited}, "dns"},
		"a hook's argument":               {files{"render.jq": edited}, "dns"},
		"a hook in tfcache.hcl":           {files{"infra/tfcache.hcl": strings.Replace(described, "render.sh", "other.sh", 1)}, "dns"},
		"the end of two links":            {files{"shared/common.txt": edited}, "dns"},
		"a link on the way":               {files{"shared/hop.txt": "-> ../README.md"}, "dns"},
		"a link to a module":              {files{"lib/current": "-> v2"}, "dns"},
		"a module behind a link":          {files{"lib/v1/main.tf": edited}, "dns"},
		"one environment's variables":     {files{"infra/web/env/dev/terraform.tfvars": `policy = "x"`}, "web@dev"},
		"one environment's backend":       {files{"infra/web/env/prod/backend.tfvars": `key = "moved"`}, "web@prod"},
		"every environment's variables":   {files{"infra/web/terraform.tfvars": edited}, "web@dev web@prod"},
		"a typed var file":                {files{"infra/dns/typed.tfvars": ""}, "dns dns/inner"},
		"a comment in tfcache.hcl":        {files{"infra/tfcache.hcl": edited + described}, ""},
		"a value in tfcache.hcl":          {files{"infra/tfcache.hcl": strings.Replace(described, "3", "4", 1)}, "web@prod"},
		"a new environment":               {files{"infra/web/env/qa/backend.tfvars": `key = "qa"`, "infra/web/env/qa/terraform.tfvars": `policy = "x"`}, "web@qa"},

		"a removed unit":                       {files{"infra/net": gone}, "app -net"},
		"a removed environment":                {files{"infra/web/env/dev": gone}, "-web@dev"},
		"a unit that becomes a module":         {files{"infra/net/main.tf": ""}, "app -net"},
		"a renamed unit that keeps its state":  {files{"infra/net": gone, "infra/network/main.tf": keeps("net")}, "app network"},
		"a renamed unit that starts a new one": {files{"infra/net": gone, "infra/network/main.tf": keeps("network")}, "app network -net"},
		"an excluded unit":                     {files{"infra/tfcache.hcl": described + `exclude = ["app"]`}, ""},
	} {
		r.write(c.change)
		if got := r.outcome("plan", "-var-file=../typed.tfvars"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		r.git("clean -fdq", "checkout -q .")
	}
}

func TestAUnitWhoseInputsCannotBeTracedIsTakenWithTheReason(t *testing.T) {
	r := newRepository(t, files{
		"README.md":           "",
		"infra/net/main.tf":   keeps("net") + "variable \"lib\" {}\nmodule \"net\" { source = \"${var.lib}/net\" }\n",
		"infra/app/main.tf":   keeps("app") + readsNet,
		"infra/dns/main.tf":   keeps("dns") + `locals { zone = file(data.a_b.c.path) }`,
		"infra/other/main.tf": keeps("other"),
	})
	if got := r.outcome(); got != "" {
		t.Errorf("with no change at all: %s", got)
	}
	r.write(files{"README.md": edited})
	if got := r.outcome(); got != "app ?dns ?net" {
		t.Errorf("got %s", got)
	}
	want := []string{"dns/main.tf:7: the path given to file is computed", `net/main.tf:8: the source of module "net" is computed from var.lib, which has no value`}
	if got := slices.Sorted(maps.Values(r.since().Untraced)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAnEarlierEstateThatCannotBeReadTakesEveryUnit(t *testing.T) {
	r := newRepository(t, files{"infra/tfcache.hcl": "unit {", "infra/net/main.tf": keeps("net")})
	r.write(files{"infra/tfcache.hcl": ""})
	if got := r.outcome(); !strings.HasPrefix(got, "net every unit is taken") || !strings.Contains(got, "tfcache.hcl:1") {
		t.Errorf("got %s", got)
	}
}

func TestGitSettingsAndVariablesHideNoChange(t *testing.T) {
	first := files{"ignore": "*.tf\n"}
	for _, unit := range []string{"assumed", "skipped", "sparse", "untracked", "renamed", "touched"} {
		first["infra/"+unit+"/main.tf"], first["infra/"+unit+"/é b.txt"] = keeps(unit), "some text"
	}
	first["infra/sparse/absent.txt"] = ""
	r := newRepository(t, first)
	r.git("update-index --assume-unchanged infra/assumed/main.tf infra/touched/main.tf", "update-index --skip-worktree infra/skipped/main.tf infra/sparse/absent.txt",
		"config diff.relative true", "config diff.renames copies", "config diff.orderFile absent", "config diff.autoRefreshIndex false",
		"config color.ui always", "config core.excludesFile "+r.path("ignore"))
	r.write(files{
		"infra/assumed/main.tf": keeps("assumed") + edited, "infra/skipped/main.tf": keeps("skipped") + edited, "infra/sparse/absent.txt": gone,
		"infra/untracked/new.tf": "", "infra/renamed/é b.txt": gone, "moved.txt": "some text",
		"infra/touched/main.tf": keeps("touched"), "infra/touched/é b.txt": "some text",
	})
	r.git("add moved.txt")
	r.env = append(r.env, "GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_INDEX_FILE=elsewhere", "GIT_LITERAL_PATHSPECS=1", "GIT_GLOB_PATHSPECS=1")
	if got := r.outcome(); got != "assumed renamed skipped untracked" {
		t.Errorf("got %s", got)
	}
}

func TestChangesInsideASubmoduleAreFollowed(t *testing.T) {
	lib := newRepository(t, files{"a/main.tf": "", "b/main.tf": ""})
	r := newRepository(t, files{
		"infra/a/main.tf": keeps("a") + `module "m" { source = "../../lib/a" }`,
		"infra/b/main.tf": keeps("b") + `module "m" { source = "../../lib/b" }`,
		"infra/c/main.tf": keeps("c"),
	})
	r.git("-c protocol.file.allow=always submodule -q add "+lib.top+" lib", "commit -qm second", "tag -f base", "config diff.ignoreSubmodules all", "config submodule.lib.ignore all")
	r.write(files{"lib/a/main.tf": edited})
	if got := r.outcome(); got != "a" {
		t.Errorf("after an edit: %s", got)
	}
	r.git("-C lib commit -qam second")
	if got := r.outcome(); got != "a" {
		t.Errorf("after a commit: %s", got)
	}
	r.git("update-index lib", "submodule -q deinit -f lib")
	if got := r.outcome(); got != "a b" {
		t.Errorf("with the submodule not checked out: %s", got)
	}
}

func TestBeforeGivesAFileAsItWas(t *testing.T) {
	r := newRepository(t, files{"infra/main.tf": keeps("a"), "edited": "old", "same": "same"})
	r.write(files{"edited": "new", "added": "new"})
	c := r.since()
	for name, want := range map[string]string{"edited": "old", "same": "same", "added": ""} {
		if got, err := c.Before(context.Background(), r.path(name)); string(got) != want || errors.Is(err, fs.ErrNotExist) != (want == "") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAFileThatTheEstateIsDescribedByCanRemoveAnEnvironment(t *testing.T) {
	r := newRepository(t, files{
		"infra/tfcache.hcl": `unit "net" {
  environments   = jsondecode(file("../environments.json"))
  backend_config = ["key=${unit.environment}"]
}`,
		"environments.json": `["dev", "prod"]`, "infra/net/main.tf": keeps(""),
	})
	r.write(files{"environments.json": `["prod", "qa"]`})
	if got := r.outcome(); got != "net@qa -net@dev" {
		t.Errorf("got %s", got)
	}
}

func TestRemovalsAreJudgedRightWhereAStatesAddressIsNotKnown(t *testing.T) {
	const pg = "terraform {\n  backend \"pg\" {}\n}\n" // a hook or a script supplies each unit's connection
	r := newRepository(t, files{
		"infra/tfcache.hcl": `unit "web" { workspaces = ["dev", "prod"] }`,
		"infra/web/main.tf": keeps(""), "infra/a/main.tf": pg, "infra/b/main.tf": pg,
	})
	for name, c := range map[string]struct {
		change files
		want   string
	}{
		"workspaces that become environments": {files{"infra/tfcache.hcl": "unit \"web\" {\nenvironments = [\"dev\", \"prod\"]\nworkspaces = [unit.environment]\n}"}, "web@dev web@prod"},
		"a removed workspace":                 {files{"infra/tfcache.hcl": `unit "web" { workspaces = ["prod"] }`}, "-web@dev"},
		"a removed unit":                      {files{"infra/a": gone}, "-a"},
		"a renamed unit":                      {files{"infra/a": gone, "infra/c/main.tf": pg}, "c"},
	} {
		r.write(c.change)
		if got := r.outcome(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		r.git("clean -fdq", "checkout -q .")
	}
}
