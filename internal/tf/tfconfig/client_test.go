package tfconfig

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

var providerLine = regexp.MustCompile(`provider\[(\S+)\] ?(.*)`)

// clientSays returns the constraints that the providers command prints for each
// provider: one string for every module that needs it.
func clientSays(unit testbed.Shell, client testbed.Client) map[string][]string {
	unit.OK(client.Path, "get")
	said := map[string][]string{}
	for _, line := range providerLine.FindAllStringSubmatch(unit.OK(client.Path, "providers").Stdout, -1) {
		if line[1] != builtIn.String() {
			said[line[1]] = append(said[line[1]], line[2])
		}
	}
	return said
}

func printed(needs Needs) map[string]string {
	all := map[string]string{}
	for provider, constraints := range needs.Providers {
		all[provider.String()] = constraints.String()
	}
	return all
}

func TestInvisibleRequirementsAreTheClients(t *testing.T) {
	cases, err := filepath.Glob("testdata/*.txt")
	testbed.Must(t, err)
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		for _, name := range cases {
			archive, err := txtar.ParseFile(name)
			testbed.Must(t, err)
			if _, unfit, _ := strings.Cut(string(archive.Comment), "not for:"); strings.Contains(unfit, client.Name) {
				continue
			}
			unit := bed.In(name)
			for _, file := range archive.Files {
				unit.Write(file.Name, string(file.Data))
			}
			want := map[string]string{}
			for provider, texts := range clientSays(unit, client) {
				var all lockfile.Constraints
				for _, text := range texts {
					constraints, err := lockfile.ParseConstraints(text)
					testbed.Must(t, err)
					all = append(all, constraints...)
				}
				want[provider] = all.String()
			}
			for _, afterInit := range []bool{false, true} {
				needs, err := Requirements(unit.Dir, Search{Dialect: Dialect{OpenTofu: client.OpenTofu, ReadsTestProviders: client.OpenTofu, ReadsHiddenTests: !client.OpenTofu}, AfterInit: afterInit, Memo: new(Memo)})
				testbed.Must(t, err)
				if diff := cmp.Diff(want, printed(needs)); diff != "" || len(want) == 0 || needs.Doubts != nil || needs.Uninstalled != nil {
					t.Errorf("%s: doubts %v, uninstalled %v, -client +tfconfig:\n%s", name, needs.Doubts, needs.Uninstalled, diff)
				}
			}
		}
	})
}

func TestInvisibleConstraintsAreSpelledAsTheClientSpellsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var providers []string
	for i := range 400 {
		terms := make([]string, 1+random.IntN(6))
		for j := range terms {
			terms[j] = pick("", "=", "= ", "!= ", ">", "> ", ">= ", "< ", "<=", "~> ", "~>") + pick("0", "1", "2", "10") +
				pick("", ".0", ".1", ".0.0", ".0.1", ".1.0", ".1-rc1", ".0.0-rc1", ".0.0-rc.2", ".0.0-rc.10", ".0.0+a", ".0.0+b")
		}
		providers = append(providers, fmt.Sprintf("acme/p%d %s", i, strings.Join(terms, pick(",", ", ", " , "))))
	}
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		bed.Write("main.tf", testbed.Requires(providers...))
		needs, err := Requirements(bed.Dir, Search{Dialect: Dialect{OpenTofu: client.OpenTofu}})
		testbed.Must(t, err)
		want := map[string]string{}
		for provider, texts := range clientSays(bed.Shell, client) {
			want[provider] = texts[0]
		}
		if diff := cmp.Diff(want, printed(needs)); diff != "" || len(want) != len(providers) {
			t.Errorf("doubts %v, -client +tfconfig:\n%s", needs.Doubts, diff)
		}
	})
}

func TestComputedSourcesAreBelievedOnlyAfterInit(t *testing.T) {
	bed := testbed.New(t)
	bed.Write("main.tf", "locals { m = \"./m\" }\nmodule \"m\" { source = local.m }\n")
	bed.Write("m/main.tf", testbed.Requires("acme/gadget 1.0.0"))
	bed.With("TF_DATA_DIR=data").OK("tofu", "get")
	search := Search{Dialect: Dialect{OpenTofu: true}, DataDir: "data"}
	if needs, err := Requirements(bed.Dir, search); err != nil || len(needs.Doubts) != 1 {
		t.Errorf("before: %v, %v", needs.Doubts, err)
	}
	search.AfterInit = true
	if needs, err := Requirements(bed.Dir, search); err != nil || needs.Doubts != nil || printed(needs)["registry.opentofu.org/acme/gadget"] != "1.0.0" {
		t.Errorf("after: %v, %v, %v", printed(needs), needs.Doubts, err)
	}
}
