// Package gitclone gives many units the clone that their client would have made
// of a git module, from one download.
//
// [Git.Fetch] clones a repository and keeps a snapshot of it: its objects and
// refs, which do not depend on who cloned it. [User.Checkout] then has each user's
// own git clone that snapshot in the module's place, with the client's commands.
// So line endings, filters, links, hooks and file modes follow from that user's
// settings, and the module has a .git folder.
package gitclone

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
)

// Git is a way to run git.
type Git struct {
	// Env is its whole environment.
	Env []string
	// Flags go before each command's name.
	Flags []string
	// Dir is where it starts, which a relative path in a user's settings depends on.
	Dir string
	// Unattended is set if this git has been told never to ask for a login.
	Unattended bool
}

// Neutral returns a git with nobody's settings. home is a folder that holds none.
func Neutral(home string) Git {
	env := []string{"HOME=" + home, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	for _, name := range []string{"PATH", "SYSTEMROOT", "GIT_EXEC_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return Git{Env: env, Flags: []string{"-c", "core.eol=lf"}, Dir: home, Unattended: true}
}

// ForUser returns a user's own git. It drops what a git hook's environment says
// about the repository that the hook runs in.
func ForUser(env []string, dir string) Git {
	aboutRepository := []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_CONFIG"}
	return Git{Dir: dir, Env: slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(aboutRepository, name)
	})}
}

// WithEnv returns a copy with more entries in its environment.
func (g Git) WithEnv(entries ...string) Git {
	g.Env = slices.Concat(g.Env, entries)
	return g
}

// WithSetting returns a copy with one more setting, such as "core.eol=lf".
func (g Git) WithSetting(setting string) Git {
	g.Flags = slices.Concat(g.Flags, []string{"-c", setting})
	return g
}

func (g Git) in(dir string) Git {
	g.Dir = dir
	return g
}

func (g Git) getenv(name string) string {
	for _, entry := range slices.Backward(g.Env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// unbornHead is a HEAD that names no commit.
const unbornHead = "ref: refs/heads/tfcache-unborn"

// asNewClone returns a git that reads the settings that a new clone in dir
// would: those that "includeIf" ties to that folder, and none of a repository
// above it. It makes an empty repository there for the purpose.
func (g Git) asNewClone(dir string) (Git, error) {
	gitDir := filepath.Join(dir, ".git")
	err := errors.Join(makeFolders(gitDir), os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte(unbornHead+"\n"), 0o666))
	return g.WithEnv("GIT_DIR=" + gitDir), err
}

// makeFolders makes what git needs beside HEAD to take gitDir for a repository.
func makeFolders(gitDir string) error {
	return errors.Join(os.MkdirAll(filepath.Join(gitDir, "objects"), 0o777), os.MkdirAll(filepath.Join(gitDir, "refs"), 0o777))
}

// commandError is a git command's failure.
type commandError struct {
	command string
	said    string // on stderr, less any URL's login and query
}

func (e *commandError) Error() string { return fmt.Sprintf("git %s: %.500s", e.command, e.said) }

// said reports whether err is git's, and its words match.
func said(err error, words *regexp.Regexp) bool {
	failure, ok := errors.AsType[*commandError](err)
	return ok && words.MatchString(failure.said)
}

func (g Git) run(ctx context.Context, args ...string) error {
	return g.stream(ctx, nil, args...)
}

func (g Git) output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, &out, args...)
	return strings.TrimSpace(out.String()), err
}

func (g Git) stream(ctx context.Context, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "git", slices.Concat(g.Flags, args)...)
	// Git's exit code does not say why it failed, so its words must be the ones known here.
	command.Env = slices.Concat(g.Env, []string{"LANGUAGE=en"})
	command.Dir, command.Stdout, command.Stderr = g.Dir, stdout, &stderr
	// A git that is killed at a password prompt leaves the terminal with no echo.
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	// Git's helpers hold its pipes open for a while after it has ended.
	command.WaitDelay = time.Second
	switch err := command.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%w: %w", remedy.Add(errors.New("git is needed for this module"), "install it"), err)
	default:
		// A remote's own words are among them, and must not drive the terminal.
		blank := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
		words := strings.Join(strings.FieldsFunc(redact.Text(stderr.String()), blank), " ")
		return &commandError{command: args[0], said: cmp.Or(words, cmp.Or(ctx.Err(), err).Error())}
	}
}

// settings returns the values of each key that "git config" lists.
// Git spells a key's first and last parts in lower case.
func (g Git) settings(ctx context.Context, args ...string) (settings, error) {
	listing, err := g.output(ctx, append([]string{"config", "--null", "--list"}, args...)...)
	values := settings{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		values[key] = append(values[key], value)
	}
	return values, err
}

type settings map[string][]string

// get returns the value that counts, which is the last.
func (s settings) get(key string) string {
	if values := s[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// has reports whether any key matches.
func (s settings) has(pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s)), pattern.MatchString)
}
