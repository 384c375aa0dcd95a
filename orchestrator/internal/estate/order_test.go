package estate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func keeps(kind, settings string) string {
	return fmt.Sprintf("terraform {\n  backend %q {\n%s\n  }\n}\n", kind, strings.ReplaceAll(settings, ", ", "\n"))
}

func reads(kind, settings string) string {
	return fmt.Sprintf("data \"terraform_remote_state\" \"r\" {\n  backend = %q\n  config = { %s }\n}\n", kind, settings)
}

func readsUnit(name string) string { return reads("local", `path = "../`+name+`/terraform.tfstate"`) }

func TestCycles(t *testing.T) {
	t.Run("declared", func(t *testing.T) {
		e := files{
			FileName:    "unit \"a\" { after = [\"b\"] }\nunit \"b\" { after = [\"c\"] }\nunit \"c\" { after = [\"a\"] }",
			"a/main.tf": backend, "b/main.tf": backend, "c/main.tf": backend,
		}.load(t, ".")
		if _, _, err := e.Order(e.Targets()); err == nil || !strings.Contains(err.Error(), "a -> b -> c -> a\n  a is after b (tfcache.hcl:1)") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a glob does not cover its own unit", func(t *testing.T) {
		e := files{FileName: `unit "a" { after = ["*"] }`, "a/main.tf": backend, "b/main.tf": backend}.load(t, ".")
		if order, cycle, err := e.Order(e.Targets()); err != nil || cycle != nil || len(order[e.Instances()[0]]) != 1 {
			t.Errorf("got %v, %v, %v", order, cycle, err)
		}
	})
	t.Run("inferred", func(t *testing.T) {
		e := files{"a/main.tf": backend + readsUnit("b"), "b/main.tf": backend + readsUnit("a"), "c/main.tf": backend + readsUnit("a")}.load(t, ".")
		order, cycle, err := e.Order(e.Targets())
		if err != nil || cycle == nil || !strings.Contains(cycle.Error(), "b reads the state of a (b/main.tf:4)") {
			t.Fatalf("got %v, %v", cycle, err)
		}
		if len(order) != 1 || order[e.Instances()[2]][0].Name != "a" {
			t.Errorf("only the edge outside the cycle should be left: %v", order)
		}
		if _, cycle, _ := e.Order(e.Targets()[1:]); cycle != nil {
			t.Errorf("one unit of a cycle needs no order, yet: %v", cycle)
		}
	})
	t.Run("order holds through an inferred one that is not chosen", func(t *testing.T) {
		e := files{
			FileName:      "unit \"app\" { after = [\"x\"] }\nunit \"y\" { after = [\"net\"] }",
			"app/main.tf": backend, "net/main.tf": backend, "x/main.tf": backend + readsUnit("y"), "y/main.tf": backend + readsUnit("x"),
		}.load(t, ".")
		all := e.Instances()
		app, net, x, y := all[0], all[1], all[2], all[3]
		for _, pair := range [][]*Instance{{app, net}, {app, y}, {x, net}} {
			order, cycle, err := e.Order(slices.Concat(pair[0].Targets, pair[1].Targets))
			before := slices.Clone(order[pair[0]])
			for i := 0; i < len(before) && !slices.Contains(before, pair[1]); i++ {
				before = append(before, order[before[i]]...)
			}
			if err != nil || cycle != nil || !slices.Contains(before, pair[1]) {
				t.Errorf("%s does not follow %s: %v, %v", pair[0].Name, pair[1].Name, cycle, err)
			}
		}
	})
}

func twoEnvironments() files {
	return files{
		FileName: `
unit "*/app" {
  after     = ["${unit.path}/../db"]
  var_files = ["vars/${unit.parent}.tfvars"]
}
unit "prod/app" { workspaces = ["blue", "green"] }
unit "dns" { watch = ["zones/**"] }`,
		"dev/net/main.tf": backend + calls("../../modules/net"), "dev/db/main.tf": backend + readsUnit("net"), "dev/app/main.tf": backend,
		"prod/net/main.tf": backend, "prod/db/main.tf": backend + readsUnit("net"), "prod/app/main.tf": backend,
		"dns/main.tf": backend, "dns/common.tf": "-> ../shared/common.txt", "dns/inner/main.tf": backend, "shared/common.txt": plain, "zones/a/b.txt": "",
		"dns/files/deep.json": "-> ../../shared/deep.json", "shared/deep.json": "",
		"modules/net/main.tf": calls("../subnet") + strings.Replace(calls("../gone"), `"m"`, `"n"`, 1), "modules/subnet/main.tf": plain,
	}
}

func TestFilter(t *testing.T) {
	e := twoEnvironments().load(t, ".")
	for filters, want := range map[string]string{
		"dns":                 "dns",
		"./dns/":              "dns",
		"dns/**":              "dns dns/inner",
		"*/db dns":            "dev/db dns prod/db",
		"dev/app...":          "dev/app dev/db dev/net",
		"...dev/db":           "dev/app dev/db",
		"...dev/db...":        "dev/app dev/db dev/net",
		"...^dev/net":         "dev/app dev/db",
		"!{dev,dns}/** !*/db": "prod/app@blue prod/app@green prod/net",
		"dev/* !...dev/db":    "dev/net",
		"prod/app@green":      "prod/app@green",
		"prod":                `--filter: "prod" matches no unit; for those below it, write "prod/**"`,
		"!porD/**":            `--filter: "porD/**" matches no unit; patterns start from ` + e.Root,
		"prod/app@bleu":       `--filter: "prod/app@bleu" matches no environment or workspace that tfcache.hcl lists`,
	} {
		targets, err := e.Filter(strings.Fields(filters))
		got := names(targets)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", filters, got, want)
		}
	}
	below := twoEnvironments().load(t, "dev")
	if targets, err := below.Filter([]string{"./db", "*/net"}); names(targets) != "dev/db dev/net" {
		t.Errorf("from below: %q, %v", names(targets), err)
	}
}

func TestFiltersFollowTheWorkspaceThatIsRead(t *testing.T) {
	reader := func(arguments string) string {
		return backend + "data \"terraform_remote_state\" \"net\" {\n backend = \"local\"\n" + arguments + "\n}\n"
	}
	const path = `config = { path = "../net/terraform.tfstate", workspace_dir = "../net/terraform.tfstate.d" }`
	e := files{
		FileName: `unit "{net,same,plain,fixed,direct,later}" { workspaces = ["default", "dev"] }
unit "{later,single}" { after = ["net"] }`,
		"net/main.tf": backend, "later/main.tf": backend, "single/main.tf": backend,
		"same/main.tf":   reader("workspace = terraform.workspace\n" + path),
		"plain/main.tf":  reader(path),
		"fixed/main.tf":  reader("workspace = \"dev\"\n" + path),
		"direct/main.tf": reader(`config = { path = "../net/terraform.tfstate.d/dev/terraform.tfstate" }`),
	}.load(t, ".")
	for filter, want := range map[string]string{
		"...^net@default": "later@default plain@default plain@dev same@default single",
		"...^net@dev":     "direct@default direct@dev fixed@default fixed@dev later@dev same@dev single",
		"same@dev...":     "net@dev same@dev",
	} {
		if targets, err := e.Filter([]string{filter}); names(targets) != want {
			t.Errorf("%s gave %q, %v; want %q", filter, names(targets), err, want)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for _, seed := range []string{"...^dev/*...", "!prod/app@b*", "", "@", "...", "[", "{a,", "../..", `\`} {
		f.Add(seed)
	}
	e := twoEnvironments().load(f, "dev")
	f.Fuzz(func(t *testing.T, filter string) {
		targets, _ := e.Filter([]string{filter})
		if slices.ContainsFunc(targets, func(target *Target) bool { return !strings.HasPrefix(target.Name, "dev/") }) {
			t.Errorf("%q reaches outside the folder asked for: %s", filter, names(targets))
		}
	})
}

func BenchmarkOrdering5000Units(b *testing.B) {
	all := files{FileName: `unit "*/u[1-9]" { after = ["${unit.path}/../u0"] }`, "modules/m/main.tf": plain}
	for i := range 5000 {
		all[fmt.Sprintf("e%d/u%d/main.tf", i/10, i%10)] = keeps("s3", fmt.Sprintf(`bucket = "b", key = "%d"`, i)) +
			reads("s3", fmt.Sprintf(`bucket = "b", key = "%d"`, i-1)) + calls("../../modules/m")
	}
	root := all.writeIn(b, b.TempDir())
	for b.Loop() {
		e, err := loadFrom(root)
		if err != nil {
			b.Fatal(err)
		}
		if order, _, err := e.Order(e.Targets()); err != nil || len(order) != 4999 {
			b.Fatal(len(order), err)
		}
	}
}
