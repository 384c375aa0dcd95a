package registry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"

	svchost "github.com/hashicorp/terraform-svchost"
)

// File is a download that is outside the registry protocols, such as a client's
// release. An [Origin], a [Server] and a [Fallback] can each fetch one.
type File struct {
	// URL is where its maker publishes it. No token is sent there.
	URL *url.URL
	// ServerPath is where a tfcache server offers it, below the server's URL.
	ServerPath string
	// Registry is its maker's. A server that does not answer for that is passed over.
	Registry svchost.Hostname
}

func (p protocol) fileRequest(ctx context.Context, file File) (r request, err error) {
	r.url = file.URL
	if p.server != nil {
		r.url = p.server.JoinPath(file.ServerPath)
		r.token, err = p.client.token(ctx, hostOf(p.server))
	}
	r.userSites = []string{site(r.url)}
	return r, err
}

// FetchFile returns a small file, which is not yet verified.
func (p protocol) FetchFile(ctx context.Context, file File) ([]byte, error) {
	r, err := p.fileRequest(ctx, file)
	if err != nil {
		return nil, err
	}
	name := path.Base(file.URL.Path)
	doc, err := p.client.fetch(ctx, r, documentSpec{what: name, limit: maxJSON, notFound: fmt.Errorf("%s %w at %s", name, ErrNotFound, r.url.Host)})
	return doc.body, err
}

// DownloadFile writes an archive to sink. The caller checks its digest.
func (p protocol) DownloadFile(ctx context.Context, file File, sink Sink) error {
	r, err := p.fileRequest(ctx, file)
	if err != nil {
		return err
	}
	r.startTimeout = p.client.startTimeout(p.server != nil)
	return p.client.newDownload(r, sink, nil).run(ctx)
}

// FetchFile returns a small file, which is not yet verified.
func (f *Fallback) FetchFile(ctx context.Context, file File) (content []byte, err error) {
	err = f.tryFile(ctx, file, func(ctx context.Context, p protocol, _ Services) error {
		content, err = p.FetchFile(ctx, file)
		return err
	})
	return content, err
}

// DownloadFile writes an archive to sink. The caller checks its digest.
func (f *Fallback) DownloadFile(ctx context.Context, file File, sink Sink) error {
	sink = &sizedOnce{Sink: sink}
	return f.tryFile(ctx, file, func(ctx context.Context, p protocol, _ Services) error { return p.DownloadFile(ctx, file, sink) })
}

// tryFile also goes to the origin for what the server does not have, since a server
// of an earlier release has no such routes.
func (f *Fallback) tryFile(ctx context.Context, file File, ask sourceCall) error {
	var atServer error
	if f.shouldAskServer(file.Registry) {
		atServer = f.askServer(ctx, Services{}, ask)
		if atServer == nil || ctx.Err() != nil {
			return atServer
		}
		if !errors.Is(atServer, ErrNotFound) && !f.allowsOrigin(file.Registry, atServer) {
			return atServer
		}
	}
	err := ask(ctx, f.origin.protocol, Services{})
	if err != nil && errors.Is(atServer, ErrNotFound) && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("%s, and %w", atServer.Error(), err)
	}
	return err
}
