package detect

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

const (
	partial  = "terraform {\n  backend \"s3\" {}\n}\n"
	complete = "terraform {\n  backend \"s3\" {\n    bucket = \"b\"\n    key = \"k\"\n  }\n}\n"
	settings = "bucket = \"b\"\nkey = \"k\"\n"
	needsX   = "variable \"x\" {}\n"
	setsX    = "x = 1\n"
)

type files map[string]string

func (f files) detect(t *testing.T) Proposal {
	t.Helper()
	root := t.TempDir()
	for name, text := range f {
		testbed.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		testbed.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	proposal, err := Detect(func(text []byte) (*estate.Estate, error) {
		return estate.Load(root, estate.Options{Description: text, Dialect: func(string) tfconfig.Dialect { return tfconfig.Dialect{} }})
	})
	if err != nil {
		t.Fatalf("%v\n%s", err, proposal.Text)
	}
	return proposal
}

// given lists each target with all that the proposal gives it.
func (p Proposal) given() (targets []string) {
	for _, target := range p.Estate.Targets() {
		words := []string{target.Name}
		if target.Workspace != "" {
			words = append(words, "workspace:"+target.Workspace)
		}
		add := func(kind string, inputs []estate.Input) {
			for _, input := range inputs {
				words = append(words, kind+strings.TrimPrefix(filepath.ToSlash(input.Value), filepath.ToSlash(p.Estate.Root)+"/"))
			}
		}
		add("backend:", target.BackendConfig)
		add("", target.VarFiles)
		targets = append(targets, strings.Join(append(words, target.VarArgs()...), " "))
	}
	return targets
}

func TestLayouts(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  []string
		// byHand is part of a remark. If it is empty, there must be none.
		byHand string
	}{
		"a backend file beside the configuration, and a variable that repeats its name": {
			files: files{
				"app/main.tf": partial + `variable "environment_name" {}`, "app/dev.s3.tfbackend": settings, "app/prod.s3.tfbackend": settings,
				"networks/main.tf": partial + `variable "network_name" {}`, "networks/dev.s3.tfbackend": settings,
				"repo/main.tf": partial, "repo/shared.s3.tfbackend": settings, "example.s3.tfbackend": settings, "unused/main.tf": partial,
			},
			want: []string{
				"app@dev backend:app/dev.s3.tfbackend environment_name=dev", "app@prod backend:app/prod.s3.tfbackend environment_name=prod",
				"networks@dev backend:networks/dev.s3.tfbackend network_name=dev", "repo@shared backend:repo/shared.s3.tfbackend",
			},
		},
		"prefixed names, a common file, and a var file that only some have": {
			files: files{
				"main.tf": partial + `variable "x" { default = 0 }`, "backend-dev.hcl": settings, "backend-dev-eu.hcl": settings, "backend-common.hcl": `bucket = "b"`,
				"vars/common.tfvars": setsX, "vars/dev-eu.tfvars": setsX,
			},
			want: []string{
				".@dev backend:backend-common.hcl backend:backend-dev.hcl vars/common.tfvars",
				".@dev-eu backend:backend-common.hcl backend:backend-dev-eu.hcl vars/common.tfvars vars/dev-eu.tfvars",
			},
		},
		"the name twice in a path": {
			files: files{"a/main.tf": partial + needsX, "a/envs/qa/qa.tfbackend": settings, "a/envs/qa/qa.tfvars": setsX, "a/envs/notes/README": ""},
			want:  []string{"a@qa backend:a/envs/qa/qa.tfbackend a/envs/qa/qa.tfvars"},
		},
		"environments two folders deep": {
			files: files{"a/main.tf": partial, "a/env/dev/eu/backend.conf": settings, "a/env/prod/eu/backend.conf": settings, "a/env/prod/us/backend.conf": settings},
			want:  []string{"a@dev.eu backend:a/env/dev/eu/backend.conf", "a@prod.eu backend:a/env/prod/eu/backend.conf", "a@prod.us backend:a/env/prod/us/backend.conf"},
		},
		"files kept apart from the units, by environment and by unit": {
			files: files{
				"stacks/app/main.tf": partial + needsX, "stacks/app-db/main.tf": partial + needsX,
				"config/dev/app.tfbackend": settings, "config/dev/app.tfvars": setsX, "config/prod/app.tfbackend": settings, "config/prod/app.tfvars": setsX,
				"config/prod/app-db.tfbackend": settings, "config/prod/app-db.tfvars": setsX,
			},
			want: []string{
				"stacks/app@dev backend:config/dev/app.tfbackend config/dev/app.tfvars", "stacks/app@prod backend:config/prod/app.tfbackend config/prod/app.tfvars",
				"stacks/app-db@prod backend:config/prod/app-db.tfbackend config/prod/app-db.tfvars",
			},
		},
		"a bucket for each environment, which all units share": {
			files: files{
				"a/main.tf": "terraform {\n  backend \"s3\" { key = \"a\" }\n}\n", "b/main.tf": complete,
				"backends/dev.hcl": `bucket = "dev"`, "backends/prod.hcl": `bucket = "prod"`,
			},
			want: []string{"a@dev backend:backends/dev.hcl", "a@prod backend:backends/prod.hcl", "b"},
		},
		"a shared file that names a state is given to nobody": {
			files: files{"a/main.tf": partial, "b/main.tf": partial, "backend.hcl": settings},
			want:  []string{"a", "b"}, byHand: "for a and 1 more unit: the backend lacks settings (bucket, key)",
		},
		"a folder for each environment": {
			files: files{
				"envs/dev/app/main.tf": partial + needsX, "envs/dev/app/backend.hcl": settings, "envs/prod/app/main.tf": complete + needsX,
				"vars/dev.tfvars": setsX, "vars/prod.tfvars": setsX, "dns/main.tf": complete + `variable "x" { default = 0 }`,
			},
			want: []string{"dns", "envs/dev/app backend:envs/dev/app/backend.hcl vars/dev.tfvars", "envs/prod/app vars/prod.tfvars"},
		},
		"var files with one backend are workspaces": {
			files: files{"main.tf": complete + needsX, "blue.tfvars": setsX, "green.tfvars": setsX, "common.tfvars": setsX, "terraform.tfvars": setsX, "example.tfvars": setsX},
			want:  []string{".@blue workspace:blue common.tfvars blue.tfvars", ".@green workspace:green common.tfvars green.tfvars"},
		},
		"var files that set different variables are parts of one whole": {
			files: files{"main.tf": complete + needsX + `variable "y" {}`, "network.tfvars": setsX, "sizes.tfvars": "y = 1"},
			want:  []string{". network.tfvars sizes.tfvars"},
		},
		"var files with a backend that a script completes": {
			files: files{"main.tf": partial + needsX, "dev.tfvars": setsX, "prod.tfvars": setsX},
			want:  []string{".@dev dev.tfvars", ".@prod prod.tfvars"}, byHand: "the backend lacks settings",
		},
		"var files that all units share": {
			files: files{
				"parts/a/main.tf": partial + `variable "x" { default = 0 }`, "parts/b/main.tf": complete + `variable "x" { default = 0 }`,
				"environments/variables.tf": needsX, "environments/dev/dev.tfvars": setsX, "environments/prod/prod.tfvars": setsX,
			},
			want: []string{"parts/a@dev environments/dev/dev.tfvars", "parts/a@prod environments/prod/prod.tfvars", "parts/b"}, byHand: "the backend lacks settings",
		},
		"names that hold more than the environment": {
			files: files{"a/main.tf": partial + `variable "env" {}`, "a/shop-dev.tfbackend": settings, "a/shop-prod.tfbackend": settings},
			want:  []string{"a@shop-dev backend:a/shop-dev.tfbackend", "a@shop-prod backend:a/shop-prod.tfbackend"}, byHand: "required variables (env)",
		},
		"workspaces that are a map's keys": {
			files: files{"a/main.tf": complete + "locals {\n  sizes = { dev = 1, \"prod\" = 2 }\n  size = local.sizes[terraform.workspace]\n}\n"},
			want:  []string{"a@dev workspace:dev", "a@prod workspace:prod"},
		},
		"workspaces that a file lists, named after the unit": {
			files: files{
				"units/shop/main.tf": complete + "locals {\n  app = \"shop\"\n  stage = trimprefix(terraform.workspace, \"${local.app}-\")\n}\n",
				"units/dns/main.tf":  complete, "accounts/shop.json": `{"environments": [{"name": "test"}, {"name": "live"}]}`,
			},
			want: []string{"units/dns", "units/shop@test workspace:shop-test", "units/shop@live workspace:shop-live"},
		},
		"workspaces that have a local state": {
			files: files{"main.tf": `provider "null" {}`, "terraform.tfstate": "", "terraform.tfstate.d/blue/terraform.tfstate": ""},
			want:  []string{".@default workspace:default", ".@blue workspace:blue"},
		},
		"workspaces that nothing lists": {
			files: files{"main.tf": complete + `locals { live = terraform.workspace == "prod" }`},
			want:  []string{"."}, byHand: "no list of workspaces was found",
		},
		"workspaces that are only for trials": {
			files: files{"main.tf": complete + `locals { prefix = terraform.workspace == "default" ? "" : terraform.workspace }`},
			want:  []string{"."},
		},
		"a variable that comes from elsewhere": {
			files: files{"a/main.tf": partial + `variable "env" {}`, "a/prod.blue.backend": settings, "a/test.blue.backend": settings},
			want:  []string{"a@prod.blue backend:a/prod.blue.backend", "a@test.blue backend:a/test.blue.backend"}, byHand: "required variables (env)",
		},
		"Terragrunt's folders and the modules that they run": {
			files: files{
				"plain/main.tf": complete, "live/dev/terragrunt.hcl": `terraform { source = "../../stacks//a" }`, "stacks/a/main.tf": partial,
				"live/prod/terragrunt.hcl": `terraform { source = "${get_repo_root()}/stacks//b" }`, "stacks/b/main.tf": partial,
			},
			want: []string{"plain"},
		},
		"a module beside the units does not become one": {
			files: files{
				"s/a/main.tf": partial, "s/a/dev.tfbackend": settings, "s/b/main.tf": partial, "s/b/dev.tfbackend": settings,
				"s/lib/main.tf": needsX, "s/lib/dev.tfvars": setsX,
			},
			want: []string{"s/a@dev backend:s/a/dev.tfbackend", "s/b@dev backend:s/b/dev.tfbackend"},
		},
		"names stay text": {
			files: files{
				"a,{${x}}/main.tf": partial, "a,{${x}}/dév 1.tfbackend": "\ufeffbucket = \"b\"\r\nkey = \"k\"\r\n", "a,{${x}}/prod.tfbackend": settings,
				"[b]/main.tf": partial, "[b]/prod.tfbackend": settings, "lib/main.tf": needsX, estate.FileName: "not HCL",
			},
			want: []string{"[b]@prod backend:[b]/prod.tfbackend", "a,{${x}}@dév 1 backend:a,{${x}}/dév 1.tfbackend", "a,{${x}}@prod backend:a,{${x}}/prod.tfbackend"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			proposal := c.files.detect(t)
			if diff := cmp.Diff(c.want, proposal.given()); diff != "" {
				t.Errorf("%s\n%s", diff, proposal.Text)
			}
			if text := string(proposal.Text); !strings.Contains(text, c.byHand) || c.byHand == "" && strings.Contains(text, "By hand") {
				t.Errorf("want a remark of %q in:\n%s", c.byHand, text)
			}
		})
	}
}

func TestUnitsOfOneShapeShareOneBlock(t *testing.T) {
	all := files{"stacks/dns/main.tf": complete, "modules/m/main.tf": needsX}
	for i, names := range []string{"dev prod", "weu-dev", "itn-dev itn-prod"} {
		all[fmt.Sprintf("stacks/s%d/main.tf", i)] = partial + needsX
		for name := range strings.FieldsSeq(names) {
			all[fmt.Sprintf("stacks/s%d/env/%s/backend.tfvars", i, name)] = settings
			all[fmt.Sprintf("stacks/s%d/env/%s/terraform.tfvars", i, name)] = setsX
		}
	}
	const want = `# Each env/<name>/backend.tfvars sets up the backend for one state.
unit "stacks/*" {
  environments   = discover("${unit.path}/env/*/backend.tfvars")
  backend_config = ["${unit.path}/env/${unit.environment}/backend.tfvars"]
  var_files      = ["${unit.path}/env/${unit.environment}/terraform.tfvars"]
}
`
	if diff := cmp.Diff(want, string(all.detect(t).Text)); diff != "" {
		t.Error(diff)
	}
}
