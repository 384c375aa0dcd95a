package helper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-getter"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
)

type mercurialOrigin struct {
	modulegetter.Request
	address *url.URL
}

func (o mercurialOrigin) revision(ctx context.Context) (string, error) {
	hg := modulegetter.Hg{Env: os.Environ()}
	if !hg.Installed() {
		return "", fmt.Errorf("%w: hg is not installed", errUnreachable)
	}
	remote, query := *o.address, o.address.Query()
	rev := cmp.Or(query.Get("rev"), "tip")
	query.Del("rev")
	remote.RawQuery = query.Encode()
	commit, err := hg.Output(ctx, "identify", "--template={node}", "--rev="+rev, "--", remote.String())
	return commit, markOutage(err)
}

// markOutage goes by Mercurial's words, as its exit code does not say why it failed.
func markOutage(err error) error {
	outages := []string{"abort: error: ", "HTTP Error 5", "Could not resolve hostname", "connect to host"}
	if err != nil && slices.ContainsFunc(outages, func(words string) bool { return strings.Contains(err.Error(), words) }) {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	return err
}

// download keeps the history as a bundle. Unlike a .hg folder, that holds no login and no hook.
func (o mercurialOrigin) download(ctx context.Context) (source modulearchive.Source, pinned bool, err error) {
	source = o.Source()
	source.Mercurial = true
	clone := filepath.Join(o.WorkDir, "clone")
	client := getter.Client{
		Ctx: ctx, Src: "hg::" + o.URL, Dst: clone, Mode: getter.ClientModeDir,
		Detectors: []getter.Detector{}, Getters: map[string]getter.Getter{"hg": new(getter.HgGetter)},
	}
	if err := client.Get(); err != nil {
		return source, false, markOutage(err)
	}
	if _, err := os.Lstat(filepath.Join(clone, ".hgsub")); err == nil {
		return source, false, fmt.Errorf("%w: it has subrepositories", errors.ErrUnsupported)
	}
	// The user's settings, such as those for line endings, must not reach the packed files.
	neutral := modulegetter.Hg{Env: append(os.Environ(), "HGRCPATH="), Dir: clone}
	source.Commit, err = neutral.Output(ctx, "log", "--rev=.", "--template={node}")
	if err == nil {
		_, err = neutral.Output(ctx, "bundle", "--all", "--", source.Archive())
	}
	if err == nil {
		// The name of the folder is a pattern, in which % is special.
		_, err = neutral.Output(ctx, "archive", "--config=ui.archivemeta=false", "--type=files", "--", strings.ReplaceAll(o.Files(), "%", "%%"))
	}
	if err != nil {
		return source, false, fmt.Errorf("%w: it may need an extension: %w", errors.ErrUnsupported, err)
	}
	const shortCommit = 12
	rev := o.address.Query().Get("rev")
	return source, len(rev) >= shortCommit && strings.HasPrefix(source.Commit, rev), nil
}
