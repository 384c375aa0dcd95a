//go:build linux

// Package faults kills tfcache at random moments, and checks what is left.
//
// The short form runs by default. The full one is
//
//	go test ./e2e/faults -timeout 60m -kills 200
//
// and -seed repeats a run's choices, though not its timing.
package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

var (
	kills = flag.Int("kills", 16, "how many times in all to kill tfcache at work")
	seed  = flag.Uint64("seed", 1, "the seed for the moments of the kills")
)

const (
	lockFile = ".terraform.lock.hcl"
	// Another attempt follows one whose work ended before its moment came.
	attemptsPerKill = 20
)

// world is an estate of two units, and a cache on disk or in front of a bucket.
type world struct {
	t *testing.T
	*testbed.Bed
	store  store
	random *rand.Rand
	lock   string // what a plain init writes
}

// victim sets the scene and starts some work. done is closed when that has
// ended by itself.
type victim func(w *world) (process *testbed.Process, done <-chan struct{})

func TestNeverStuckAfterAKill(t *testing.T) {
	victims := []struct {
		name  string
		start victim
	}{{"run", startRun}, {"serve", startServe}, {"import", startImport}, {"prune", startPrune}}
	stores := []struct {
		name string
		open func(*testing.T) store
	}{{"disk", onDisk}, {"minio", onMinIO}}
	each := max(1, *kills/len(victims)/len(stores))
	for i, s := range stores {
		for j, v := range victims {
			t.Run(s.name+"/"+v.name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, s.open(t), rand.New(rand.NewPCG(*seed, uint64(i*len(victims)+j))))
				w.killRepeatedly(each, v.start)
			})
		}
	}
}

func newWorld(t *testing.T, s store, random *rand.Rand) *world {
	w := &world{t: t, Bed: testbed.New(t), store: s, random: random}
	testbed.Must(t, w.Registry.Publish(standin.Provider{Address: "acme/spare", Version: "1.0.0", Program: testbed.Widget(t)}))
	text := testbed.LocalBackend + testbed.Requires("acme/widget 1.2.0", "acme/spare") +
		"resource \"widget_thing\" \"it\" {\n  name = \"it\"\n}\n"
	for _, dir := range []string{"plain", "estate/a", "estate/b"} {
		w.Write(dir+"/main.tf", text)
	}
	w.In("plain").OK("tofu", "init")
	w.lock = w.Read("plain/" + lockFile)
	w.OK("tfcache", "export", "bundle.tar", "--dir", "estate")
	w.Shell = w.With("TFCACHE_DIR=" + w.Path("estate"))
	return w
}

// killRepeatedly spreads its kills over the time that the work takes, which it
// learns from the attempts that end first.
func (w *world) killRepeatedly(times int, start victim) {
	span := time.Hour
	for killed, attempt := 0, 0; killed < times; attempt++ {
		if attempt > times*attemptsPerKill {
			w.t.Fatalf("only %d of %d attempts were killed at work", killed, attempt)
		}
		w.empty()
		process, done := start(w)
		began, delay := time.Now(), span
		if attempt > 0 {
			// One moment from each slice, so that a few kills still cover every phase.
			delay = time.Duration((float64(killed) + w.random.Float64()) / float64(times) * float64(span))
		}
		select {
		case <-done:
			span = time.Since(began)
			_ = process.Kill() // a server is still there
			if result := process.Wait(); result.Exit > 0 {
				w.t.Fatal(result)
			}
			w.settle()
			continue
		case <-time.After(delay):
		}
		_ = process.Kill() // it may just have ended
		if process.Wait().Exit == -1 {
			killed++
			w.t.Logf("seed %d: killed after %v of about %v", *seed, delay, span)
		}
		<-done
		w.settle()
		w.checkRecovery()
	}
}

// empty makes the next work start cold.
func (w *world) empty() {
	w.Shell = w.With(w.store()...)
	testbed.Must(w.t, os.RemoveAll(w.CacheDir))
	w.forgetUnits()
}

func (w *world) forgetUnits() {
	for _, dir := range []string{"plain", "estate/a", "estate/b"} {
		for _, name := range []string{".terraform", lockFile, "terraform.tfstate"} {
			testbed.Must(w.t, os.RemoveAll(w.Path(dir+"/"+name)))
		}
	}
}

func (w *world) start(args ...string) (*testbed.Process, <-chan struct{}) {
	process := w.Start("tfcache", args...)
	return process, process.Done()
}

func startRun(w *world) (*testbed.Process, <-chan struct{}) {
	switch w.random.IntN(4) {
	case 0:
		return w.start("run", "--", "apply", "-auto-approve")
	case 1:
		return w.start("run", "--fast-init=false", "--", "init")
	case 2:
		return w.start("exec", "--", "tofu", "-chdir=estate/a", "init")
	}
	return w.start("run", "--", "init")
}

func startImport(w *world) (*testbed.Process, <-chan struct{}) {
	return w.start("import", "bundle.tar")
}

func startPrune(w *world) (*testbed.Process, <-chan struct{}) {
	w.OK("tfcache", "run", "--", "init")
	return w.start("prune", "--max-size", "0", "--force")
}

// startServe's work is a plain client's init against the cold server.
func startServe(w *world) (*testbed.Process, <-chan struct{}) {
	cert, key := w.Registry.KeyPair()
	testbed.Must(w.t, os.RemoveAll(w.Path("ready")))
	server := w.Start("tfcache", "serve", "--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key, "--ready-file", "ready")
	server.Until("the server is ready", func() bool { return w.Exists("ready") })
	config := w.Write("mirror.tfrc", w.OK("tfcache", "config", "--server", strings.TrimSpace(w.Read("ready"))).Stdout)
	client := w.In("plain").With("TF_CLI_CONFIG_FILE="+config).Start("tofu", "init")
	go func() { // spares the test the client's retries
		<-server.Done()
		_ = client.Kill()
	}()
	return server, client.Done()
}

// settle waits until no program that the victim started is left.
func (w *world) settle() {
	mark := []byte("\x00TFCACHE_CACHE_DIR=" + w.CacheDir + "\x00")
	testbed.Until(w.t, "the victim's children have ended", func() bool {
		paths, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, path := range paths {
			if env, _ := os.ReadFile(path); bytes.Contains(append([]byte{0}, env...), mark) {
				return false
			}
		}
		return true
	})
}

func (w *world) checkRecovery() {
	w.checkUnits(false)
	w.OK("tfcache", "verify")
	w.ageLeftovers()
	w.OK("tfcache", "run", "--", "plan")
	w.checkUnits(true)
	w.OK("tfcache", "verify")
	if left := w.leftovers(); len(left) > 0 {
		w.t.Fatalf("the next run did not clear %q", left)
	}
}

// checkUnits finds a half-written lock file or state.
func (w *world) checkUnits(initialised bool) {
	for _, dir := range []string{"estate/a/", "estate/b/"} {
		if (initialised || w.Exists(dir+lockFile)) && w.Read(dir+lockFile) != w.lock {
			w.t.Fatalf("%s has this lock file:\n%s", dir, w.Read(dir+lockFile))
		}
		// The client makes the file before it has anything to put in it.
		if state, _ := os.ReadFile(w.Path(dir + "terraform.tfstate")); len(state) > 0 && !json.Valid(state) {
			w.t.Fatalf("%s has this state:\n%s", dir, state)
		}
	}
}

// leftovers lists tfcache's temporary files and shims, wherever they are.
func (w *world) leftovers() (paths []string) {
	root := filepath.Dir(w.CacheDir)
	testbed.Must(w.t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		dir := filepath.Dir(path)
		if dir == filepath.Join(w.CacheDir, "v1", "local", "tmp") || strings.Contains(entry.Name(), ".tfcache-") ||
			dir == filepath.Join(root, "tmp") && strings.HasPrefix(entry.Name(), "tfcache") {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// ageLeftovers stands in for waiting: a file that was touched a moment ago may
// be a live process's, and is spared.
func (w *world) ageLeftovers() {
	then := unix.NsecToTimeval(time.Now().Add(-time.Hour).UnixNano())
	for _, left := range w.leftovers() {
		testbed.Must(w.t, filepath.WalkDir(left, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, unix.Lutimes(path, []unix.Timeval{then, then}))
		}))
	}
}

func TestKilledConfigWriteLeavesTheOldFileOrTheNew(t *testing.T) {
	t.Parallel()
	bed, random := testbed.New(t), rand.New(rand.NewPCG(*seed, 0))
	old := strings.Repeat("# A comment that makes the file slow to write.\n", 20_000)
	path := bed.Write(bed.Home+"/.tofurc", old)
	args := []string{"config", "--write", "--server", "https://tfcache.example.test"}
	began := time.Now()
	bed.OK("tfcache", args...)
	span, written := time.Since(began), bed.Read(path)
	for range *kills / 2 {
		bed.Write(path, old)
		process := bed.Start("tfcache", args...)
		delay := span/2 + time.Duration(random.Int64N(int64(span/2)))
		time.Sleep(delay)
		_ = process.Kill() // it may just have ended
		process.Wait()
		if got := bed.Read(path); got != old && got != written {
			t.Fatalf("seed %d: a kill after %v left %d bytes", *seed, delay, len(got))
		}
	}
}

func TestNeverStuckAKillInMidApplyLetsTheClientsStopInOrder(t *testing.T) {
	t.Parallel()
	w := &world{t: t, Bed: testbed.New(t)}
	units := []string{"a", "b"}
	for _, dir := range units {
		w.Write(dir+"/main.tf", testbed.LocalBackend+testbed.Requires("acme/widget 1.2.0")+fmt.Sprintf(`
			resource "widget_thing" "first" { name = "first" }
			resource "terraform_data" "sign" {
			  depends_on = [widget_thing.first]
			  provisioner "local-exec" { command = "touch begun" }
			}
			resource "widget_thing" "held" {
			  name = "held"
			  hold = %q
			}`, w.Path(dir+"/gate")))
	}
	run := w.Start("tfcache", "run", "--", "apply", "-auto-approve")
	for _, dir := range units {
		run.Until("both applies have begun", func() bool { return w.Exists(dir+"/begun") && w.Exists(dir+"/gate.waiting") })
	}
	testbed.Must(t, run.Kill())
	run.Wait()
	for _, dir := range units {
		testbed.Until(t, dir+" has been asked to stop", func() bool { return w.Exists(dir + "/gate.stopping") })
		w.Write(dir+"/gate", "")
	}
	w.settle()
	for _, dir := range units {
		if !strings.Contains(w.Read(dir+"/terraform.tfstate"), `"first"`) {
			t.Errorf("%s lost what it had made:\n%s", dir, w.Read(dir+"/terraform.tfstate"))
		}
	}
	w.OK("tfcache", "run", "--", "apply", "-auto-approve")
}
