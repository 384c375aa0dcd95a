package gitclone

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/userfile"
)

// snapshotFile matches all that a snapshot may hold. It is a bare repository
// with no settings, hooks or logs: those could hold a login or run a program.
// Each submodule's snapshot is below "modules".
var snapshotFile = regexp.MustCompile(`^(modules/[0-9a-f]{16}/)*(HEAD|packed-refs|shallow|` +
	`objects/[0-9a-f]{2}/[0-9a-f]+|objects/pack/pack-[0-9a-f]+\.(pack|idx)|lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]+)$`)

func submoduleSnapshot(snapshot, name string) string {
	return filepath.Join(snapshot, "modules", fmt.Sprintf("%.8x", sha256.Sum256([]byte(name))))
}

// saveRefs writes a clone's HEAD and tags to a snapshot, and the remote's
// branches as its own. It returns the clone's refs.
func (g Git) saveRefs(ctx context.Context, snapshot string) (map[string]string, error) {
	listing, err := g.output(ctx, "show-ref", "--head", "--dereference")
	if err != nil {
		return nil, err
	}
	refs := parseRefs(listing)
	var packed strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if remoteBranch, ok := strings.CutPrefix(name, "refs/remotes/"); ok {
			if _, branch, _ := strings.Cut(remoteBranch, "/"); branch != "HEAD" {
				fmt.Fprintf(&packed, "%s refs/heads/%s\n", refs[name], branch)
			}
		} else if strings.HasPrefix(name, "refs/tags/") && !strings.HasSuffix(name, "^{}") {
			fmt.Fprintf(&packed, "%s %s\n", refs[name], name)
		}
	}
	head := refs["HEAD"]
	if branch, err := g.output(ctx, "symbolic-ref", "--quiet", "HEAD"); err == nil {
		head = "ref: " + branch
		if refs["refs/remotes/origin/HEAD"] == "" {
			head = unbornHead // a shallow clone of another branch does not learn the default one
		}
	}
	return refs, errors.Join(
		os.MkdirAll(snapshot, 0o777),
		os.WriteFile(filepath.Join(snapshot, "HEAD"), []byte(head+"\n"), 0o666),
		os.WriteFile(filepath.Join(snapshot, "packed-refs"), []byte(packed.String()), 0o666),
	)
}

// saveObjects adds a clone's objects to a snapshot, and all of each submodule.
func (g Git) saveObjects(ctx context.Context, gitDir, snapshot string) error {
	err := linkFiles(gitDir, snapshot, func(name string) bool {
		return snapshotFile.MatchString(name) && name != "HEAD" && name != "packed-refs" && !strings.HasPrefix(name, "modules/")
	})
	if err != nil {
		return err
	}
	submodules, err := g.submodules(ctx, gitDir)
	if err != nil {
		return err
	}
	for _, sub := range submodules {
		if !exists(filepath.Join(sub.dir, ".git")) {
			continue
		}
		below := submoduleSnapshot(snapshot, sub.name)
		if _, err := g.in(sub.dir).saveRefs(ctx, below); err != nil {
			return err
		}
		if err := g.in(sub.dir).saveObjects(ctx, sub.gitDir, below); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot is a snapshot that git can clone. It is safe for concurrent use.
type Snapshot struct {
	Dir       string
	templates flight.Group[templateKey, string]
}

// Open makes a repository of a snapshot's files. They may have come from
// anywhere, so it refuses any that a snapshot does not have. Checkouts may make
// folders beside dir, which the caller removes.
func Open(dir string) (*Snapshot, error) {
	var repositories []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
			return err
		case !entry.Type().IsRegular() || !snapshotFile.MatchString(name):
			return fmt.Errorf("%q does not belong in a cached git repository", name)
		case entry.Name() == "HEAD":
			repositories = append(repositories, filepath.Join(dir, filepath.Dir(name)))
		}
		return nil
	})
	for _, repository := range repositories {
		err = cmp.Or(err, completeRepository(repository))
	}
	return &Snapshot{Dir: dir, templates: flight.Group[templateKey, string]{Keep: flight.KeepSuccesses}}, err
}

// Commit returns the commit that a ref names in the snapshot, by [ResolveRef].
func (s *Snapshot) Commit(ctx context.Context, ref string) (string, error) {
	return Neutral(s.Dir).WithEnv("GIT_DIR="+s.Dir).resolve(ctx, ref)
}

var sha256Name = regexp.MustCompile(`(?m)^[0-9a-f]{64}\b`)

func completeRepository(dir string) error {
	head, headErr := userfile.Read(filepath.Join(dir, "HEAD"), userfile.Settings)
	refs, refsErr := userfile.Read(filepath.Join(dir, "packed-refs"), userfile.Record)
	config := "[core]\nbare = true\n"
	if sha256Name.Match(head) || sha256Name.Match(refs) {
		config += "repositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"
	}
	return errors.Join(headErr, refsErr, makeFolders(dir), os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o666))
}

// linkFiles gives the folder "to" those files below "from" that keep chooses.
// They are hard links where the file system allows, and otherwise copies.
func linkFiles(from, to string, keep func(name string) bool) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !keep(name) {
			return err
		}
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil || os.Link(source, target) == nil {
			return err
		}
		return modulearchive.CopyFile(source, target, 0o666)
	})
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
