package runner

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// launcher starts a job's clients: for the user's command, or to ask them something.
// retries.go has how it runs one again.
type launcher struct {
	runClient   func(context.Context, client.Call) (exit int, err error)
	interrupted func() bool
	// scratch makes a private folder.
	scratch func() (dir string, err error)
}

func (l launcher) launch(ctx context.Context, j *job, phase string, call client.Call) error {
	return l.step(ctx, j, phase, call, l.runClient)
}

// query runs a command that only reads, and returns its output, which goes in no log.
func (l launcher) query(ctx context.Context, j *job, env client.Env, words []string, operands ...string) ([]byte, error) {
	asked, _ := client.ParseArgs(words, nil) // only -chdir and the environment can make that fail
	if j.client.TakesVariables(asked) {
		words = slices.Concat(words, j.variableFlags())
	}
	call := j.ownCall(append(words, operands...)...)
	call.Env = env.WithoutArgs()
	return l.queryWith(ctx, j, call, words[0])
}

// queryWith is query for a call that is ready made. name is its command's.
func (l launcher) queryWith(ctx context.Context, j *job, call client.Call, name string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	call.Stdout, call.Stderr = &stdout, &stderr
	err := l.step(ctx, j, "inspect", call, func(ctx context.Context, call client.Call) (int, error) {
		stdout.Reset() // of an attempt that failed
		stderr.Reset()
		return l.runClient(ctx, call)
	})
	if err != nil {
		// This must not pass for an exitError: the user has not seen what the client said.
		return nil, fmt.Errorf("%s %s: %s\n%s", j.client.Name(), name, err.Error(), strings.TrimSpace(transcript.Plain(stderr.String())))
	}
	return stdout.Bytes(), nil
}

// inspect is the one place where a job's plan is shown.
func (l launcher) inspect(ctx context.Context, j *job, file string) (shownPlan, error) {
	raw, err := l.query(ctx, j, j.env, []string{"show", "-json"}, file)
	if err != nil {
		return shownPlan{}, err
	}
	plan, err := transcript.ReadPlan(raw)
	return shownPlan{Plan: plan, file: file, JSON: raw}, err
}

// showOnce inspects a plan file when that is first needed.
func (l launcher) showOnce(ctx context.Context, j *job, file string) func() (shownPlan, error) {
	return sync.OnceValues(func() (shownPlan, error) { return l.inspect(ctx, j, file) })
}

// withPlanFile gives use a path for a plan that is not to be kept, in a private folder of its own.
func (l launcher) withPlanFile(use func(file string) error) error {
	dir, err := l.scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(filepath.Join(dir, "tfplan"))
}
