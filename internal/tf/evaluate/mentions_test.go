package evaluate

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAPathIsFoundWhateverSurroundsIt(t *testing.T) {
	const build = `"docker build -t ${a_b.d.url} ../app"`
	in := func(value string) string { return "resource \"a_b\" \"c\" {\na = " + value + "\n}\n" }
	calling := func(argument, value string) string {
		return "module \"m\" {\nsource = \"./modules/m\"\nv = " + argument + "\n}\n-- modules/m/main.tf --\nvariable \"v\" {}\n" + in(value)
	}
	for name, c := range map[string]struct{ archive, want string }{
		"after an unknown part":        {in(build), "app"},
		"between unknown parts":        {in(`"${a_b.d.tool} ${path.module}/../app/${a_b.d.name}.zip"`), "app"},
		"in a function's argument":     {in(`format("docker build -t %s ../app", a_b.d.url)`), "app"},
		"in encoded JSON":              {in(`jsonencode({ id = a_b.d.id, dirs = ["../app"] })`), "app"},
		"under an unknown condition":   {in(`a_b.d.big ? "../a" : "../b"`), "a,b"},
		"under a known condition":      {in(`true ? ` + build + ` : "../b"`), "app"},
		"under an unknown key":         {in(`local.dirs[a_b.d.kind]`) + `locals { dirs = { a = "../a", b = "../b" } }`, "a,b"},
		"beside a read":                {in(`"sh ../run.sh ${filemd5("x")}"`) + "-- x --", "run.sh"},
		"in a local":                   {in("local.all.build") + `locals { all = { build = ` + build + `, lib = "../lib" } }`, "app"},
		"in a module's argument":       {calling(build, "var.v"), "app"},
		"from a module below the unit": {calling("1", `"${path.module}/../../../src"`), "src"},
		"with a space":                 {in(`"${path.module}/../my src"`), "my,my src"},
		"absolute, with a space":       {in(`abspath("../my src")`), "my,my src"},
		"in a URL":                     {in(`"aws --input file://../a.json"`), "a.json"},

		"a file's content":       {in(`"${file("x")} -v"`) + "-- x --\ncd ..", ""},
		"below an unknown start": {in(`"${a_b.d.dir}/../x"`), ""},
		"a local in a cycle":     {in("local.a") + `locals { a = "${local.a} ../app" }`, "app"},
	} {
		scope := rootOf(t, c.archive+"\n")
		paths, _ := scope.Paths()
		for _, call := range scope.Calls() {
			inner, _ := call.Instances()[0].Paths()
			paths = append(paths, inner...)
		}
		var got []string
		for _, path := range paths {
			if name, _ := filepath.Rel(filepath.Dir(scope.Module().Dir), path.Name); path.Mentioned {
				got = append(got, filepath.ToSlash(name))
			}
		}
		slices.Sort(got)
		if strings.Join(slices.Compact(got), ",") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
