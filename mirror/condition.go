package mirror

import (
	"net/http"
	"time"

	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi"
)

// condition says what is wrong with the server, in words for the page and for "tfcache doctor".
func (s *server) condition(r *http.Request, p *policy) serverapi.Condition {
	caller := rights.Of(r)
	c := serverapi.Condition{Problems: []string{}, Failures: []serverapi.Failure{}, HasBucket: s.options.Storage != nil}
	// A cause may name the bucket, or a key of a restricted namespace.
	add := func(problem string, cause error) {
		if cause != nil && caller.Admin() {
			problem += " The cause: " + redact.Text(cause.Error())
		}
		c.Problems = append(c.Problems, problem)
	}
	if reason := s.whyNotReady(r.Context()); reason != "" {
		add("The server is not ready: "+reason+".", nil)
	}
	if err := s.cache.Store.BucketTrouble(); err != nil {
		add("The server's bucket is down or refuses it. What is not on this replica's disk is fetched again, and nothing can be published.", err)
	}
	if p.upstream != nil {
		if err := p.upstream.Failure(); err != nil {
			add("The server's upstream cannot be used, so only what is cached here installs.", err)
		}
	}
	if s.badSettings.Load() && caller.Admin() {
		add("The server's new settings have a mistake, so it keeps the old ones. Its log names the mistake.", nil)
	}
	for _, failure := range s.cache.Sources.Failures() {
		if listed, namespace := describeFailure(failure); namespace != "" && caller.MayRead(namespace) {
			c.Failures = append(c.Failures, listed)
		}
	}
	return c
}

// describeFailure gives no namespace for a module that is not from a registry.
func describeFailure(failure source.Failure) (_ serverapi.Failure, namespace string) {
	listed := serverapi.Failure{Module: failure.Module, Version: failure.Version, At: failure.At.UTC().Truncate(time.Second), Error: redact.Text(failure.Err.Error())}
	if failure.Module != "" {
		module, _ := hostname.Module(failure.Module)
		return listed, module.Package.Namespace
	}
	pkg := failure.Package
	listed.Provider, listed.Version, listed.Platform = pkg.Provider.String(), pkg.Version.String(), pkg.Platform
	return listed, pkg.Provider.Namespace
}
