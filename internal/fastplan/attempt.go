package fastplan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/tfcache/tfcache/internal/fastplan/holdback"
	"github.com/tfcache/tfcache/internal/fastplan/proxy"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// attempt runs the client once behind the proxy, with stubs for the types that
// are not in keep. If it returns a fault, the user has seen only progress, and
// the command should run again.
func (p *Plan) attempt(ctx context.Context, scratch string, output *holdback.Output, keep schema.Types) (exit int, err error) {
	run, err := output.Begin()
	if err != nil {
		return 1, fault{err}
	}
	defer run.Close()
	providers, err := attach(ctx, p, scratch, keep, run.Mute)
	if err != nil {
		return 1, fault{err}
	}
	defer providers.close()
	undo := p.watchOutputFiles()

	// The client gets no input, so that all of it is still there for a second run.
	call := p.call
	call.Env = client.Env(call.Env).With(client.ReattachVariable, providers.reattach)
	call.Stdin, call.Stdout, call.Stderr = nil, run.Stdout, run.Stderr
	defer context.AfterFunc(ctx, run.PassThrough)() // Nothing runs again after an interrupt.
	if exit, err = p.planner.Launch(ctx, call); err != nil {
		return exit, err
	}

	reason := errors.Join(providers.fault(), run.End())
	if reason == nil && ctx.Err() == nil {
		reason = p.doubtResult(ctx, exit, run, providers)
	}
	if reason != nil {
		undo()
		// After an interrupt there is no second run, so a failure must be seen: it may tell of a lock.
		if exit == 0 || ctx.Err() == nil {
			providers.abort()
			return 1, fault{reason}
		}
	}
	p.log.Debug("fast "+p.args.Command, zap.Bool("stubs", keep != nil))
	err = run.Release()
	if crashes := providers.close(); exit != 0 && p.verdict.PrintsCrashes {
		err = errors.Join(err, write(p.call.Stderr, crashes))
	}
	if err != nil {
		return 1, err
	}
	return exit, nil
}

// address matches the parts of a dotted name but its last, as in "module.net.aws_vpc.main".
var address = regexp.MustCompile(`((?:[\w-]+\.)+)[\pL_]`)

// doubtResult looks for the faults that no call to a provider reveals.
func (p *Plan) doubtResult(ctx context.Context, exit int, run *holdback.Run, providers *attachment) (reason error) {
	if exit == 0 && p.args.Command != "plan" {
		return nil
	}
	locked := false
	run.Lines(func(raw []byte) {
		switch line := transcript.Plain(string(raw)); {
		case strings.HasPrefix(line, "  Enter a value:") && p.call.Stdin != nil:
			reason = errors.New("the client has a question")
		case exit != 1:
		case strings.Contains(line, "Error acquiring the state lock"):
			locked = true
		case strings.Contains(line, "Reattachment process not found"):
			reason = errors.New("the client cannot reach the proxy")
		default:
			// A plan that fails early skips some of the state, and then warns of what it cannot decode there.
			for _, found := range address.FindAllStringSubmatch(line, -1) {
				parts := strings.Split(found[1], ".")
				if at := slices.IndexFunc(parts, providers.stubbed); at >= 0 {
					reason = proxy.StubbedError{Type: parts[at]}
				}
			}
		}
	})
	switch {
	case reason != nil || exit != 1 || locked:
		return reason
	case !providers.wereReached() && isTerminal(p.call):
		return errors.New("the client failed early, perhaps because its backend wanted to ask for credentials")
	}
	if provider, stale := providers.staleSchema(ctx); stale {
		return fmt.Errorf("the schema of %s has changed since it was stored", provider)
	}
	return nil
}

func isTerminal(call client.Call) bool {
	stdin, isFile := call.Stdin.(*os.File)
	return isFile && term.IsTerminal(int(stdin.Fd()))
}

// watchOutputFiles returns a function that removes the files which the client has
// written since. A second run refuses to write over generated configuration, and
// may fail before it has replaced a plan that must not be used.
func (c command) watchOutputFiles() (undo func()) {
	before := map[string]os.FileInfo{}
	for _, flag := range outputFlags {
		if file := c.args.Value(flag); file != "" {
			before[c.path(file)], _ = os.Stat(c.path(file))
		}
	}
	return func() {
		for path, old := range before {
			if now, err := os.Stat(path); err == nil && (old == nil || !now.ModTime().Equal(old.ModTime())) {
				_ = os.Remove(path)
			}
		}
	}
}
