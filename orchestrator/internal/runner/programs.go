package runner

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// lingering is how long the output of a program that has ended is still read. A
// hook may leave a tunnel running, which holds its streams open.
const lingering = 2 * time.Second

// programs runs the user's own programs for a job: its hooks, which are in hooks.go, and the command of "each".
type programs struct {
	root    string // the estate's
	outDir  *outDir
	stdin   io.Reader
	execute func(context.Context, *exec.Cmd) (exit int, err error)
}

// each runs the user's own program in a job's unit. It is never retried, since nobody knows what it changes.
func (p programs) each(ctx context.Context, j *job) error {
	call := j.out.connect(client.Call{Dir: j.target.Unit.Dir, Args: j.args, Env: p.programEnv(j)}, false)
	return j.phase(filepath.Base(j.args[0]), func() (int, error) { return p.runProgram(ctx, call.Dir, call) })
}

// programEnv is the job's environment, with what a hook or the program of "each" may want to know.
func (p programs) programEnv(j *job) client.Env {
	plan, planJSON := j.given.file, ""
	if p.outDir.savesPlans() {
		plan = p.outDir.folder.Path(j.target)
	}
	if j.command.is("plan") && j.jsonDir != "" {
		// A hook starts in its unit. With no working folder, no plan is written either.
		planJSON, _ = filepath.Abs(j.jsonDir.Path(j.target))
	}
	return slices.Concat(j.env, client.Env{
		"PWD=" + j.target.Unit.Dir,
		"TFCACHE_ESTATE=" + p.root,
		"TFCACHE_UNIT=" + j.target.Unit.Name,
		"TFCACHE_ENVIRONMENT=" + j.result.Environment,
		"TFCACHE_WORKSPACE=" + j.workspace(),
		"TFCACHE_COMMAND=" + j.command.Name(),
		"TFCACHE_PLAN=" + plan,
		"TFCACHE_PLAN_JSON=" + planJSON,
	})
}

// runProgram runs a call whose first argument is the program. A relative path to that starts from base.
func (p programs) runProgram(ctx context.Context, base string, call client.Call) (exit int, err error) {
	path, err := process.LookPath(call.Args[0], client.Env(call.Env).Get("PATH"), base)
	if err != nil && strings.Contains(call.Args[0], "/") && !filepath.IsAbs(call.Args[0]) {
		return 1, fmt.Errorf("%w (the path starts from %s)", err, base)
	} else if err != nil {
		return 1, err
	}
	cmd := exec.Command(path, call.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = call.Dir, call.Env, lingering
	cmd.Stdin, cmd.Stdout, cmd.Stderr = call.Stdin, call.Stdout, call.Stderr
	return p.execute(ctx, cmd)
}
