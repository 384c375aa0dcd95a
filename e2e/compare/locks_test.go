package compare_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// keep picks the hashes of an entry, from all that the client records here.
type keep func(all []string) []string

const (
	foreignTree    = "h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	foreignArchive = "zh:0000000000000000000000000000000000000000000000000000000000000000"
)

func scheme(all []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(hash string) bool { return !strings.HasPrefix(hash, prefix) })
}

func complete(all []string) []string      { return all }
func noHashes([]string) []string          { return nil }
func treeOnly(all []string) []string      { return scheme(all, "h1:") }
func archivesOnly(all []string) []string  { return scheme(all, "zh:") }
func fromMac(all []string) []string       { return append([]string{foreignTree}, scheme(all, "zh:")...) }
func fromMacsMirror([]string) []string    { return []string{foreignTree} }
func wrong([]string) []string             { return []string{foreignTree, foreignArchive} }
func unknownScheme(all []string) []string { return append([]string{"h9:future"}, all...) }

var hashInLock = regexp.MustCompile(`(h1|zh):[^"]+`)

// entry returns a lock file's block. The hashes come from the client itself.
func (p *trio) entry(address, version, constraints string, hashes keep) string {
	p.t.Helper()
	if strings.Count(address, "/") == 1 {
		address = p.client.Host + "/" + address
	}
	all, _ := p.hashes.LoadOrStore(address+version, sync.OnceValue(func() []string {
		s := &side{dir: testbed.TempDir(p.t)}
		p.writeIn(s, "main.tf", testbed.Requires(address+" "+version))
		_, _ = p.start(s, false, "init")
		text, _ := os.ReadFile(filepath.Join(s.dir, lockName))
		return hashInLock.FindAllString(string(text), -1)
	}))
	known := all.(func() []string)()
	if len(known) == 0 {
		p.t.Fatalf("the client cannot lock %s %s", address, version)
	}
	block := fmt.Sprintf("\nprovider %q {\n  version     = %q\n", address, version)
	if constraints != "" {
		block += fmt.Sprintf("  constraints = %q\n", constraints)
	}
	if kept := hashes(known); len(kept) > 0 {
		block += "  hashes = [\n    \"" + strings.Join(kept, "\",\n    \"") + "\",\n  ]\n"
	}
	return block + "}\n"
}

// lock writes a lock file whose header shows whether it was rewritten.
func (p *trio) lock(entries ...string) {
	p.write(lockName, "# Written by the test.\n", strings.Join(entries, ""))
}

// gadget is a unit that allows several versions of acme/gadget, and has locked an old one.
func (p *trio) gadget(hashes keep) {
	p.needs("acme/gadget >= 1.0.0")
	p.lock(p.entry("acme/gadget", "1.9.0", ">= 1.0.0", hashes))
}

func TestInvisibleForEveryLockFile(t *testing.T) {
	succeeds := func(hashes keep) func(*trio) {
		return func(p *trio) {
			p.gadget(hashes)
			p.succeeds(inOne)
			p.linked(true, "{host}/acme/gadget/1.9.0")
		}
	}
	broken := func(edit func(string) string) func(*trio) {
		return func(p *trio) {
			p.needs("acme/gadget >= 1.0.0")
			p.write(lockName, edit(p.entry("acme/gadget", "1.9.0", ">= 1.0.0", complete)))
			p.fails(ordinary("the lock file cannot be read"))
		}
	}
	replace := func(old, with string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, with, 1) }
	}
	situations{
		"absent": func(p *trio) {
			p.needs("acme/gadget ~> 1.0", "hashicorp/null", "hashicorp/random >= 3")
			p.succeeds(inOne)
			p.linked(true, "{host}/acme/gadget/1.10.0")
		},
		"empty":               func(p *trio) { p.needs("acme/gadget"); p.write(lockName); p.succeeds(inOne) },
		"complete":            succeeds(complete),
		"no hashes":           succeeds(noHashes),
		"h1 only":             succeeds(treeOnly),
		"zh only":             succeeds(archivesOnly),
		"made on a Mac":       succeeds(fromMac),
		"unknown scheme":      succeeds(unknownScheme),
		"from a Mac's mirror": func(p *trio) { p.gadget(fromMacsMirror); p.fails(ordinary("")) },
		"wrong hashes":        func(p *trio) { p.gadget(wrong); p.fails(ordinary("")) },
		"one entry of two wrong": func(p *trio) {
			p.needs("acme/gadget", "hashicorp/null")
			p.lock(p.entry("acme/gadget", "1.9.0", "", wrong), p.entry("hashicorp/null", "3.2.0", "", complete))
			p.fails(ordinary(""))
		},
		"partial": func(p *trio) {
			p.gadget(complete)
			p.needs("acme/gadget >= 1.2.0", "hashicorp/null")
			p.succeeds(inOne)
		},
		"stale entry": func(p *trio) {
			p.needs("acme/gadget")
			p.lock(p.entry("acme/gadget", "1.9.0", ">= 1.0.0", complete), p.entry("hashicorp/null", "3.2.0", "", complete))
			p.succeeds(inOne)
		},
		"every entry stale": func(p *trio) { p.gadget(complete); p.needs(); p.succeeds(inOne) },
		"stale constraints": func(p *trio) { p.gadget(complete); p.needs("acme/gadget < 2"); p.succeeds(inOne) },
		"version breaks a constraint": func(p *trio) {
			p.gadget(complete)
			p.needs("acme/gadget >= 1.10")
			p.fails(ordinary("does not meet"))
			p.succeeds(inOne, "-upgrade")
		},
		"prerelease that nothing names": func(p *trio) {
			p.needs("acme/gadget")
			p.lock(p.entry("acme/gadget", "2.0.0-beta1", "", complete))
			p.fails(ordinary("does not meet"))
		},
		"version that never was": func(p *trio) {
			p.needs("acme/gadget")
			p.lock("provider \"{host}/acme/gadget\" {\n  version = \"1.5.0\"\n}\n")
			p.fails(ordinary("not on offer"))
		},
		"Terraform's entry": func(p *trio) {
			p.needs("hashicorp/null")
			p.lock(p.entry("registry.terraform.io/hashicorp/null", "3.2.0", "", complete))
			p.succeeds(p.byClient(ordinary("its own registry"), inOne))
		},
		"OpenTofu's entry": func(p *trio) {
			p.needs("hashicorp/null")
			p.lock(p.entry("registry.opentofu.org/hashicorp/null", "3.2.0", "", complete))
			p.succeeds(inOne)
		},
		"CRLF, a mark and comments": func(p *trio) {
			p.needs("acme/gadget")
			p.write(lockName, "\ufeff/* ours */", strings.ReplaceAll(p.entry("acme/gadget", "1.9.0", "", complete), "\n", " \r\n"))
			p.succeeds(inOne)
			p.needs("acme/gadget", "hashicorp/null")
			p.succeeds(inOne)
		},
		"private mode": func(p *trio) {
			p.gadget(fromMac)
			p.each(func(unit string) error { return os.Chmod(filepath.Join(unit, lockName), 0o600) })
			p.succeeds(inOne)
		},
		"a link": func(p *trio) {
			p.needs("acme/gadget")
			p.write("../shared.lock.hcl", p.entry("acme/gadget", "1.9.0", "", fromMac))
			p.each(func(unit string) error { return os.Symlink("../shared.lock.hcl", filepath.Join(unit, lockName)) })
			p.succeeds(ordinary("the lock file is a link"))
		},
		"merge conflict":     broken(func(text string) string { return "<<<<<<< HEAD\n" + text }),
		"cut short":          broken(func(text string) string { return text[:len(text)/2] }),
		"entry twice":        broken(func(text string) string { return text + text }),
		"address in capital": broken(replace("acme", "ACME")),
		"short version":      broken(replace(`"1.9.0"`, `"1.9"`)),
		"short constraint":   broken(replace(`">= 1.0.0"`, `">=1"`)),
	}.run(t)
}

// never is later than every release.
const never = 1000

// since expects the given way from OpenTofu 1.openTofu and Terraform
// 1.terraform on, and that an earlier client refuses the situation.
func (p *trio) since(openTofu, terraform int, expected way) way {
	if p.client.Since(openTofu, terraform) {
		return expected
	}
	return failing
}

// byClient picks what to expect of OpenTofu or of Terraform.
func (p *trio) byClient(openTofu, terraform way) way {
	if p.client.OpenTofu {
		return openTofu
	}
	return terraform
}
