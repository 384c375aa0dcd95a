package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// signInAgainWithin is about as long as a run may take.
const signInAgainWithin = time.Hour

// checkOffer looks at what a server offers to a caller whom it has let in.
func (e *examination) checkOffer(ctx context.Context, api serverapi.Client) {
	condition, _ := ask[serverapi.Condition](ctx, e, api, route.Status)
	for _, problem := range condition.Problems {
		e.add(Warning, usertext.Printable(problem), "tell the server's operator; its log has more")
	}
	if caller, ok := ask[serverapi.Caller](ctx, e, api, route.Caller); ok {
		e.check = "access"
		e.checkCaller(api.Server, caller)
		e.check = "upstream"
		e.checkUpstream(caller.Upstream)
		// A tier that cannot tell what is restricted fails each request below, for the cause just given.
		if caller.Upstream != nil && caller.Upstream.Error != "" {
			if _, err := api.Rules(ctx); err != nil {
				return
			}
		}
	}
	e.check = "redirect"
	e.checkRedirect(ctx, api)
	e.check = "published"
	e.checkPublished(ctx, api, condition.HasBucket)
	e.check = "rules"
	e.checkRules(ctx, api)
}

// ask reports a failure, unless the server is of a release that has no such route.
func ask[T any](ctx context.Context, e *examination, api serverapi.Client, path string) (T, bool) {
	answer, err := serverapi.Read[T](ctx, api, path)
	if err != nil && !errors.Is(err, registry.ErrNotFound) {
		e.explain(Problem, fmt.Errorf("asking for %s: %w", path, err), "read the server's log")
	}
	return answer, err == nil
}

func loginCommand(server *url.URL) string {
	return fmt.Sprintf(`run "tofu login %s" or "terraform login %[1]s"`, server.Host)
}

func (e *examination) checkCaller(server *url.URL, caller serverapi.Caller) {
	scopes := "no scope, so you can neither publish nor see a restricted namespace"
	if len(caller.Scopes) > 0 {
		scopes = strings.Join(caller.Scopes, " ")
	}
	e.ok("%s", usertext.Printable(fmt.Sprintf("you are %s, with %s", cmp.Or(caller.Name, "anonymous"), scopes)))
	if !caller.Expires.IsZero() && caller.Expires.Sub(e.Now) < signInAgainWithin {
		e.add(Warning, "your sign-in ends at "+caller.Expires.Local().Format("15:04"), loginCommand(server))
	}
}

func (e *examination) checkUpstream(upstream *serverapi.Upstream) {
	switch {
	case upstream == nil:
	case upstream.Error != "":
		e.add(Problem, usertext.Printable(fmt.Sprintf("the server cannot fetch from %s: %s", upstream.URL, upstream.Error)),
			"check that the upstream runs, and the server's --upstream and its token for that host")
	default:
		e.ok("the server fetches from %s", usertext.Printable(upstream.URL))
	}
}

// checkRedirect matters because a plain client that is sent to the bucket has no way back.
func (e *examination) checkRedirect(ctx context.Context, api serverapi.Client) {
	redirect, _ := ask[serverapi.Redirect](ctx, e, api, route.Redirect)
	if redirect.Error != "" {
		e.add(Warning, "the server has --redirect, but serves archives itself: "+usertext.Printable(redirect.Error), "tell the server's operator; its log has more")
	}
	bucket, err := url.Parse(redirect.Bucket)
	if err != nil || bucket.Host == "" {
		return
	}
	// Any answer will do, since this request has no signature.
	if _, err := (serverapi.Client{Server: bucket, Transport: api.Transport, Timeout: api.Timeout}).Probe(ctx, "/"); err != nil {
		e.add(Warning, usertext.Printable(fmt.Sprintf("the server sends clients to %s, which this machine cannot use: %v", bucket.Host, err)),
			"let this machine reach and trust that host, or set TF_APPEND_USER_AGENT="+route.NoRedirect)
		return
	}
	e.ok("archives come from %s, which answers", usertext.Printable(bucket.Host))
}

func (e *examination) checkPublished(ctx context.Context, api serverapi.Client, inBucket bool) {
	catalog, _ := ask[struct{ Providers, Modules []struct{} }](ctx, e, api, route.PublishedAPI)
	if len(catalog.Providers)+len(catalog.Modules) == 0 {
		return
	}
	place := "cache folder, which needs a lasting disk and a backup"
	if inBucket {
		place = "bucket"
	}
	e.ok("%s and %s, kept only in the server's %s", quantity.Count(len(catalog.Providers), "provider"), quantity.Count(len(catalog.Modules), "module"), place)
	if services, err := api.Discovery(ctx); err != nil || services.Providers == "" {
		e.add(Warning, fmt.Sprintf("plain clients cannot find them, since %s does not answer for %s", api.Server.Host, route.Discovery),
			"have the proxy pass that path, at the root of the host, to the server")
	}
}

func (e *examination) checkRules(ctx context.Context, api serverapi.Client) {
	document, err := api.Rules(ctx)
	if errors.Is(err, serverapi.ErrNoRoute) || err == nil && len(document.Sets) == 0 {
		return
	}
	if err == nil {
		_, err = document.Policy(api.Server.Host)
	}
	if err != nil {
		e.explain(Problem, fmt.Errorf("the server's rules cannot be read: %w", err), "upgrade tfcache to the server's release, or read the server's log")
		return
	}
	count, wait := 0, int64(0)
	for _, set := range document.Sets {
		count += len(set.Providers.Allow) + len(set.Providers.Deny) + len(set.Modules.Allow) + len(set.Modules.Deny)
		wait = max(wait, set.MinReleaseAge)
	}
	summary := quantity.Count(count, "rule")
	if wait > 0 {
		summary += ", and new releases wait " + quantity.Duration(time.Duration(wait)*time.Second).String()
	}
	e.ok("the server has %s; its page lists them", summary)
}
