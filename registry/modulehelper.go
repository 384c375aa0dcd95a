package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
)

// helperKind is "" unless the location is in S3, GCS, Mercurial or an OCI registry.
func (l Location) helperKind() modulegetter.Kind { return modulegetter.KindOf(l.getter) }

// helperFetches reports whether a helper takes the location. A helper obeys no [Guard], and
// has its user's credentials, so a server never starts one for an address that an origin named.
func (l Location) helperFetches() bool {
	switch {
	case l.guarded() || !modulegetter.Enabled():
		return false
	case l.fromOrigin:
		return l.helperKind() == modulegetter.S3 || l.helperKind() == modulegetter.GCS
	case l.helperKind() == modulegetter.Mercurial:
		return l.archiveFormat() == "" && slices.Contains([]string{"https", "http", "ssh", "file"}, l.url.Scheme)
	case l.helperKind() == modulegetter.OCI:
		return l.archiveFormat() == "" && l.url.Scheme == "oci"
	}
	return l.helperKind() != ""
}

// getByHelper has a helper fetch the location below work, with the unit's environment.
func (l Location) getByHelper(ctx context.Context, options FetchOptions, work string) (fetchedModule, error) {
	// A registry's version is kept for good, under a key that does not say which endpoint gave it.
	if l.fromOrigin && modulegetter.Redirection(l.address, options.Dir, options.Env) != "" {
		return fetchedModule{}, fmt.Errorf("%w: the environment sends it to another endpoint", errors.ErrUnsupported)
	}
	request := modulegetter.Request{
		Kind: l.helperKind(), URL: l.url.String(), Format: l.archiveFormat(), WorkDir: work, Known: options.Known, Timeout: l.client.options.StallTimeout,
	}
	reply, err := modulegetter.Fetch(ctx, request, options.Dir, options.Env)
	if err != nil {
		return fetchedModule{}, err
	}
	switch reply.Failure {
	case modulegetter.Outage:
		return fetchedModule{}, &OutageError{Host: l.host(), Cause: errors.New(reply.Error)}
	case modulegetter.Refused:
		return fetchedModule{}, fmt.Errorf("it is %w, or is not open to this caller: %s", ErrNotFound, reply.Error)
	case modulegetter.TooLarge:
		return fetchedModule{}, modulearchive.ErrTooLarge
	case modulegetter.Unsupported:
		return fetchedModule{}, fmt.Errorf("%w: %s", errors.ErrUnsupported, reply.Error)
	}
	got := fetchedModule{
		Revision: Revision{ID: reply.Revision, Pinned: reply.Pinned, Unchanged: reply.Unchanged},
		files:    modulearchive.Files{Dir: request.Files()}, source: reply.Source,
	}
	if got.source.Format != "" {
		return got, got.source.Extract(got.files.Dir)
	}
	got.files.Modes = map[string]fs.FileMode{} // so that the user's umask is not packed
	return got, nil
}

// revisionQuery has the parameters that choose among the contents of an address, and hold no secret.
func (l Location) revisionQuery() url.Values {
	names := map[string][]string{"git": {"ref"}, "hg": {"rev"}, "oci": {"tag", "digest"}, "s3": {"version"}}[l.getter]
	chosen := url.Values{}
	for _, name := range names {
		if value := l.url.Query().Get(name); value != "" {
			chosen.Set(name, value)
		}
	}
	return chosen
}

// AtCommit returns the location of one commit in the same git or Mercurial repository, or of one
// manifest digest in an OCI repository. ok is false for any other kind. Unlike a client,
// its Fetch gets a git commit even if no branch or tag leads there any more.
func (l Location) AtCommit(commit string) (_ Location, ok bool) {
	name := map[string]string{"git": "ref", "hg": "rev", "oci": "digest"}[l.getter]
	if commit == "" || name == "" || !l.Fetchable() {
		return Location{}, false
	}
	address, query := *l.url, l.url.Query()
	query.Del("depth") // a shallow clone takes only a branch or a tag
	query.Del("tag")
	query.Set(name, commit)
	address.RawQuery = query.Encode()
	l.url, l.address, l.fallback, l.anyCommit = &address, l.getter+"::"+address.String(), nil, l.getter == "git"
	return l, true
}
