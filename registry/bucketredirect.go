package registry

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"
)

// redirectMemory is how long a server's bucket is avoided after it could not be reached.
const redirectMemory = 10 * time.Minute

// followToBucket follows a tfcache server's redirect to its bucket. It returns nil if that
// fails, as behind a firewall. The server is then asked to send its archives itself.
func (c *Client) followToBucket(ctx context.Context, r request, server, bucket *url.URL) *http.Response {
	// The URL is signed, and a bucket refuses a request with a login as well.
	reply, err := c.sendTo(ctx, request{url: bucket, header: r.header, userSites: r.userSites}, bucket)
	if err == nil && (reply.StatusCode/100 == 2 || reply.StatusCode == http.StatusRequestedRangeNotSatisfiable) {
		return reply
	}
	if err == nil {
		discard(reply)
		err = fmt.Errorf("%s answers with status %d", bucket.Host, reply.StatusCode)
	}
	if ctx.Err() == nil && !c.wantsNoRedirect(server) {
		c.failedRedirects.Store(site(server), time.Now())
		c.log.Warn("cannot follow the server's redirect to its bucket; downloading from the server instead", zap.String("server", server.Host), zap.Error(err))
	}
	return nil
}

// wantsNoRedirect reports whether a redirect of this server's has lately led nowhere.
func (c *Client) wantsNoRedirect(server *url.URL) bool {
	failed, ok := c.failedRedirects.Load(site(server))
	return ok && time.Since(failed.(time.Time)) < redirectMemory
}
