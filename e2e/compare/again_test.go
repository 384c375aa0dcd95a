package compare_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestInvisibleAfterAnEdit(t *testing.T) {
	// after initialises a unit, edits it and initialises it again.
	after := func(edit func(*trio), expected way, flags ...string) func(*trio) {
		return func(p *trio) {
			p.needs("acme/gadget < 1.10", "hashicorp/null")
			p.succeeds(inOne)
			edit(p)
			p.compare(expected, append([]string{"init"}, flags...))
		}
	}
	needs := func(providers ...string) func(*trio) { return func(p *trio) { p.needs(providers...) } }
	relock := func(hashes keep) func(*trio) {
		return func(p *trio) { p.lock(p.entry("acme/gadget", "1.9.0", "", hashes)) }
	}
	const gadgetFolder = ".terraform/providers/{host}/acme/gadget/1.9.0/" + standin.ThisPlatform
	situations{
		"nothing":                       after(func(*trio) {}, inOne),
		"constraint loosened":           after(needs("acme/gadget", "hashicorp/null"), inOne),
		"constraint and a new provider": after(needs("acme/gadget < 2", "hashicorp/null", "hashicorp/time"), inOne),
		"constraint and one less":       after(needs("acme/gadget < 2"), inOne),
		"constraint raised":             after(needs("acme/gadget >= 1.10"), ordinary("does not meet")),
		"constraint raised, -upgrade":   after(needs("acme/gadget >= 1.10", "hashicorp/null > 1"), inOne, "-upgrade"),
		"lock file deleted":             after(func(p *trio) { p.remove(lockName) }, inOne),
		"lock file from a Mac":          after(relock(fromMac), inOne),
		"lock file with h1 only":        after(relock(treeOnly), inOne),
		"lock file without hashes":      after(relock(noHashes), inOne),
		"lock file of unknown scheme":   after(relock(unknownScheme), inOne),
		"lock file with wrong hashes":   after(relock(wrong), ordinary("")),
		"providers deleted":             after(func(p *trio) { p.remove(".terraform/providers") }, inOne),
		"module added":                  after(func(p *trio) { p.write("pet.tf", pet) }, inOne, "-upgrade"),
		"provider only in the state now": after(func(p *trio) {
			p.needs("hashicorp/null", "hashicorp/time")
			p.write("terraform.tfstate", state("{host}/acme/gadget"))
		}, inTwo),
		"lock file deleted, provider only in the state": after(func(p *trio) {
			p.needs()
			p.remove(lockName)
			p.write("terraform.tfstate", state("{host}/hashicorp/null"))
		}, inTwo),
		"module removed": func(p *trio) {
			p.needs("hashicorp/null")
			p.write("pet.tf", pet)
			p.succeeds(fast)
			p.remove("pet.tf")
			p.succeeds(inOne)
		},
		"first run without tfcache": func(p *trio) {
			p.needs("acme/gadget < 1.10")
			p.before("init")
			p.needs("acme/gadget < 2", "hashicorp/null")
			p.succeeds(inOne)
			p.linked(true, "{host}/acme/gadget/1.9.0")
		},
		"a file among the provider's": func(p *trio) {
			p.needs("acme/gadget < 1.10")
			p.before("init")
			p.write(gadgetFolder+"/notes.txt", "mine")
			p.compare(ordinary("holds other files"), []string{"init"})
		},
		"copies": func(p *trio) {
			p.tfcacheFlags("--link", "copy")
			p.needs("acme/gadget < 1.10")
			p.succeeds(inOne)
			p.needs("acme/gadget < 2", "hashicorp/null")
			p.succeeds(inOne)
			p.remove(lockName)
			p.succeeds(inOne)
			p.linked(false, "{host}/hashicorp/null/3.3.0")
		},
		"cache deleted": func(p *trio) {
			p.isolate()
			p.needs("acme/gadget < 1.10")
			p.succeeds(inOne)
			testbed.Must(p.t, os.Rename(p.bed.CacheDir, filepath.Join(p.bed.Dir, "old-cache")))
			p.needs("acme/gadget < 2", "hashicorp/null")
			p.succeeds(inOne)
		},
		"new release": func(p *trio) {
			p.isolate()
			p.needs("acme/gadget")
			p.succeeds(inOne)
			testbed.Must(p.t, p.bed.Registry.Publish(standin.Provider{Address: "acme/gadget", Version: "1.11.0"}))
			p.succeeds(inOne, "-upgrade")
			testbed.Must(p.t, p.bed.Registry.Publish(standin.Provider{Address: "acme/gadget", Version: "1.12.0"}))
			p.needs("acme/gadget 1.12.0")
			p.remove(lockName)
			p.succeeds(inOne)
		},
	}.run(t)
}
