package registry

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

var (
	wholeCommit = regexp.MustCompile(`^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$`)
	shortCommit = regexp.MustCompile(`^[0-9a-fA-F]{7,}$`)
	// gitRefusal is what git says, in English, of a host that works and turns it away.
	gitRefusal = regexp.MustCompile(`(?i)repository (\S+ )?not found|does not appear to be a git repository|authentication failed|` +
		`could not read username|permission denied \(|returned error: (401|403|404|410)`)
	urlSecrets = regexp.MustCompile(`(://)[^/@\s]*@|\?[^\s'"]+`)
)

// repository runs git for one location. It picks the commit that go-getter
// would, but is not go-getter's own git getter, which takes no environment and
// cannot ask what a ref names without cloning.
type repository struct {
	location Location
	remote   string
	ref      string
	shallow  bool // the address asks for a "depth"

	home      string // where git runs until there is a clone
	env, args []string
	proxy     *gitProxy // nil unless guarded
}

// getGit checks the location's commit out into dir.
func (l Location) getGit(ctx context.Context, options FetchOptions, dir string) (Revision, error) {
	remote, query := *l.url, l.url.Query()
	depth, _ := strconv.Atoi(query.Get("depth"))
	repo := &repository{location: l, ref: query.Get("ref"), shallow: depth > 0, home: filepath.Dir(dir)}
	query.Del("ref")
	query.Del("depth")
	remote.RawQuery = query.Encode()
	repo.remote, repo.env = remote.String(), ownRepository(options.Env)
	if l.guarded() {
		proxy, err := l.client.startGitProxy(l.chosen)
		if err != nil {
			return Revision{}, err
		}
		defer proxy.close()
		repo.proxy = proxy
		repo.env, repo.args = proxy.confine(repo.home)
	}

	var named namedRef
	if !wholeCommit.MatchString(repo.ref) {
		var err error
		if named, err = repo.lookUp(ctx, l.checkTimeout(options.Known)); err != nil {
			return Revision{}, err
		}
		if named.commit != "" && named.commit == options.Known {
			return Revision{ID: named.commit, Unchanged: true}, nil
		}
	}
	if repo.shallow && named.commit == "" {
		return Revision{}, fmt.Errorf(`branch or tag %q %w; with "depth", "ref" must name one`, repo.ref, ErrNotFound)
	}
	commit, err := repo.checkOut(ctx, named, dir)
	return Revision{ID: commit, Pinned: named.commit == "" && shortCommit.MatchString(repo.ref)}, err
}

// ownRepository drops what a git hook's environment says about the repository
// that it runs in.
func ownRepository(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"}, name)
	})
}

// namedRef is what the remote says about a ref. It is zero for a ref that is no
// plain branch or tag.
type namedRef struct {
	commit string
	// ambiguous is set if a branch and a tag have the name.
	ambiguous bool
}

func (r *repository) lookUp(ctx context.Context, timeout time.Duration) (namedRef, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	branch, tag := "refs/heads/"+r.ref, "refs/tags/"+r.ref
	if r.ref == "" {
		branch, tag = "HEAD", "HEAD"
	}
	var out bytes.Buffer
	if err := r.git(ctx, r.home, &out, "ls-remote", "--", r.remote, branch, tag, tag+"^{}"); err != nil {
		return namedRef{}, r.outage(ctx, err)
	}
	commits := map[string]string{}
	for line := range strings.Lines(out.String()) {
		commit, name, _ := strings.Cut(strings.TrimSpace(line), "\t")
		commits[name] = commit
	}
	tagged := cmp.Or(commits[tag+"^{}"], commits[tag])
	if r.shallow {
		// "clone --branch" prefers the branch, where "checkout" prefers the tag.
		return namedRef{commit: cmp.Or(commits[branch], tagged)}, nil
	}
	return namedRef{commit: cmp.Or(tagged, commits[branch]), ambiguous: branch != tag && tagged != "" && commits[branch] != ""}, nil
}

// checkOut clones, with no history if it can, and returns the commit.
func (r *repository) checkOut(ctx context.Context, named namedRef, dir string) (string, error) {
	clone := func(flags ...string) error {
		return r.git(ctx, r.home, io.Discard, slices.Concat([]string{"clone", "--quiet", "--no-checkout", "--origin=origin"}, flags, []string{"--", r.remote, dir})...)
	}
	tip := []string{"--depth=1"}
	if r.ref != "" {
		tip = append(tip, "--branch="+r.ref)
	}
	candidates := []string{"HEAD"}
	// A "dumb" HTTP server has no shallow clones.
	if named.commit == "" || named.ambiguous || clone(tip...) != nil {
		if err := clone(); err != nil {
			return "", r.outage(ctx, err)
		}
		if r.ref != "" {
			candidates = []string{r.ref, "refs/remotes/origin/" + r.ref}
		}
	}
	commit, err := r.resolve(ctx, dir, candidates)
	if err != nil {
		return "", err
	}
	if err := r.checkSize(ctx, dir, commit); err != nil {
		return "", err
	}
	if err := r.git(ctx, dir, io.Discard, "checkout", "--quiet", "--force", "--detach", commit); err != nil {
		return "", err
	}
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err == nil {
		if err := r.git(ctx, dir, io.Discard, "submodule", "--quiet", "update", "--init", "--recursive"); err != nil {
			return "", r.outage(ctx, err)
		}
	}
	return commit, nil
}

// resolve returns the commit of the first candidate that names one.
func (r *repository) resolve(ctx context.Context, dir string, candidates []string) (string, error) {
	for _, name := range candidates {
		var out bytes.Buffer
		if !strings.HasPrefix(name, "-") && r.git(ctx, dir, &out, "rev-parse", "--verify", "--quiet", name+"^{commit}") == nil {
			return strings.TrimSpace(out.String()), nil
		}
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf("ref %q %w in the repository", cmp.Or(r.ref, "HEAD"), ErrNotFound))
}

// checkSize refuses a commit that would fill the disk: a few objects can stand
// for any number of files.
func (r *repository) checkSize(ctx context.Context, dir, commit string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listing, out := io.Pipe()
	defer listing.Close()
	go func() { out.CloseWithError(r.git(ctx, dir, out, "ls-tree", "-r", "-t", "-l", commit)) }()
	var budget modulearchive.Budget
	lines := bufio.NewScanner(listing)
	for lines.Scan() {
		var size int64
		if fields := strings.Fields(lines.Text()); len(fields) > 3 {
			size, _ = strconv.ParseInt(fields[3], 10, 64) // a folder has "-"
		}
		if err := budget.Spend(size); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (r *repository) git(ctx context.Context, dir string, stdout io.Writer, args ...string) error {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "git", slices.Concat(r.args, args)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = dir, r.env, stdout, &stderr
	// Git's helpers hold its pipes open for a while after it is killed.
	command.WaitDelay = time.Second
	switch err := command.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("git is needed for this module; install it: %w", err)
	default:
		said := printable(urlSecrets.ReplaceAllString(stderr.String(), "$1"), password(r.location.url))
		return fmt.Errorf("git %s: %s", args[0], cmp.Or(said, cmp.Or(ctx.Err(), err).Error()))
	}
}

// outage explains a failure to reach the remote. Git's exit code does not tell
// a host that is down from one that refuses, so all but known refusals are outages.
func (r *repository) outage(ctx context.Context, err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return err
	}
	if r.proxy != nil {
		err = cmp.Or(r.proxy.failure(), err)
	}
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	if gitRefusal.MatchString(err.Error()) {
		return fmt.Errorf("the repository is %w, or is not open to this caller: %w", ErrNotFound, err)
	}
	return asOutage(ctx, r.location.host(), err)
}

func password(u *url.URL) string {
	secret, _ := u.User.Password()
	return secret
}
