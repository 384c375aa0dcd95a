package gitclone

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

// RefRule is how a client checks a ref out, which follows from its go-getter.
type RefRule int

const (
	// ResolveRef is the rule from go-getter 1.8.6. It checks out the ref's commit. HEAD is
	// always detached, and a tag wins over any branch of the same name.
	ResolveRef RefRule = iota
	// CheckOutRef is the rule of go-getter 1.8.5. It runs "git checkout REF --". A branch is
	// checked out as a branch, and the default branch wins over a tag.
	CheckOutRef
	// CheckOutRefOrPath is the rule before that. It runs "git checkout REF", which fails if a
	// file or folder has the name of the branch.
	CheckOutRefOrPath
)

// offline returns the user's git, which can now reach no remote and never prompts.
func (u *User) offline() Git {
	return u.Git.WithEnv("GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GIT_ALLOW_PROTOCOL=none")
}

// replay runs the client's commands, with a snapshot in place of the remote.
func (u *User) replay(ctx context.Context, from *Snapshot, repo modulearchive.Repository, rule RefRule, dir string) error {
	c := checkout{repo: repo, remoteName: cmp.Or(u.settings.get("clone.defaultremotename"), "origin")}
	git := u.offline()
	var flags []string
	if repo.Depth > 0 {
		flags = append(shallowFlags(repo), "--no-local")
	}
	gitDir := filepath.Join(dir, ".git")
	if err := c.clone(ctx, git, from.Dir, repo.URL, dir, gitDir, flags...); err != nil {
		return err
	}
	if err := git.in(dir).checkOutRef(ctx, repo, rule); err != nil {
		return err
	}
	return c.updateSubmodules(ctx, git.in(dir), gitDir, from.Dir)
}

type checkout struct {
	repo       modulearchive.Repository
	remoteName string
}

// clone makes a clone of a snapshot, with no files yet, that has url for its remote.
func (c checkout) clone(ctx context.Context, git Git, snapshot, url, dir, gitDir string, flags ...string) error {
	args := slices.Concat([]string{"clone", "--quiet", "--no-checkout"}, flags, []string{"--", snapshot, dir})
	if err := git.WithEnv("GIT_ALLOW_PROTOCOL=file").run(ctx, args...); err != nil {
		return err
	}
	if err := git.in(dir).run(ctx, "config", "--", "remote."+c.remoteName+".url", url); err != nil {
		return err
	}
	if lfs := filepath.Join(snapshot, "lfs"); exists(lfs) {
		return linkFiles(lfs, filepath.Join(gitDir, "lfs"), func(string) bool { return true })
	}
	return nil
}

// checkOutRef fills a clone that has no files yet. The client's clone checks the
// default branch out first. That shows in the result: a file that is the same in
// the ref stays as the default branch's attributes made it.
func (g Git) checkOutRef(ctx context.Context, repo modulearchive.Repository, rule RefRule) error {
	if err := g.run(ctx, "checkout", "--quiet"); err != nil {
		// A remote's HEAD may name a branch that it does not have.
		if _, headErr := g.resolve(ctx, "HEAD"); headErr == nil || repo.Ref == "" {
			return err
		}
	}
	switch {
	case repo.Ref == "":
		return nil
	case rule == CheckOutRef && !strings.HasPrefix(repo.Ref, "-"):
		return g.run(ctx, "checkout", "--quiet", repo.Ref, "--")
	case rule == CheckOutRefOrPath && !strings.HasPrefix(repo.Ref, "-"):
		return g.run(ctx, "checkout", "--quiet", repo.Ref)
	}
	commit, err := g.resolve(ctx, repo.Ref)
	if err != nil {
		return err
	}
	return g.run(ctx, "checkout", "--quiet", commit)
}

// updateSubmodules does "git submodule update --init --recursive". Git does not
// download a submodule whose repository is already in .git/modules, so each is
// first cloned there from its snapshot.
func (c checkout) updateSubmodules(ctx context.Context, git Git, gitDir, snapshot string) error {
	submodules, err := git.submodules(ctx, gitDir)
	if err != nil || len(submodules) == 0 {
		return err
	}
	settings, err := git.initSubmodules(ctx)
	if err != nil {
		return err
	}
	for _, sub := range submodules {
		url, from, spare := settings.get("submodule."+sub.name+".url"), submoduleSnapshot(snapshot, sub.name), filepath.Join(gitDir, "spare")
		if url == "" || !exists(from) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(sub.gitDir), 0o777); err != nil {
			return err
		}
		if err := cmp.Or(c.clone(ctx, git, from, url, spare, sub.gitDir, "--separate-git-dir="+sub.gitDir), os.RemoveAll(spare)); err != nil {
			return err
		}
	}
	if err := git.run(ctx, append([]string{"submodule", "--quiet", "update"}, depthFlag(c.repo)...)...); err != nil {
		return err
	}
	for _, sub := range submodules {
		if err := c.updateSubmodules(ctx, git.in(sub.dir), sub.gitDir, submoduleSnapshot(snapshot, sub.name)); err != nil {
			return err
		}
	}
	return nil
}

// initSubmodules returns a clone's settings, once it has those of its submodules.
func (g Git) initSubmodules(ctx context.Context) (settings, error) {
	if err := g.run(ctx, "submodule", "--quiet", "init"); err != nil {
		return nil, err
	}
	return g.settings(ctx)
}

type submodule struct{ name, path, dir, gitDir string }

// submodules lists those that a clone's .gitmodules declares, less any whose
// path holds something else.
func (g Git) submodules(ctx context.Context, gitDir string) (found []submodule, err error) {
	if !exists(filepath.Join(g.Dir, ".gitmodules")) {
		return nil, nil
	}
	declared, err := g.settings(ctx, "--no-includes", "--file=.gitmodules")
	if err != nil {
		return nil, err
	}
	modes, err := g.indexModes(ctx)
	for _, key := range slices.Sorted(maps.Keys(declared)) {
		name, isPath := strings.CutSuffix(strings.TrimPrefix(key, "submodule."), ".path")
		if path := declared.get(key); isPath && modes[path].IsDir() && filepath.IsLocal(name) {
			found = append(found, submodule{name, path, filepath.Join(g.Dir, path), filepath.Join(gitDir, "modules", name)})
		}
	}
	return found, err
}

// indexModes returns the mode that git has for each path. A submodule is a folder.
func (g Git) indexModes(ctx context.Context, flags ...string) (map[string]fs.FileMode, error) {
	listing, err := g.output(ctx, append([]string{"ls-files", "-z", "--stage"}, flags...)...)
	known := map[string]fs.FileMode{"100644": 0o644, "100755": 0o755, "120000": fs.ModeSymlink, "160000": fs.ModeDir}
	modes := map[string]fs.FileMode{}
	for entry := range strings.SplitSeq(listing, "\x00") {
		if about, path, ok := strings.Cut(entry, "\t"); ok {
			mode, _, _ := strings.Cut(about, " ")
			modes[path] = known[mode]
		}
	}
	return modes, err
}

// NeutralCheckout checks a snapshot's files out below workDir with nobody's
// settings. The modes that it returns are the tree's, since the file system may
// have no execute bit and no links.
func NeutralCheckout(ctx context.Context, snapshotFiles string, repo modulearchive.Repository, workDir string) (modulearchive.Files, error) {
	repository, dir := filepath.Join(workDir, "repository"), filepath.Join(workDir, "neutral")
	if err := linkFiles(snapshotFiles, repository, snapshotFile.MatchString); err != nil {
		return modulearchive.Files{}, err
	}
	snapshot, err := Open(repository)
	if err != nil {
		return modulearchive.Files{}, err
	}
	nobody := &User{Git: Neutral(workDir)}
	if err := nobody.replay(ctx, snapshot, repo, ResolveRef, dir); err != nil {
		return modulearchive.Files{}, fmt.Errorf("the clone is not complete, as when a git setting turns a submodule off: %w", err)
	}
	modes, err := nobody.Git.in(dir).indexModes(ctx, "--recurse-submodules")
	return modulearchive.Files{Dir: dir, Modes: modes}, err
}
