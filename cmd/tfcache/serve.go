package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/mirror"
	"github.com/tfcache/tfcache/registry"
)

func newServe(g *globals) *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the cache as a network mirror and a registry",
		Long: `Serve the cache to tofu, terraform and "tfcache run --server". Each package is
fetched and verified when it is first asked for. "tfcache config" prints the CLI
config for a plain client; the status page is at /.

Hosts, rules, tokens, OIDC, origins' credentials and certificates are read again
every minute and on SIGHUP, from --config and the files that it names. On SIGTERM
the server finishes its transfers and exits 0.

A server fetches from the origins, or from --upstream. It ignores --server.`,
		Example: `  tfcache serve
  tfcache serve --listen :8443 --token-file tokens --tls-cert tls.crt --tls-key tls.key --storage s3://acme/tfcache`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)

			options := flags.Options
			options.CacheDir, options.Offline, options.Log = g.cacheDir, g.Offline, g.Log
			options.Reload, options.ReloadNow = reloader(g, cmd.Flags()), hangups
			if options.MaxFlights < 1 {
				return errors.New("--max-flights must be 1 or more")
			}
			if g.Server != nil { // no error: a job may set TFCACHE_SERVER for all its steps
				g.Log.Warn("serve ignores --server, and fetches from the origins or --upstream; its own address is --listen")
			}
			if options.Storage, err = flags.bucket.open(ctx); err != nil {
				return err
			}
			// With a live heap of a few megabytes, a busy server would collect garbage dozens of
			// times a second. The ballast is never touched, so it is not resident. Raising GOGC
			// instead would multiply a large heap as well.
			defer runtime.KeepAlive(make([]byte, 24<<20))
			return mirror.Serve(ctx, options)
		},
	}
	flags.bind(cmd.Flags())
	bindPolicy(cmd.Flags(), &flags.Policy)
	return cmd
}

// serveFlags are the server's own flags.
type serveFlags struct {
	mirror.Options
	bucket bucketFlags
}

// bind binds those that are read only at the start.
func (s *serveFlags) bind(flags *pflag.FlagSet) {
	s.DrainTimeout = 5 * time.Minute
	flags.StringVar(&s.Listen, "listen", "127.0.0.1:8443", "the `address` to listen on; port 0 picks a free one")
	flags.BoolVar(&s.NoTLS, "no-tls", false, "serve plain HTTP, behind a proxy that ends TLS")
	flags.StringSliceVar(&s.TLSNames, "tls-name", nil, "another host `name` or address for the local certificate, besides loopback")
	flags.StringVar(&s.ExportCert, "export-cert", "", "copy the local certificate to this `file`, for clients to trust")
	flags.StringVar(&s.Upstream, "upstream", "", "fetch from the tfcache server or network mirror at this `URL`, in place of the origins")
	flags.IntVar(&s.MaxFlights, "max-flights", 16, "how many packages are downloaded at once")
	flags.StringVar(&s.ReadyFile, "ready-file", "", "a `file` that holds the server's URL while it is ready")
	flags.StringVar(&s.UntilFile, "until-file", "", "drain and exit when this `file` appears")
	flags.Var((*quantity.Duration)(&s.DrainDelay), "drain-delay", "how long a stopping server fails /readyz and still takes requests")
	flags.Var((*quantity.Duration)(&s.DrainTimeout), "drain-timeout", "how long a stopping server then waits for transfers; 0 waits for ever")
	flags.BoolVar(&s.NoAccessLog, "no-access-log", false, "log only the requests that fail")
	flags.BoolVar(&s.Redirect, "redirect", false, "send callers to the bucket for archives, with signed URLs, wherever they can follow")
	maxSizeFlag(flags, &s.MaxSize)
	s.bucket.bind(flags)
}

// bindPolicy binds the flags that are read again while the server runs.
func bindPolicy(flags *pflag.FlagSet, p *mirror.Policy) {
	public := []string{registry.OpenTofuHost.String(), registry.TerraformHost.String()}
	flags.StringSliceVar(&p.AllowHosts, "allow-host", public, "a registry `host` that the server answers for")
	ruleFlags{&p.AllowProviders, &p.DenyProviders, &p.AllowModules, &p.DenyModules, &p.MinReleaseAgeExcept, &p.MinReleaseAge}.bind(flags)
	flags.StringSliceVar(&p.AllowPrivate, "allow-private", nil, "a private `address`, range or host name to which an origin may send the server")
	flags.StringVar(&p.OriginConfig, "origin-config", "", "a CLI config `file` whose credentials and host blocks the server uses towards origins")
	flags.StringVar(&p.TokenFile, "token-file", "", "a `file` of callers' bearer tokens, one a line, like: TOKEN publish:corp read:team # name in the log")
	flags.StringSliceVar(&p.Restrict, "restrict", nil, "a `namespace` that only callers with a scope for it may see")
	flags.StringVar(&p.OIDCIssuer, "oidc-issuer", "", "also admit the ID tokens of the issuer at this `URL`")
	flags.StringVar(&p.OIDCAudience, "oidc-audience", "", "the `audience` that an ID token must have")
	flags.StringArrayVar(&p.OIDCClaims, "oidc-claim", nil, "a `name=value` that an ID token must have; * stands for any text, and values of one name are alternatives")
	flags.StringArrayVar(&p.OIDCGrants, "oidc-grant", nil, "a `rule` that gives scopes to ID tokens and sign-ins, like 'publish:corp if groups=platform'")
	flags.StringVar(&p.LoginClientID, "login-client-id", "", "let people sign in, with tofu login and on the page; this is the server's `id` at the identity provider")
	flags.StringVar(&p.LoginIssuer, "login-issuer", "", "the identity provider's `URL` (default: --oidc-issuer)")
	flags.StringVar(&p.LoginSecretFile, "login-secret-file", "", "a `file` with the server's client secret at the identity provider")
	flags.StringArrayVar(&p.LoginClaims, "login-claim", nil, "a `name=value` that a person needs to sign in (default: --oidc-claim, if the issuer is the same)")
	flags.Var((*quantity.Duration)(&p.LoginLife), "login-life", "how long a sign-in lasts (default: a day)")
	flags.BoolVar(&p.AllowAnonymous, "allow-anonymous", false, "listen beyond loopback although callers need no token")
	flags.StringVar(&p.TLSCert, "tls-cert", "", "the server's certificate chain, a PEM `file` (default: make and keep a local one)")
	flags.StringVar(&p.TLSKey, "tls-key", "", "the certificate's private key, a PEM `file`")
}

// reloader reads the settings again. It warns, once, of each change that only a
// restart can bring in.
func reloader(g *globals, started *pflag.FlagSet) func(context.Context) (mirror.Policy, error) {
	warned := map[string]string{}
	return func(ctx context.Context) (mirror.Policy, error) {
		var policy mirror.Policy
		fixed, all := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
		new(globals).bind(fixed)
		new(serveFlags).bind(fixed)
		all.AddFlagSet(fixed)
		bindPolicy(all, &policy)
		if err := g.sources.Apply(ctx, all); err != nil {
			return policy, err
		}
		fixed.VisitAll(func(flag *pflag.Flag) {
			was, value := started.Lookup(flag.Name), flag.Value.String()
			// The start fills in some flags that were not set, and makes the cache folder absolute.
			if flag.Name == "cache-dir" {
				value, _ = cacheFolder(value)
			}
			if (flag.Changed || was.Changed) && value != was.Value.String() && warned[flag.Name] != value {
				warned[flag.Name] = value
				g.Log.Warn("a changed setting takes effect only at a restart", zap.String("setting", flag.Name))
			}
		})
		return policy, nil
	}
}
