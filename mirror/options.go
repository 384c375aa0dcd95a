package mirror

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/go-chi/chi/v5"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/storage"
)

// Options configures [Serve]. Only CacheDir is needed.
type Options struct {
	// Listen is "host:port". The default is 127.0.0.1:8443; port 0 picks a free one.
	Listen string
	// NoTLS serves plain HTTP, for use behind a proxy that ends TLS.
	NoTLS bool
	// TLSNames are more host names or addresses for the certificate that the
	// server makes, and keeps in the cache, if its Policy names none.
	TLSNames []string
	// ExportCert is a file to which that certificate is copied for clients.
	ExportCert string

	// CacheDir is the cache folder. With a bucket, it is a cache in front of that.
	CacheDir string
	// Storage is the bucket that replicas share, as [storage.Open] gives it.
	Storage storage.Bucket
	// Bucket is an older way to give Storage, which takes only S3.
	Bucket *storage.S3
	// Redirect sends callers to Storage for archives, with signed URLs, wherever they can follow.
	Redirect bool
	// MaxSize bounds the cache folder, in bytes. Zero is no bound. With one, the
	// server also evicts when the disk is full.
	MaxSize int64
	// MaxFlights bounds the downloads that run at once. Zero is the cache's default.
	MaxFlights int
	// Offline makes no request to an origin.
	Offline bool
	// Upstream is the URL of a tfcache server or a network mirror, from which packages
	// come in place of their origins. Its token is found as an origin's is.
	Upstream string

	// Policy is what can change while the server runs.
	Policy Policy
	// Reload, if set, gives the next Policy. Every minute, and on each ReloadNow,
	// it is called and the Policy's files are read again. After an error, which
	// is logged, the old one stays.
	Reload    func(context.Context) (Policy, error)
	ReloadNow <-chan os.Signal

	// ReadyFile exists, holding the server's URL, for as long as the server is ready.
	ReadyFile string
	// UntilFile stops the server, as the end of its context does, when it exists.
	UntilFile string
	// DrainDelay is how long a stopping server fails its readiness check and yet
	// takes requests, so that a load balancer can turn away from it.
	DrainDelay time.Duration
	// DrainTimeout is how long it then waits for transfers. Zero is no limit.
	DrainTimeout time.Duration

	// Transport carries requests to origins and to the OIDC issuer. The default
	// obeys HTTPS_PROXY and NO_PROXY.
	Transport http.RoundTripper
	// Log may be nil. NoAccessLog leaves out its line for each request that succeeds.
	Log         *zap.Logger
	NoAccessLog bool

	// Tests move these.
	now                           func() time.Time
	reloadEvery, checkBucketEvery time.Duration
	files                         filesys.FS
	seeRoutes                     func(chi.Routes)
}

// Policy says whom a server answers, and with what.
type Policy struct {
	// AllowHosts are the registries that it answers for. The default is the two
	// public ones.
	AllowHosts []string
	// AllowProviders and DenyProviders are rules like "hashicorp/* >= 4.0". A
	// version is offered if no deny rule matches it and, where there are allow
	// rules, one of them does.
	AllowProviders, DenyProviders []string
	// AllowModules and DenyModules are the same for modules, like "acme/network/aws < 2.0".
	AllowModules, DenyModules []string
	// MinReleaseAge has ranges pass over younger versions, unless a rule in MinReleaseAgeExcept matches them.
	MinReleaseAge       time.Duration
	MinReleaseAgeExcept []string
	// AllowPrivate lists the private addresses, ranges and host names to which
	// an origin may send the server.
	AllowPrivate []string
	// OriginConfig is a CLI config whose credentials and host blocks the server
	// uses towards origins. TF_TOKEN_<host> counts with or without it.
	OriginConfig string

	// TokenFile has the callers' bearer tokens, one a line, each with its scopes.
	TokenFile string
	// Restrict lists the namespaces that only callers with a scope for them may see.
	Restrict []string
	// OIDCIssuer admits that issuer's tokens, if they are for OIDCAudience and
	// have OIDCClaims. A claim is "name=pattern", where "*" stands for any text;
	// several patterns for one name are alternatives.
	OIDCIssuer, OIDCAudience string
	OIDCClaims               []string
	// OIDCGrants give scopes to OIDC tokens and sign-ins, like "publish:corp if groups=platform".
	OIDCGrants []string
	// LoginClientID turns on "tofu login", and signing in to the page. It is the server's
	// id at LoginIssuer, which defaults to OIDCIssuer. A public client has no LoginSecretFile.
	LoginIssuer, LoginClientID, LoginSecretFile string
	// LoginClaims are what a person needs, and default to OIDCClaims at the same issuer.
	LoginClaims []string
	// LoginLife is how long a sign-in lasts. Zero is a day.
	LoginLife time.Duration
	// AllowAnonymous lets a server with none of these listen beyond loopback.
	AllowAnonymous bool

	// TLSCert and TLSKey are PEM files.
	TLSCert, TLSKey string
}
