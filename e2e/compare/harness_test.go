// Package compare_test proves that tfcache is invisible. Each situation is set
// up three times and initialised by the client alone, by tfcache, and by
// tfcache with the fast init off. All three must end alike.
//
// COMPARE_CLIENT=/path/to/tofu runs the suite on that client in place of the
// pinned ones.
package compare_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
)

const lockName = ".terraform.lock.hcl"

// way is how tfcache is expected to get there.
type way struct {
	fast    bool
	clients int    // how many client processes the fast init takes; 0 for any number
	reason  string // part of the reason for the ordinary init
	either  bool
}

var (
	inOne     = way{fast: true, clients: 1}
	inTwo     = way{fast: true, clients: 2}
	fast      = way{fast: true}
	eitherWay = way{either: true}
)

func ordinary(reason string) way { return way{reason: reason} }

// failing is the way of an init that the client itself refuses.
var failing = ordinary("init exited with 1")

// world is one client with a registry and a cache, which situations share.
type world struct {
	bed    *testbed.Bed
	client testbed.Client
	hashes sync.Map // of a package's name to a function that gives its hashes
}

type situations map[string]func(*trio)

// run plays every situation on every client.
func (all situations) run(t *testing.T) {
	t.Parallel()
	testbed.EachComparedClient(t, func(t *testing.T, client testbed.Client) {
		w := &world{bed: newBed(t), client: client}
		for name, play := range all {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				play(newTrio(t, w))
			})
		}
	})
}

func newBed(t *testing.T) *testbed.Bed {
	bed := testbed.New(t)
	bed.Registry.SendPackages(true)
	return bed
}

// trio is one situation, three times over.
type trio struct {
	*world
	t     *testing.T
	sides []*side // the first is the client alone
	// byExec goes through "tfcache exec", for a folder that is not a unit.
	byExec bool
}

type side struct {
	name  string
	dir   string
	env   []string
	flags []string
}

func newTrio(t *testing.T, w *world) *trio {
	top := testbed.TempDir(t)
	p := &trio{world: w, t: t}
	for _, name := range []string{"alone", "tfcache", "ordinary"} {
		s := &side{name: name, dir: filepath.Join(top, name, "unit")}
		testbed.Must(t, os.MkdirAll(s.dir, 0o755))
		p.sides = append(p.sides, s)
	}
	p.sides[2].flags = []string{"--fast-init=false"}
	return p
}

// isolate gives the situation a registry and a cache that it may change.
func (p *trio) isolate() { p.world = &world{bed: newBed(p.t), client: p.client} }

// expand fills in {host}, the client's registry, and {top}, the folder above the unit.
func (p *trio) expand(s *side, text string) string {
	return strings.NewReplacer("{host}", p.client.Host, "{top}", filepath.Dir(s.dir)).Replace(text)
}

func (p *trio) each(do func(unit string) error) {
	p.t.Helper()
	for _, s := range p.sides {
		testbed.Must(p.t, do(s.dir))
	}
}

func (p *trio) write(name string, texts ...string) {
	p.t.Helper()
	for _, s := range p.sides {
		p.writeIn(s, name, strings.Join(texts, ""))
	}
}

func (p *trio) writeIn(s *side, name, text string) {
	path := filepath.Join(s.dir, p.expand(s, name))
	testbed.Must(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(p.t, os.WriteFile(path, []byte(p.expand(s, text)), 0o644))
}

func (p *trio) remove(name string) {
	p.each(func(unit string) error { return os.RemoveAll(filepath.Join(unit, name)) })
}

// needs writes a main.tf with a backend and these providers.
func (p *trio) needs(providers ...string) {
	p.write("main.tf", testbed.LocalBackend, testbed.Requires(providers...))
}

func (p *trio) setenv(entries ...string) {
	for _, s := range p.sides {
		s.env = append(s.env, entries...)
	}
}

func (p *trio) cliConfig(text string) {
	p.write("../cli.tfrc", text)
	p.setenv("TF_CLI_CONFIG_FILE={top}/cli.tfrc")
}

func (p *trio) tfcacheFlags(flags ...string) {
	for _, s := range p.sides[1:] {
		s.flags = append(s.flags, flags...)
	}
}

// start runs the client on one side, and returns the exit code and all output.
func (p *trio) start(s *side, through bool, args ...string) (int, string) {
	program := p.client.Path
	args = slices.Clone(args)
	for i := range args {
		args[i] = p.expand(s, args[i])
	}
	if through {
		before := slices.Concat([]string{"run", "--tf-path", program, "--log-level", "debug", "--log-format", "json"}, s.flags, []string{"--"})
		if p.byExec {
			before = append(before, filepath.Base(program))
			before[0] = "exec"
		}
		program, args = testbed.Tfcache(p.t), append(before, args...)
	}
	command := p.bed.In(s.dir).Command(program, args...)
	command.Env = slices.Clone(command.Env)
	for _, entry := range s.env {
		command.Env = append(command.Env, p.expand(s, entry))
	}
	result := testbed.Start(p.t, command).Wait()
	return result.Exit, result.Stdout + "\n" + result.Stderr // a prompt ends no line
}

// before runs the client alone on all sides, to set the scene.
func (p *trio) before(args ...string) {
	p.t.Helper()
	for _, s := range p.sides {
		if exit, output := p.start(s, false, args...); exit != 0 {
			p.t.Fatalf("setting up, %q failed:\n%s", args, output)
		}
	}
}

// succeeds and fails run an init, compare the sides, and check how tfcache went about it.
func (p *trio) succeeds(expected way, flags ...string) {
	p.t.Helper()
	if exit, output := p.compare(expected, append([]string{"init"}, flags...)); exit != 0 {
		p.t.Fatalf("the situation is meant to succeed:\n%s", output)
	}
}

func (p *trio) fails(expected way, flags ...string) {
	p.t.Helper()
	if exit, output := p.compare(expected, append([]string{"init"}, flags...)); exit == 0 {
		p.t.Fatalf("the situation is meant to fail:\n%s", output)
	}
}

// keptWarnings must be printed as often as the client alone prints them. The
// fast init provokes the first, from Terraform 1.16.
var keptWarnings = []string{"Unmanaged providers are in effect", deprecatedVersion, "To see the full warning notes"}

const deprecatedVersion = "Version constraints inside provider configuration blocks are deprecated"

func (p *trio) compare(expected way, args []string) (exit int, output string) {
	p.t.Helper()
	if !expected.fast && !expected.either {
		p.sides = p.sides[:2] // the third would only do the same again
	}
	exit, output = p.start(p.sides[0], false, args...)
	want := p.outcome(p.sides[0], exit)
	for i, s := range p.sides[1:] {
		gotExit, gotOutput := p.start(s, true, args...)
		if diff := cmp.Diff(want, p.outcome(s, gotExit)); diff != "" {
			p.t.Fatalf("%q differs (-alone +%s):\n%s\n--- alone\n%s\n--- %s\n%s", args, s.name, diff, output, s.name, gotOutput)
		}
		for _, warning := range keptWarnings {
			if strings.Count(output, warning) != strings.Count(gotOutput, warning) {
				p.t.Fatalf("%q differs in the warning %q:\n--- alone\n%s\n--- %s\n%s", args, warning, output, s.name, gotOutput)
			}
		}
		if i > 0 {
			continue
		}
		if took := wayIn(gotOutput); !expected.either && (took.either || took.fast != expected.fast ||
			!strings.Contains(took.reason, expected.reason) || expected.clients != 0 && took.clients != expected.clients) {
			p.t.Fatalf("%q took %+v, want %+v:\n%s", args, took, expected, gotOutput)
		}
	}
	return exit, output
}

// wayIn reads the debug log. It is "either" if the log does not say.
func wayIn(output string) way {
	for line := range strings.Lines(output) {
		var entry struct {
			Msg, Reason string
			Clients     int
		}
		if json.Unmarshal([]byte(line), &entry) == nil && (entry.Msg == "fast init" || entry.Msg == "ordinary init") {
			return way{fast: entry.Msg == "fast init", clients: entry.Clients, reason: entry.Reason}
		}
	}
	return eitherWay
}

// outcome is all that an init leaves.
type outcome struct {
	Exit     int
	Locks    map[string]string // every lock file's mode and bytes
	Programs map[string]string // every installed file's hash, and whether it can run
	Backends map[string]string
	States   map[string]string // every state's resources, and the selected workspace
	Modules  map[string][]string
}

var (
	inSlot     = regexp.MustCompile(`/providers/[^/]+/[^/]+/[^/]+/[^/]+/[a-z0-9]+_[a-z0-9]+$`)
	moduleKeys = regexp.MustCompile(`\{"Key"[^}]*\}`)
)

func (p *trio) outcome(s *side, exit int) outcome {
	o := outcome{exit, map[string]string{}, map[string]string{}, map[string]string{}, map[string]string{}, map[string][]string{}}
	top := filepath.Dir(s.dir)
	testbed.Must(p.t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(path, top)
		text, _ := os.ReadFile(path)
		switch {
		case entry.Name() == lockName:
			info, err := entry.Info()
			o.Locks[name] = fmt.Sprintf("%v\n%s", info.Mode(), text)
			return err
		case entry.Name() == "modules.json":
			o.Modules[name] = slices.Sorted(slices.Values(moduleKeys.FindAllString(strings.ReplaceAll(string(text), top, ""), -1)))
		case entry.Name() == "environment":
			o.States[name] = string(text)
		case entry.Name() == "terraform.tfstate", filepath.Ext(name) == ".state":
			var state struct {
				Backend   json.RawMessage
				Resources []struct{ Type, Name, Provider string }
			}
			_ = json.Unmarshal(text, &state) // a situation may have broken it
			o.Backends[name] = strings.ReplaceAll(string(state.Backend), top, "")
			o.States[name] = fmt.Sprint(state.Resources)
		case inSlot.MatchString(path):
			return programsIn(path, name, o.Programs)
		}
		return nil
	}))
	return o
}

func programsIn(dir, name string, programs map[string]string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, file))
		programs[name+"/"+file] = fmt.Sprintf("%x executable=%v", sha256.Sum256(text), info.Mode()&0o100 != 0)
		return err
	})
}

// linked checks what kind of folder tfcache left for a package.
func (p *trio) linked(want bool, folder string) {
	p.t.Helper()
	for _, s := range p.sides[1:] {
		found, _ := filepath.Glob(filepath.Join(s.dir, ".terraform/providers", p.expand(s, folder), "*_*[^k]"))
		if len(found) != 1 {
			p.t.Fatalf("%s has %v for %s", s.name, found, folder)
		}
		if target, _ := os.Readlink(found[0]); strings.HasPrefix(target, p.bed.CacheDir) != want {
			p.t.Errorf("%s: %s leads to %q", s.name, found[0], target)
		}
	}
}
