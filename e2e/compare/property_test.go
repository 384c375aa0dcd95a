package compare_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// TestInvisibleForGeneratedUnits makes units from seeds: a tree of modules with
// constraints, a lock file, a state and flags, then an edit and a second init.
// COMPARE_SEEDS=n tries n seeds in place of a few. To replay one, add -run with its name.
func TestInvisibleForGeneratedUnits(t *testing.T) {
	seeds := 10
	if text := os.Getenv("COMPARE_SEEDS"); text != "" {
		var err error
		seeds, err = strconv.Atoi(text)
		testbed.Must(t, err)
	}
	all := situations{}
	for seed := range seeds {
		all[fmt.Sprint("seed-", seed)] = func(p *trio) {
			g := generator{p, rand.New(rand.NewPCG(uint64(seed), 0))}
			g.module(".", 0)
			g.lockFile()
			for range 2 {
				g.init()
				g.edit()
			}
		}
	}
	all.run(t)
}

type generator struct {
	*trio
	*rand.Rand
}

type release struct {
	address  string
	versions []string
}

var releases = []release{
	{"acme/gadget", []string{"1.0.0", "1.9.0", "1.9.0", "1.10.0", "1.10.0", "2.0.0-beta1"}},
	{"hashicorp/null", []string{"3.2.0", "3.2.4", "3.3.0"}},
	{"hashicorp/random", []string{"3.9.0"}},
	{"hashicorp/time", []string{"0.14.0"}},
}

func pick[T any](g generator, options ...T) T { return options[g.IntN(len(options))] }

func (g generator) chance(percent int) bool { return g.IntN(100) < percent }

// constraint leans toward terms that leave some version, so that most inits succeed.
func (g generator) constraint(r release) string {
	var terms []string
	for range pick(g, 0, 1, 1, 2) {
		version := pick(g, r.versions...)
		parts := strings.SplitN(version, ".", 3)
		short := strings.Join(parts[:1+g.IntN(3)], ".")
		terms = append(terms, pick(g,
			">= "+r.versions[0], ">="+parts[0], "~> "+parts[0]+".0", "~>"+parts[0], "< 9", "<= 8.1", "> 0.1", "!= 7.7.7",
			pick(g, "", "= ", ">= ", "<= ", "~> ", "!= ")+pick(g, version, short)))
	}
	return strings.Join(terms, pick(g, ",", ", "))
}

func (g generator) module(dir string, depth int) {
	var providers []string
	text := ""
	if depth == 0 {
		text = testbed.LocalBackend
	}
	for _, r := range releases {
		switch name := path.Base(r.address); {
		case g.chance(40):
			providers = append(providers, strings.TrimSpace(r.address+" "+g.constraint(r)))
		case g.chance(15) && strings.HasPrefix(r.address, "hashicorp/"):
			text += fmt.Sprintf("%s \"%s_thing\" \"a\" {}\n", pick(g, "resource", "data"), name)
		}
	}
	for i := range g.IntN(3 - depth) {
		below := fmt.Sprint("modules/m", i)
		text += calls(fmt.Sprint("m", i), "./"+below)
		g.module(path.Join(dir, below), depth+1)
	}
	if g.chance(10) {
		text += pet
	}
	g.write(path.Join(dir, "main.tf"), text, testbed.Requires(providers...))
	if g.chance(15) {
		r := pick(g, releases...)
		g.write(path.Join(dir, "override.tf"), testbed.Requires(strings.TrimSpace(r.address+" "+g.constraint(r))))
	}
}

func (g generator) lockFile() {
	g.remove(lockName)
	if g.chance(30) {
		return
	}
	var entries []string
	for _, r := range releases {
		if g.chance(70) {
			hashes := pick(g, complete, complete, complete, complete, fromMac, fromMac, treeOnly, archivesOnly, noHashes, unknownScheme)
			if g.chance(3) {
				hashes = wrong
			}
			entries = append(entries, g.entry(r.address, pick(g, r.versions...), pick(g, "", ">= 0.1.0"), hashes))
		}
	}
	g.lock(entries...)
}

func (g generator) edit() {
	pick(g,
		func() { g.module(".", 0) },
		func() { g.module(".", 0) },
		g.lockFile,
		func() { g.remove(".terraform") },
		func() { g.write("terraform.tfstate", state("{host}/"+pick(g, releases...).address)) },
	)()
}

func (g generator) init() {
	args := []string{"init"}
	for _, flag := range []string{"-upgrade", "-upgrade", "-backend=false", "-lockfile=readonly"} {
		if g.chance(12) {
			args = append(args, flag)
		}
	}
	g.compare(eitherWay, args)
}
