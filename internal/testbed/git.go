package testbed

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// Git is a git host on a stand-in, at https://git.example.test/<name>.git.
type Git struct {
	*githost.Host
	t testing.TB
}

// NewGit gives the stand-in a git host with no repository.
func NewGit(t testing.TB, registry *standin.Registry) Git {
	t.Helper()
	host, err := githost.New(TempDir(t))
	if err != nil {
		Missing(t, err)
	}
	registry.Handle(githost.Name, host)
	return Git{host, t}
}

// Commit is [githost.Host.Commit], which must succeed.
func (g Git) Commit(repo string, files map[string]string, tags ...string) string {
	g.t.Helper()
	commit, err := g.Host.Commit(repo, files, tags...)
	Must(g.t, err)
	return commit
}

// Git is [githost.Host.Git], which must succeed.
func (g Git) Git(repo string, args ...string) {
	g.t.Helper()
	_, err := g.Host.Git(repo, args...)
	Must(g.t, err)
}
