package gitclone

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

var commitName = regexp.MustCompile(`^[0-9a-fA-F]{7,}$`)

// Request says what to fetch.
type Request struct {
	modulearchive.Repository
	// WorkDir is an empty folder for the clone. The caller removes it.
	WorkDir string
	// Snapshot is the folder to make.
	Snapshot string
	// Known is the revision that the caller has, or "". If there is one, the
	// remote gets Timeout to say whether the ref has moved.
	Known   string
	Timeout time.Duration
	// AnyCommit says that the ref is a whole commit ID, which is to be asked for if the clone lacks it.
	AnyCommit bool
}

// Fetched describes a snapshot.
type Fetched struct {
	// Revision is the ref's commit. If a tag and a branch have the ref's name,
	// clients differ on which they take, so it is both commits with a "+" between.
	Revision string
	// Pinned is set if the ref is a commit.
	Pinned bool
	// Unchanged is set if the revision is the known one, and no snapshot was made.
	Unchanged bool
}

// RemoteError is a failure of a command that needed the remote.
type RemoteError struct{ error }

func (e RemoteError) Unwrap() error { return e.error }

// Fetch clones a repository, with its submodules and any LFS files that this git
// downloads, and makes a snapshot of it.
func (g Git) Fetch(ctx context.Context, r Request) (Fetched, error) {
	probe, err := g.asNewClone(filepath.Join(r.WorkDir, "probe"))
	if err != nil {
		return Fetched{}, err
	}
	talk := probe.newConversation(ctx)
	if r.Known != "" {
		// A login that has to be typed is kept for the clone, so it is asked for once.
		probe = probe.WithSetting("remote.origin.url=" + r.URL).WithEnv("GIT_TERMINAL_PROMPT=0")
		refs, err := talk.ask(ctx, probe, r.Timeout, "ls-remote", "origin", "HEAD", "refs/heads/"+r.Ref, "refs/tags/"+r.Ref, "refs/tags/"+r.Ref+"^{}")
		if err != nil && (!talk.mayPrompt || !said(err, promptNeeded)) {
			return Fetched{}, RemoteError{talk.explain(err)}
		}
		if revisionOf(r.Ref, parseRefs(refs), "refs/heads/") == r.Known {
			return Fetched{Revision: r.Known, Unchanged: true}, nil
		}
	}
	// The user's hooks run in each unit's clone, and not in this one.
	return g.WithSetting("core.hooksPath="+filepath.Join(r.WorkDir, "hooks")).download(ctx, talk, r)
}

// download runs the client's own commands, so that it fetches all that they need.
func (g Git) download(ctx context.Context, talk *conversation, r Request) (Fetched, error) {
	clone := g.in(filepath.Join(r.WorkDir, "clone"))
	args := slices.Concat([]string{"clone", "--quiet", "--no-checkout", "--origin=origin"}, shallowFlags(r.Repository), []string{"--", r.URL, clone.Dir})
	if _, err := talk.ask(ctx, g, 0, args...); err != nil {
		return Fetched{}, RemoteError{talk.explain(err)}
	}
	commit, err := clone.resolve(ctx, r.Ref)
	if errors.Is(err, ErrNoRef) && r.AnyCommit && commitName.MatchString(r.Ref) {
		// After a forced push no ref leads to it, but most hosts keep it for a long while.
		if _, failure := talk.ask(ctx, clone, 0, "fetch", "--quiet", "origin", r.Ref); failure == nil {
			commit, err = clone.resolve(ctx, r.Ref)
		}
	}
	if err != nil {
		return Fetched{}, err
	}
	// The refs are saved while HEAD is still the remote's.
	refs, err := clone.saveRefs(ctx, r.Snapshot)
	if err != nil {
		return Fetched{}, err
	}
	var budget modulearchive.Budget
	if err := clone.checkSize(ctx, commit, &budget); err != nil {
		return Fetched{}, err
	}
	if head := cmp.Or(refs["HEAD"], commit); head != commit { // it is checked out first
		if err := clone.checkSize(ctx, head, &modulearchive.Budget{}); err != nil {
			return Fetched{}, err
		}
	}
	if err := clone.downloadRest(ctx, talk, r.Repository, &budget); errors.Is(err, modulearchive.ErrTooLarge) {
		return Fetched{}, err
	} else if err != nil {
		return Fetched{}, RemoteError{talk.explain(err)}
	}
	named := revisionOf(r.Ref, refs, "refs/remotes/origin/")
	fetched := Fetched{Revision: cmp.Or(named, commit), Pinned: named == "" && commitName.MatchString(r.Ref)}
	return fetched, clone.saveObjects(ctx, filepath.Join(clone.Dir, ".git"), r.Snapshot)
}

// downloadRest gets LFS files and submodules, by checking the ref out.
func (g Git) downloadRest(ctx context.Context, talk *conversation, repo modulearchive.Repository, budget *modulearchive.Budget) error {
	endTurn, err := talk.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer endTurn()
	if err := g.checkOutRef(ctx, repo, ResolveRef); err != nil {
		return err
	}
	return g.downloadSubmodules(ctx, repo, budget)
}

// downloadSubmodules does "git submodule update --init --recursive" a level at a
// time, so that the files of each are counted before any is written.
func (g Git) downloadSubmodules(ctx context.Context, repo modulearchive.Repository, budget *modulearchive.Budget) error {
	update := append([]string{"submodule", "--quiet", "update", "--init"}, depthFlag(repo)...)
	cloned, err := g.cloneSubmodules(ctx, update)
	if err != nil {
		return err
	}
	for _, sub := range cloned {
		commit, err := g.output(ctx, "rev-parse", ":0:"+sub.path)
		if err == nil {
			err = g.in(sub.dir).checkSize(ctx, commit, budget)
		}
		if err != nil {
			return err
		}
	}
	// Without force, a clone whose HEAD is already the commit would stay empty.
	if err := g.run(ctx, append(update, "--force")...); err != nil {
		return err
	}
	for _, sub := range cloned {
		if err := g.in(sub.dir).downloadSubmodules(ctx, repo, budget); err != nil {
			return err
		}
	}
	return nil
}

// cloneSubmodules runs update with a command that does nothing in place of each
// checkout. It returns the submodules that no setting has turned off.
func (g Git) cloneSubmodules(ctx context.Context, update []string) ([]submodule, error) {
	submodules, err := g.submodules(ctx, "")
	if err != nil || len(submodules) == 0 {
		return nil, err
	}
	settings, err := g.initSubmodules(ctx)
	if err != nil {
		return nil, err
	}
	submodules = slices.DeleteFunc(submodules, func(sub submodule) bool { return settings.get(sub.updateKey()) == "none" })
	if err := g.setUpdate(ctx, submodules, "!true"); err != nil {
		return nil, err
	}
	if err := g.run(ctx, update...); err != nil {
		return nil, err
	}
	// Git checks out a submodule that it has just cloned, even one that is set to
	// merge or rebase. The next update no longer finds them new.
	err = g.setUpdate(ctx, submodules, "checkout")
	return slices.DeleteFunc(submodules, func(sub submodule) bool { return !exists(filepath.Join(sub.dir, ".git")) }), err
}

// setUpdate writes into the clone's own settings. "git -c" would not do: the repository
// chooses the names, and what follows a "=" in one would become the command to run.
func (g Git) setUpdate(ctx context.Context, submodules []submodule, how string) error {
	for _, sub := range submodules {
		if err := g.run(ctx, "config", "--local", "--replace-all", sub.updateKey(), how); err != nil {
			return err
		}
	}
	return nil
}

func (s submodule) updateKey() string { return "submodule." + s.name + ".update" }

func depthFlag(repo modulearchive.Repository) []string {
	if repo.Depth < 1 {
		return nil
	}
	return []string{"--depth=" + strconv.Itoa(repo.Depth)}
}

// shallowFlags are what a "depth" in the address adds to "git clone".
func shallowFlags(repo modulearchive.Repository) []string {
	if repo.Depth < 1 || repo.Ref == "" {
		return depthFlag(repo)
	}
	return append(depthFlag(repo), "--branch="+repo.Ref)
}

// parseRefs reads the output of "ls-remote" or "show-ref" as objects by ref.
func parseRefs(listing string) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) == 2 {
			refs[fields[1]] = fields[0]
		}
	}
	return refs
}

// revisionOf returns [Fetched.Revision], or "" if ref is no plain branch or tag.
func revisionOf(ref string, refs map[string]string, branchPrefix string) string {
	if ref == "" {
		return refs["HEAD"]
	}
	tag, branch := cmp.Or(refs["refs/tags/"+ref+"^{}"], refs["refs/tags/"+ref]), refs[branchPrefix+ref]
	if tag != "" && branch != "" && tag != branch {
		return tag + "+" + branch
	}
	return cmp.Or(tag, branch)
}

// checkSize refuses a commit that would fill the disk: a few objects can stand
// for any number of files.
func (g Git) checkSize(ctx context.Context, commit string, budget *modulearchive.Budget) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listing, out := io.Pipe()
	defer listing.Close()
	go func() { out.CloseWithError(g.stream(ctx, out, "ls-tree", "-r", "-t", "-l", commit)) }()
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

// ErrNoRef is in the chain of the error for a ref that a repository lacks.
var ErrNoRef = errors.New("the repository has no such ref")

// resolve returns the commit that a ref names in a clone, by [ResolveRef].
func (g Git) resolve(ctx context.Context, ref string) (string, error) {
	ref = cmp.Or(ref, "HEAD")
	for _, name := range []string{ref, "refs/remotes/origin/" + ref} {
		if strings.HasPrefix(name, "-") {
			break
		}
		if commit, err := g.output(ctx, "rev-parse", "--verify", "--quiet", name+"^{commit}"); err == nil {
			return commit, nil
		}
	}
	return "", cmp.Or(ctx.Err(), fmt.Errorf("%w as %q", ErrNoRef, ref))
}
