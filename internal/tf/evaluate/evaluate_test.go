package evaluate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
)

// rootOf writes an archive whose comment is main.tf. Words that start with a dash are flags, and others variables.
func rootOf(t testing.TB, archive string, words ...string) Scope {
	t.Helper()
	dir := filepath.Join(userpath.Physical(t.TempDir()), "unit")
	files := txtar.Parse([]byte(archive))
	for _, file := range append(files.Files, txtar.File{Name: "main.tf", Data: files.Comment}) {
		path := filepath.Join(dir, file.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, file.Data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	load := func(dir string) *tfconfig.Module {
		module, _ := new(tfconfig.Memo).Load(dir, tfconfig.Dialect{OpenTofu: true})
		return module
	}
	isFlag := func(word string) bool { return word[0] == '-' }
	args, err := client.ParseArgs(append([]string{"plan"}, slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !isFlag(word) })...), nil)
	if err != nil {
		t.Fatal(err)
	}
	return Root(Inputs{
		Module: load(dir), Workspace: "blue", Env: slices.DeleteFunc(words, isFlag), Load: load,
		Flags: func() []client.Flag { return args.Flags },
	})
}

func localX(s Scope) string {
	text, err := s.Argument(s.Module().Declarations().Locals, "x").Text("x")
	if err != nil {
		return err.Error()
	}
	return text
}

func TestALaterSourceOfAVariableWins(t *testing.T) {
	archive, words := "variable \"v\" { default = \"default\" }\nlocals { x = var.v }\n", []string(nil)
	for _, source := range []struct{ want, file, word string }{
		{want: "default"},
		{want: "environment", word: "TF_VAR_v=environment"},
		{want: "main", file: "-- terraform.tfvars --\n\uFEFFv = \"main\"\r\n"},
		{want: "${json}", file: "-- terraform.tfvars.json --\n{\"v\": \"${json}\"}\n"},
		{want: "a", file: "-- a.auto.tfvars --\nv = \"a\"\n"},
		{want: "b", file: "-- b.auto.tfvars.json --\n{\"v\": \"b\"}\n"},
		{want: "a=b", word: "-var=v=a=b"},
		{want: "named", file: "-- named --\nv = \"named\"\n", word: "-var-file=named"},
	} {
		archive, words = archive+source.file, append(words, strings.Fields(source.word)...)
		if got := localX(rootOf(t, archive, slices.Clone(words)...)); got != source.want {
			t.Errorf("got %q, want %q", got, source.want)
		}
	}
}

const computed = "its x is computed"

func TestValues(t *testing.T) {
	const names = "-- names/main.tf --\nvariable \"env\" { default = \"none\" }\noutput \"key\" { value = \"${var.env}/${path.module}\" }\noutput \"id\" { value = a_b.c.id }\n"
	for name, c := range map[string]struct{ x, more, words, want string }{
		"the workspace":             {x: `"${terraform.workspace}/${tofu.workspace}"`, want: "blue/blue"},
		"a chain of locals":         {x: `local.b["k"]`, more: "locals {\n a = upper(\"a\")\n b = { k = local.a, other = a_b.c.id }\n}", want: "A"},
		"an override":               {x: `local.a`, more: "locals { a = 1 }\n-- override.tf --\nlocals { a = 2 }", want: "2"},
		"JSON":                      {x: `local.a`, more: "-- b.tf.json --\n" + `{"locals": {"a": "${lower(var.v)}"}, "variable": {"v": {"type": "string", "default": "${A}"}}}`, want: "${a}"},
		"a variable with no value":  {x: `"${var.v}/a"`, more: `variable "v" {}`, want: "its x is computed from var.v, which has no value"},
		"a var file that is absent": {x: `var.v`, more: `variable "v" { default = "a" }`, words: "-var-file=absent", want: "its x is computed from var.v, which has no value"},
		"a list as a flag":          {x: `var.v[1]`, more: `variable "v" { type = list(string) }`, words: `-var=v=["a","b"]`, want: "b"},
		"a boolean as text":         {x: `var.v == true ? "a" : "b"`, more: `variable "v" { type = bool }`, words: "TF_VAR_v=true", want: "a"},
		"an optional attribute":     {x: `var.v.a`, more: "variable \"v\" {\n type = object({ a = optional(string, \"d\") })\n default = {}\n}", want: "d"},
		"null where none may be":    {x: `var.v`, more: "variable \"v\" {\n nullable = false\n default = \"d\"\n}\n-- terraform.tfvars --\nv = null", want: "d"},
		"a module's output":         {x: `module.n.key`, more: "module \"n\" {\n source = \"./names\"\n env = \"dev\"\n}\n" + names, want: "dev/names"},
		"one of a module's copies":  {x: `module.n[lower("B")].key`, more: "module \"n\" {\n source = \"./names\"\n for_each = toset([\"a\", \"b\"])\n env = each.key\n}\n" + names, want: "b/names"},
		"a computed source":         {x: `module.n[0].key`, more: "module \"n\" {\n source = \"./${lower(\"NAMES\")}\"\n count = 1\n}\n" + names, want: "none/names"},
		"a file":                    {x: `yamldecode(file("${path.module}/a.yaml")).key`, more: "-- a.yaml --\nkey: k", want: "k"},
		"a set of files":            {x: `fileset(".", "a/*.txt")`, more: "-- a/b.txt --\n-- a/c.txt --\n-- a/d.md --", want: "a/b.txt,a/c.txt"},

		"coalesce passes over an empty string": {x: `coalesce("", null, "a")`, want: "a"},
		"lookup with a null default":           {x: `lookup({ a = 1 }, "b", null) == null`, want: "true"},
		"replace with a regular expression":    {x: `replace("a-1", "/-(\\d)/", "$1")`, want: "a1"},
		"lengths":                              {x: `[length("ab"), length({ a = 1 }), one([3]), alltrue([]), anytrue([false])]`, want: "2,1,3,true,false"},
		"try after a real error":               {x: `try({}.a, "b")`, want: "b"},

		"a resource":                         {x: `a_b.c.id`, want: computed},
		"a downloaded module":                {x: `module.n.key`, more: `module "n" { source = "acme/names/null" }`, want: computed},
		"try of a function that is not here": {x: `try(cidrhost("10.0.0.0/8", 1), "b")`, want: computed},
		"the same in JSON":                   {x: `local.a`, more: "-- b.tf.json --\n" + `{"locals": {"a": "${try(md5(\"a\"), \"b\")}"}}`, want: computed},
		"try of a file that is not there":    {x: `try(file("absent"), "b")`, want: computed},
		"coalesce of what is not known":      {x: `coalesce(a_b.c.id, "b")`, want: computed},
		"a template with a null in it":       {x: `"a/${null}/b"`, want: computed},
		"a cycle":                            {x: `local.a`, more: `locals { a = "${local.x}/" }`, want: computed},
		"a module that calls itself":         {x: `module.n.o`, more: "module \"n\" { source = \"./\" }\noutput \"o\" { value = module.n.o }", want: computed},
	} {
		if got := localX(rootOf(t, "locals { x = "+c.x+" }\n"+c.more+"\n", strings.Fields(c.words)...)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestValuesThatDoubleAtEachStepAreLeftUnknown(t *testing.T) {
	for _, step := range []string{`"${local.a%[1]d}${local.a%[1]d}"`, `[local.a%[1]d, local.a%[1]d]`} {
		text := "locals {\n a0 = \"a\"\n x = jsonencode(local.a60)\n"
		for i := range 60 {
			text += fmt.Sprintf(" a%d = ", i+1) + fmt.Sprintf(step, i) + "\n"
		}
		if got := localX(rootOf(t, text+"}")); got != computed {
			t.Errorf("%s: got %.40q", step, got)
		}
	}
}

func TestPaths(t *testing.T) {
	in := func(arguments string) string { return "resource \"a_b\" \"c\" {\n" + arguments + "\n}\n" }
	for name, c := range map[string]struct{ archive, want string }{
		"file":               {in(`a = file("${path.module}/../p.json")`), "p.json"},
		"a hash, in a local": {`locals { a = filesha256("../p.zip") }`, "p.zip"},
		"fileset":            {`output "a" { value = fileset(path.module, "../z/*.yaml") }`, "z:*.yaml"},
		"for_each":           {in("for_each = toset([\"a\", \"b\"])\na = file(\"../${each.key}\")"), "a b"},
		"a for expression":   {`locals { a = [for path in ["../a", "../b"] : file(path)] }`, "a b"},
		"a dynamic block":    {in("dynamic \"d\" {\nfor_each = [\"../a\"]\niterator = it\ncontent { a = file(it.value) }\n}"), "a"},
		"no instance":        {in("count = 0\na = file(a_b.d.path)"), ""},
		"a guarded failure":  {`locals { a = try(file({}.policy), null) }`, ""},
		"a template's file":  {"locals { a = templatefile(\"t\", { dir = \"..\" }) }\n-- t --\n${file(\"${dir}/a\")}", "a unit/t"},
		"JSON":               {"-- b.tf.json --\n" + `{"resource": {"a_b": {"c": {"d": [{"e": "${file(\"../a\")}"}]}}}}`, "a"},
		"a known folder":     {in(`a = file("../policies/${a_b.d.name}.json")`), "policies"},
		"a folder to pack":   {in(`source_dir = "${path.module}/../src"`), "src"},
		"a command":          {in("provisioner \"local-exec\" {\ncommand = \"sh ../bin/run.sh ${self.id}\"\n}"), "bin/run.sh"},
		"the folder above":   {in(`a = "cd .. && make"`), "."},
		"a range in a query": {in(`a = "between(a .. b) / 2"`), ""},
		"a module's input":   {"module \"m\" {\nsource = \"acme/lambda/aws\"\nsource_path = local.src\n}\nlocals { src = \"../src\" }", "src"},
		"an unused local":    {`locals { lib = "../modules" }`, ""},
		"any path":           {in(`a = file("${path.module}/${a_b.d.name}")`), "the path given to file is computed"},
		"a broken file":      {"locals {", "main.tf is not valid"},
	} {
		scope := rootOf(t, c.archive+"\n")
		paths, untraced := scope.Paths()
		var got []string
		for _, path := range paths {
			name, _ := filepath.Rel(filepath.Dir(scope.Module().Dir), path.Name)
			got = append(got, strings.TrimSuffix(filepath.ToSlash(name)+":"+path.Pattern, ":"))
		}
		for _, use := range untraced {
			got = append(got, strings.TrimPrefix(use.Err.Error(), scope.Module().Dir+string(filepath.Separator)))
		}
		slices.Sort(got)
		if strings.Join(slices.Compact(got), " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzEvaluate(f *testing.F) {
	f.Add("variable \"v\" {\n type = map(string)\n default = { a = \"b\" }\n}\nlocals { x = [for k, v in var.v : file(k)] }")
	f.Add("module \"m\" {\n source = \"./\"\n count = 2\n}\ndata \"terraform_remote_state\" \"r\" {\n for_each = [null]\n config = [{ key = module.m }]\n}")
	f.Add("data \"tfe_outputs\" \"r\" {\n count = -1\n workspace = one(null)\n}")
	f.Fuzz(func(t *testing.T, text string) {
		if slices.ContainsFunc([]string{"-- ", "..", `"/`, "~", "fileset"}, func(part string) bool { return strings.Contains(text, part) }) {
			t.Skip("it may lead outside the test's folder")
		}
		scope := rootOf(t, text)
		localX(scope)
		scope.Paths()
		for _, read := range scope.Reads() {
			if backend, err := read.Backend(); err == nil {
				if address, err := backend.Locate("default", filepath.ToSlash); address.Known() == (err != nil) {
					t.Errorf("got %v and %v", address, err)
				}
			}
		}
	})
}
