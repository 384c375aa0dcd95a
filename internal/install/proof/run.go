package proof

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// misbehaviour is the client's own fault, and so fails a check. Any other error
// is a trouble that may pass, and is never remembered.
type misbehaviour string

func (m misbehaviour) Error() string { return string(m) }

// misbehaved returns a misbehaviour, unless the message shows that the machine
// ran short of something. A client's error reaches tfcache only as text.
func misbehaved(format string, args ...any) error {
	message := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	shortages := []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EAGAIN, syscall.EIO}
	if slices.ContainsFunc(shortages, func(errno syscall.Errno) bool { return strings.Contains(strings.ToLower(message), errno.Error()) }) {
		return errors.New(message)
	}
	return misbehaviour(message)
}

// result is how one run of the client ended.
type result struct {
	exit           int
	stdout, stderr string
}

// output is both streams as plain text.
func (r result) output() string { return transcript.Plain(r.stdout + "\n" + r.stderr) }

// failure is nil if the command succeeded.
func (r result) failure(command string) error {
	if r.exit == 0 {
		return nil
	}
	said := r.output()
	if at := strings.Index(said, "Error"); at >= 0 {
		said = said[at:]
	}
	return misbehaved("%s exited with %d: %.400s", command, r.exit, said)
}

// lacksFlag reports whether the client refused a flag as unknown. Some commands
// then print nothing but their usage.
func (r result) lacksFlag() bool {
	return r.exit != 0 && (strings.Contains(r.output(), "flag provided but not defined") || strings.Contains(r.output(), "Usage: "))
}

// run runs the client alone. It holds no real state, so it is killed when ctx ends.
func run(ctx context.Context, c *client.Client, call client.Call) (result, error) {
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, c.Path, call.Args...)
	command.Dir, command.Env, command.Stdout, command.Stderr = call.Dir, call.Env, &stdout, &stderr
	command.WaitDelay = time.Second // a wrapper's children may keep the streams open
	err := command.Run()
	ran := result{command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	// A shell reports a signal, such as the one for want of memory, as 128 plus its number.
	const signalled = 128
	switch {
	case ctx.Err() != nil:
		return ran, context.Cause(ctx)
	case ran.exit < 0 || ran.exit > signalled:
		return ran, fmt.Errorf("running %s: %w", c.Path, err)
	}
	return ran, nil
}
