package testbed

import (
	"os"
	"path/filepath"
)

// Runner is a shell on a throw-away machine, in an empty folder. It shares no
// home, cache or state folder with the bed or with any other.
func (b *Bed) Runner() Shell {
	b.t.Helper()
	root := TempDir(b.t)
	for _, dir := range []string{"home", "work"} {
		Must(b.t, os.Mkdir(filepath.Join(root, dir), 0o755))
	}
	return b.In(filepath.Join(root, "work")).With("HOME="+filepath.Join(root, "home"), "TFCACHE_CACHE_DIR="+filepath.Join(root, "cache"))
}

// Repository is the shell in a new git repository, whose branch is main.
func (s Shell) Repository(dir string) Shell {
	s.t.Helper()
	s.OK("git", "init", "--initial-branch=main", dir)
	return s.In(dir)
}

// Commit commits all that is in the shell's repository.
func (s Shell) Commit() {
	s.t.Helper()
	s.OK("git", "add", "--all")
	s.OK("git", "-c", "user.name=Test", "-c", "user.email=test@example.test", "commit", "--message=Change")
}
