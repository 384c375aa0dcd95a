package gitclone

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

// The client's commands take five git processes. Most units would get the same
// .git folder from them, so the first unit's is kept as a template. The others
// copy that, and run one "git checkout" for their files.

// templateKey has all that a clone's .git folder depends on.
type templateKey struct {
	repo   modulearchive.Repository
	rule   RefRule
	user   [sha256.Size]byte
	device string // git records what the file system can do
}

// seesEachCheckout matches the settings under which one checkout may not give
// what the client's two do.
var seesEachCheckout = regexp.MustCompile(`^(core\.hookspath$|init\.templatedir$|hook\.|includeif\.onbranch:)`)

// Checkout makes dir the clone of repo that a client with this rule would make.
// It reaches no git remote, and never prompts.
func (u *User) Checkout(ctx context.Context, from *Snapshot, repo modulearchive.Repository, rule RefRule, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	first := false
	template, err := from.templates.Do(ctx, templateKey{repo, rule, u.Fingerprint(), deviceOf(dir)}, func() (string, error) {
		first = true
		if err := u.replay(ctx, from, repo, rule, dir); err != nil {
			return "", err
		}
		return u.saveTemplate(ctx, from, dir)
	})
	switch {
	case first:
		return err
	case err != nil || template == "":
		return u.replay(ctx, from, repo, rule, dir)
	}
	if err := copyGitDir(template, filepath.Join(dir, ".git")); err != nil {
		return err
	}
	return u.offline().in(dir).run(ctx, "checkout", "--quiet")
}

// saveTemplate returns "" if a copy of the clone in dir would not be enough.
func (u *User) saveTemplate(ctx context.Context, from *Snapshot, dir string) (string, error) {
	if u.settings.has(seesEachCheckout) || u.Git.getenv("GIT_TEMPLATE_DIR") != "" || exists(filepath.Join(dir, ".gitmodules")) {
		return "", nil
	}
	// The default branch must have the same attributes as the ref.
	defaultBranch, err := Neutral(from.Dir).WithEnv("GIT_DIR="+from.Dir).resolve(ctx, "HEAD")
	if !errors.Is(err, ErrNoRef) && u.Git.in(dir).run(ctx, "diff-tree", "--quiet", "-r", defaultBranch, "HEAD", "--", "*.gitattributes") != nil {
		return "", ctx.Err()
	}
	template, err := os.MkdirTemp(filepath.Dir(from.Dir), "template")
	if err != nil {
		return "", err
	}
	return template, copyGitDir(filepath.Join(dir, ".git"), template)
}

// copyGitDir leaves out the index, so that a checkout writes every file. Objects
// never change, and are linked where the file system allows.
func copyGitDir(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		switch {
		case err != nil || name == "index":
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o777)
		case strings.Contains(name, "objects/") && os.Link(source, target) == nil:
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return modulearchive.CopyFile(source, target, info.Mode())
	})
}
