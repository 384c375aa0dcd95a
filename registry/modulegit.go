package registry

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/redact"
)

// GitRemote is the URL that a client gives to "git clone", with any login in it.
// It is "" if the location is not in git.
func (l Location) GitRemote() string {
	if l.url == nil || l.getter != "git" {
		return ""
	}
	remote, query := *l.url, l.url.Query()
	query.Del("ref")
	query.Del("depth")
	remote.RawQuery = query.Encode()
	return remote.String()
}

// repository is what the address says, less all that may be secret.
func (l Location) repository() modulearchive.Repository {
	depth, _ := strconv.Atoi(l.url.Query().Get("depth"))
	return modulearchive.Repository{URL: redact.Address(l.GitRemote()), Ref: l.url.Query().Get("ref"), Depth: depth}
}

// getGit clones the location below work.
func (l Location) getGit(ctx context.Context, options FetchOptions, work string) (fetchedModule, error) {
	git := gitclone.ForUser(options.Env, options.Dir)
	var proxy *gitProxy
	if l.guarded() {
		var err error
		if proxy, err = l.client.startGitProxy(l.userSites); err != nil {
			return fetchedModule{}, err
		}
		defer proxy.close()
		git = proxy.confine(gitclone.Neutral(work))
	}

	repo := l.repository()
	source := modulearchive.Source{Dir: filepath.Join(work, "source"), Repository: &repo}
	request := gitclone.Request{Repository: repo, WorkDir: work, Snapshot: source.Snapshot(), Known: options.Known, Timeout: l.client.options.StallTimeout}
	request.URL, request.AnyCommit = l.GitRemote(), l.anyCommit
	found, err := git.Fetch(ctx, request)
	if err != nil {
		return fetchedModule{}, l.gitFailure(ctx, proxy, err)
	}
	got := fetchedModule{source: source, Revision: Revision{ID: found.Revision, Pinned: found.Pinned, Unchanged: found.Unchanged, GitRemote: repo.URL}}
	if !found.Unchanged {
		got.files, err = gitclone.NeutralCheckout(ctx, source.Snapshot(), repo, work)
	}
	return got, err
}

// gitFailure puts git's failure in this package's terms. Whatever goes wrong with
// the remote and is not a known refusal counts as an outage.
func (l Location) gitFailure(ctx context.Context, proxy *gitProxy, err error) error {
	if errors.Is(err, gitclone.ErrNoRef) {
		return fmt.Errorf("%w: %w", ErrNotFound, err)
	}
	if _, remote := errors.AsType[gitclone.RemoteError](err); !remote || errors.Is(err, exec.ErrNotFound) {
		return err
	}
	if proxy != nil && proxy.failure() != nil {
		err = proxy.failure()
	}
	switch {
	case errors.Is(err, ErrTooLarge):
		return err
	case errors.Is(err, gitclone.ErrRefused):
		return fmt.Errorf("it is %w, or is not open to this caller: %w", ErrNotFound, err)
	}
	return asOutage(ctx, l.host(), err)
}
