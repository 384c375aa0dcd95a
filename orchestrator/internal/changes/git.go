package changes

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// checkout is a git work tree. Its commands give the same answers whatever the user's settings are.
type checkout struct {
	top string // with its links resolved
	env client.Env
}

// openCheckout finds the one that dir is in.
func openCheckout(ctx context.Context, dir string, env client.Env) (checkout, error) {
	// A git hook's environment names a repository and an index, with paths that start from elsewhere.
	c := checkout{top: dir, env: env.Without("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_CEILING_DIRECTORIES",
		"GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_LITERAL_PATHSPECS")}
	// Together, these two are the only way to find a work tree that has no .git.
	if repository, tree := env.Get("GIT_DIR"), env.Get("GIT_WORK_TREE"); filepath.IsAbs(repository) && filepath.IsAbs(tree) && within(dir, userpath.Physical(tree)) {
		c.env = append(c.env, "GIT_DIR="+repository, "GIT_WORK_TREE="+tree)
	}
	top, err := c.output(ctx, "rev-parse", "--show-toplevel")
	if err == nil {
		if c.top = userpath.Physical(filepath.FromSlash(top)); !within(dir, c.top) {
			err = fmt.Errorf("git's work tree is %s", c.top)
		}
	}
	if err != nil {
		return c, fmt.Errorf("it needs git and a git checkout at %s: %w", dir, err)
	}
	return c, nil
}

func (c checkout) run(ctx context.Context, stdin string, stdout io.Writer, args ...string) error {
	// These settings let git believe a file unchanged without a look at it, or the reverse.
	settings := []string{"-c", "core.fsmonitor=", "-c", "core.ignoreStat=false", "-c", "core.trustctime=true", "-c", "core.checkStat=default", "-c", "diff.autoRefreshIndex=true"}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "git", append(settings, args...)...)
	command.Dir, command.Env, command.Stdin, command.Stdout, command.Stderr = c.top, c.env, strings.NewReader(stdin), stdout, &stderr
	err := command.Run()
	if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
		err = errors.New(said)
	}
	return err
}

func (c checkout) output(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := c.run(ctx, "", &out, args...)
	return strings.TrimRight(out.String(), "\r\n"), err
}

// entries runs a command that ends each entry with a zero byte.
func (c checkout) entries(ctx context.Context, args ...string) ([]string, error) {
	out, err := c.output(ctx, args...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

func (c checkout) path(name string) string { return filepath.Join(c.top, filepath.FromSlash(name)) }

// forkPoint returns the commit at which HEAD left ref. A shallow clone may lack it, and
// ref's own commit then stands in, which takes more units and not fewer.
func (c checkout) forkPoint(ctx context.Context, ref string) (commit string, exact bool, err error) {
	commit, err = c.output(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return "", false, remedy.Add(fmt.Errorf("git knows no commit %q", ref), "in a shallow clone, fetch it first")
	}
	if fork, err := c.output(ctx, "merge-base", commit, "HEAD"); err == nil {
		return fork, true, nil
	}
	return commit, false, nil
}

// The modes that git gives to what is not a plain file.
const (
	modeAbsent    = "000000"
	modeLink      = "120000"
	modeSubmodule = "160000"
)

// change is a file that differs from the commit's. It is a whole folder for
// a repository inside the checkout that git cannot look into.
type change struct {
	path string
	// mode and object are what the commit has there.
	mode, object string
	in           *checkout
}

// changesSince compares the work tree with a commit, and looks into submodules.
func (c checkout) changesSince(ctx context.Context, commit string) ([]change, error) {
	changes, err := c.diff(ctx, commit)
	if err != nil {
		return nil, err
	}
	overlooked, err := c.overlookedChanges(ctx, commit)
	if err != nil {
		return nil, err
	}
	// Only the repository's own .gitignore files count, so that every machine chooses the same units.
	untracked, err := c.entries(ctx, "ls-files", "--others", "--exclude-per-directory=.gitignore", "-z",
		// What the client leaves behind is no change, whether or not git ignores it.
		"--exclude=.terraform/", "--exclude="+lockfile.Name, "--exclude=*.tfstate", "--exclude=*.tfstate.*", "--exclude=*.tfplan")
	var all []change
	for _, name := range untracked {
		all = append(all, change{path: c.path(name), mode: modeAbsent})
	}
	for _, found := range append(changes, overlooked...) {
		all = append(all, c.expand(ctx, found)...)
	}
	return all, err
}

func (c checkout) diff(ctx context.Context, commit string) (changes []change, err error) {
	entries, err := c.entries(ctx, "diff", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative", "--no-ext-diff", "--no-color",
		"--ignore-submodules=none", "-O"+os.DevNull, commit, "--")
	for ; len(entries) >= 2; entries = entries[2:] {
		// An entry is ":oldmode newmode oldobject newobject status", and the next is its path.
		fields := strings.Fields(strings.TrimPrefix(entries[0], ":"))
		if len(fields) < 3 {
			return nil, fmt.Errorf("git diff printed %q", entries[0])
		}
		changes = append(changes, change{path: c.path(entries[1]), mode: fields[0], object: fields[2], in: &c})
	}
	return changes, err
}

// overlookedChanges compares the files that git has been told to assume unchanged or to
// skip. It puts them in an index of their own, which has no such marks.
func (c checkout) overlookedChanges(ctx context.Context, commit string) ([]change, error) {
	entries, err := c.entries(ctx, "ls-files", "--stage", "-v", "-z")
	var index strings.Builder
	marked := map[string]bool{}
	for _, entry := range entries {
		tag, staged, _ := strings.Cut(entry, " ")
		_, name, _ := strings.Cut(staged, "\t")
		// A sparse checkout skips files that are absent, and that is no change.
		if tag == "h" || strings.EqualFold(tag, "S") && exists(c.path(name)) {
			index.WriteString(staged + "\x00")
			marked[c.path(name)] = true
		}
	}
	if err != nil || len(marked) == 0 {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tfcache-index-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	unmarked := checkout{c.top, c.env.With("GIT_INDEX_FILE", filepath.Join(dir, "index"))}
	if err := unmarked.run(ctx, index.String(), nil, "update-index", "--no-split-index", "-z", "--index-info"); err != nil {
		return nil, err
	}
	changes, err := unmarked.diff(ctx, commit)
	return slices.DeleteFunc(changes, func(found change) bool { return !marked[found.path] }), err
}

// expand gives the changes inside a submodule, if it is checked out and has its earlier commit.
func (c checkout) expand(ctx context.Context, found change) []change {
	if found.mode == modeSubmodule && exists(filepath.Join(found.path, ".git")) {
		inner := checkout{found.path, c.env.Without("GIT_DIR", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY")}
		if changes, err := inner.changesSince(ctx, found.object); err == nil {
			return changes
		}
	}
	return []change{found}
}

// readObjects hands over the earlier content of each changed file, in order.
func (c checkout) readObjects(ctx context.Context, changes []change, take func(change, io.Reader) error) error {
	var objects strings.Builder
	for _, found := range changes {
		objects.WriteString(found.object + "\n")
	}
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(c.run(ctx, objects.String(), to, "cat-file", "--batch")) }()
	batch := bufio.NewReader(from)
	for _, found := range changes {
		var object, kind string
		var size int64
		if _, err := fmt.Fscanln(batch, &object, &kind, &size); err != nil {
			return fmt.Errorf("git cannot give the earlier %s: %w", found.path, err)
		}
		content := io.LimitReader(batch, size)
		if err := take(found, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, io.MultiReader(content, io.LimitReader(batch, 1))); err != nil { // and the line's end
			return err
		}
	}
	return nil
}
