package gitclone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// ErrRefused is in the chain of an error when a host that works has no such
// repository or ref for this user.
var ErrRefused = errors.New("the host refused")

// ErrLoginSpent is in the chain of a refusal that has cost the user an attempt to
// log in. Another would ask them again, or bring their account nearer to a lock.
var ErrLoginSpent = errors.New("check the module's address, and your login for that host")

var (
	loginRejected = regexp.MustCompile(`(?i)authentication fail|permission denied \(|host key verification failed|returned error: 40[13]`)
	notThere      = regexp.MustCompile(`(?i)repository (\S+ )?not found|does not appear to be a git repository|returned error: (404|410)|` +
		`could not read (username|password)|remote branch \S+ not found`)
	promptNeeded = regexp.MustCompile(`terminal prompts disabled`)
	sshNeeded    = regexp.MustCompile(`transport '\S+' not allowed`)
)

// ClientWasRejected reports whether a client's output, with no colours, says that
// a host rejected its git's login. The client folds git's words into a box.
func ClientWasRejected(output string) bool {
	words := strings.Join(strings.Fields(strings.ReplaceAll(output, "│", " ")), " ")
	_, fromGit, found := strings.Cut(words, " exited with 128: ")
	return found && loginRejected.MatchString(fromGit)
}

// promptTurn is held by the one git that may ask the user something. It is
// global because a process has one terminal.
var promptTurn = make(chan struct{}, 1)

// conversation runs the git commands of one fetch that reach the remote.
type conversation struct {
	// mayPrompt is set if there is a terminal or a program to ask the user with.
	mayPrompt bool
	// needsLogin is set once an anonymous request has proved to be of no use.
	needsLogin bool
}

func (g Git) newConversation(ctx context.Context) *conversation {
	if g.Unattended {
		return &conversation{}
	}
	mayPrompt := hasTerminal() || g.getenv("GIT_ASKPASS") != "" || g.getenv("SSH_ASKPASS") != "" ||
		g.run(ctx, "config", "--get", "core.askPass") == nil
	// The anonymous request would override a user's own list of protocols.
	return &conversation{mayPrompt: mayPrompt, needsLogin: g.getenv("GIT_ALLOW_PROTOCOL") != ""}
}

func hasTerminal() bool {
	name := "/dev/tty"
	if runtime.GOOS == "windows" {
		name = "CONIN$"
	}
	terminal, err := os.Open(name)
	return err == nil && terminal.Close() == nil
}

// ask runs a command that can be repeated. Where git could prompt, it first goes
// with no login, so that public repositories need not wait for their turn. A
// timeout, if not zero, never applies to a git that the user may be typing to.
func (c *conversation) ask(ctx context.Context, git Git, timeout time.Duration, args ...string) (string, error) {
	timed := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if !c.mayPrompt {
		return git.output(timed, args...)
	}
	if !c.needsLogin {
		out, err := git.anonymous().output(timed, args...)
		c.needsLogin = said(err, promptNeeded) || said(err, sshNeeded)
		if !c.needsLogin {
			return out, err
		}
	}
	endTurn, err := c.takeTurn(ctx)
	if err != nil {
		return "", err
	}
	defer endTurn()
	return git.output(ctx, args...)
}

// anonymous returns a git that asks nobody for a login, and so cannot use SSH.
func (g Git) anonymous() Git {
	return g.WithSetting("credential.helper=").WithEnv("GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GIT_ALLOW_PROTOCOL=https:http")
}

// IsDown reports whether a remote gives no answer within fifteen seconds. It
// spends no login on finding out, so a remote that needs SSH never counts as down.
func (u *User) IsDown(ctx context.Context, remote string) bool {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	err := u.inPlace(func(git Git) error { return git.anonymous().run(ctx, "ls-remote", "--", remote, "HEAD") })
	return err != nil && !said(err, sshNeeded) && !said(err, notThere) && !said(err, loginRejected)
}

// takeTurn waits until no other git of this process can prompt.
func (c *conversation) takeTurn(ctx context.Context) (end func(), err error) {
	if !c.mayPrompt {
		return func() {}, nil
	}
	select {
	case promptTurn <- struct{}{}:
		return func() { <-promptTurn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// explain marks the failures that are a host's answer. Git's exit code does not
// tell a host that is down from one that refuses, so this goes by its words.
func (c *conversation) explain(err error) error {
	switch {
	case said(err, loginRejected), said(err, notThere) && c.mayPrompt && c.needsLogin:
		return fmt.Errorf("%w: %w; %w", ErrRefused, err, ErrLoginSpent)
	case said(err, notThere):
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return err
}
