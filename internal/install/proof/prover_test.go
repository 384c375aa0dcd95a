package proof

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// oneCheck runs one init, which keeps these tests quick and their counts plain.
const oneCheck = "skips attached providers"

// rig is a script in front of a real client, and a folder for verdicts.
type rig struct {
	t      *testing.T
	dir    string
	client *client.Client
}

// newRig's script counts its inits. Its own lines find the rig's folder in $rig.
func newRig(t *testing.T, lines string) *rig {
	r := &rig{t: t, dir: testbed.TempDir(t)}
	r.client = wrapped(t, testbed.Clients(t)[0].Path, fmt.Sprintf("rig=%q\necho init >> \"$rig/inits\"\n%s", r.dir, lines))
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, text string) {
	testbed.Must(r.t, os.WriteFile(r.path(name), []byte(text), 0o644))
}

// process is a prover that shares only the folder of verdicts with the others.
func (r *rig) process(options Options, names ...string) *Prover {
	options.Verdicts = atomicfile.Folder{Dir: r.dir}
	return newProver(r.t, options, append(names, oneCheck)...)
}

func (r *rig) expect(p *Prover, fast bool, inits int) {
	r.t.Helper()
	if proven := p.Proven(r.t.Context(), r.client); proven.Quirks.SkipsAttached != fast {
		r.t.Errorf("the fast init is allowed: %t, want %t", !fast, fast)
	}
	text, _ := os.ReadFile(r.path("inits"))
	if got := strings.Count(string(text), "\n"); got != inits {
		r.t.Errorf("the client has run %d times, want %d", got, inits)
	}
}

func TestUnitsAndProcessesProveAClientOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	var group sync.WaitGroup
	for range 3 {
		p := r.process(Options{})
		for range 4 {
			group.Go(func() { r.expect(p, true, 1) })
		}
	}
	group.Wait()
	r.expect(r.process(Options{}), true, 1)
}

func TestAKnownReleaseIsNotProved(t *testing.T) {
	t.Parallel()
	r := newRig(t, "exit 1")
	r.client.Known, r.client.Quirks.SkipsAttached = true, true
	r.expect(r.process(Options{}), true, 0)
}

func TestAFailureIsRememberedUntilItIsRetried(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[ -e "$rig/mended" ] || unset TF_REATTACH_PROVIDERS`)
	r.expect(r.process(Options{}), false, 2)
	r.write("mended", "")
	r.expect(r.process(Options{}), false, 2)
	r.expect(r.process(Options{RetryFailed: true}), true, 3)
	r.expect(r.process(Options{RetryFailed: true}), true, 3)
}

func TestAVerdictHoldsOnlyForTheSameProgramAndChecks(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.expect(r.process(Options{}), true, 1)

	script, err := os.ReadFile(r.client.Path)
	testbed.Must(t, err)
	testbed.WriteProgram(t, r.client.Path, string(script)+"# edited\n")
	r.expect(r.process(Options{}), true, 2)

	r.expect(r.process(Options{}, "variables before init"), true, 4)

	verdicts, _ := filepath.Glob(r.path("verdict-*"))
	for _, path := range verdicts {
		r.write(filepath.Base(path), `{"quirks": {"skips_att`)
	}
	r.expect(r.process(Options{}), true, 5)
}

// Two builds can share a version, and a shim's own file stays the same.
func TestBehindAShimTheVerdictIsForTheProgramThatItStarts(t *testing.T) {
	t.Parallel()
	dir, tofu := testbed.TempDir(t), testbed.Clients(t)[0].Path
	program, err := os.ReadFile(tofu)
	testbed.Must(t, err)
	testbed.WriteProgram(t, filepath.Join(dir, "rebuilt"), string(program))
	selected := filepath.Join(dir, "selected")
	testbed.Must(t, os.Symlink(tofu, selected))
	r := &rig{t: t, dir: dir, client: wrapped(t, selected, fmt.Sprintf("echo init >> %q/inits", dir))}
	r.expect(r.process(Options{}), true, 1)
	testbed.Must(t, errors.Join(os.Remove(selected), os.Symlink("rebuilt", selected)))
	r.expect(r.process(Options{}), true, 2)
}

func TestPassingTroubleIsNotRemembered(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]struct {
		script  string
		options Options
		limit   time.Duration
	}{
		"the client is killed":       {script: "kill -KILL $$"},
		"the client finds no space":  {script: `printf 'Error: write x: no space left\n on device\n' >&2; exit 1`},
		"the client hangs":           {script: "exec sleep 600", limit: 2 * time.Second},
		"there is no scratch folder": {options: Options{Scratch: func() (string, error) { return "", errors.New("the disk is full") }}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, `[ -e "$rig/over" ] || { :; `+trouble.script+"\n}")
			p := r.process(trouble.options)
			p.limit = cmp.Or(trouble.limit, p.limit)
			if verdict, err := p.Verdict(t.Context(), r.client); err == nil {
				t.Errorf("there is a verdict: %+v", verdict)
			}
			r.write("inits", "")
			r.expect(p, false, 0)
			r.write("over", "")
			r.expect(r.process(Options{}), true, 1)
		})
	}
}

func TestAnInterruptedProofIsNotRemembered(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[ -e "$rig/over" ] || exec sleep 600`)
	p := r.process(Options{})
	p.Start(r.client)
	testbed.Until(t, "the client runs", func() bool { text, _ := os.ReadFile(r.path("inits")); return len(text) > 0 })
	p.Close()
	if _, err := p.Verdict(t.Context(), r.client); !errors.Is(err, flight.ErrStopped) {
		t.Errorf("the proof ended with %v", err)
	}
	r.write("over", "")
	r.expect(r.process(Options{}), true, 2)
}

func TestAFailureThatDoesNotComeAgainIsNone(t *testing.T) {
	t.Parallel()
	r := newRig(t, `mkdir "$rig/once" 2>/dev/null && exit 1`)
	r.expect(r.process(Options{}), true, 2)
}
