// Package ready waits for a server to come up, or for a file to appear.
package ready

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

const (
	// Polling, unlike notification, works on every shared volume.
	interval     = 100 * time.Millisecond
	probeTimeout = 3 * time.Second
)

// File waits until something exists at path. When ctx ends first, the error says
// what was last seen.
func File(ctx context.Context, path string) error {
	return poll(ctx, func() error {
		_, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s has not appeared", path)
		}
		return err
	})
}

// Server waits until the tfcache server at base says that it is ready. When ctx
// ends first, the error says what was last seen.
func Server(ctx context.Context, base *url.URL) error {
	// Nothing secret is sent and nothing is fetched, and a sidecar's own
	// certificate does not exist yet when the wait begins.
	unchecked := outbound.TLSConfig()
	unchecked.InsecureSkipVerify = true
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: unchecked}
	client, probe := serverapi.Client{Server: base, Transport: transport, Timeout: probeTimeout, FollowRedirects: true}, base.JoinPath(route.Ready)
	return poll(ctx, func() error {
		response, err := client.Probe(ctx, route.Ready)
		if err != nil {
			return fmt.Errorf("%s does not answer: %w", probe, err)
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %d %s", probe, response.StatusCode, http.StatusText(response.StatusCode))
		}
		return nil
	})
}

func poll(ctx context.Context, check func() error) (last error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		err := check()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil { // a check that was cut short saw nothing
			last = err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return last
		}
	}
}
