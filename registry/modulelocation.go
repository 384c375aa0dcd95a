package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-getter"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Location is where a module's package is: a git repository, an archive, or a
// web page that names one of those. It may hold credentials, so it is never
// stored; [Location.String] leaves them out.
type Location struct {
	// Subdir is the module's folder in the package, with slashes, or "".
	Subdir string

	client  *Client
	address string   // as go-getter reads it, less Subdir
	getter  string   // "git", "https", "s3"…
	url     *url.URL // nil if the address is no URL

	// fromOrigin is set when an origin, not the user, named the address.
	fromOrigin bool
	userSites  []string
	// token is the registry's, if it asked for it to be sent along.
	token     string
	netrcFile string
	// fromServer is set when a tfcache server made the archive.
	fromServer bool
	// anyCommit is set by [Location.AtCommit], for git.
	anyCommit bool
	// fallback may give a second location after this one has failed.
	fallback func(context.Context, error) (Location, error)
}

// Location reads a module's source address that is neither local nor a
// registry's. It makes no request.
func (c *Client) Location(source string) (Location, error) {
	return Location{client: c}.withAddress(source)
}

// NormalSource spells such an address as clients do in modules.json. What it
// does not understand comes back as it is.
func NormalSource(source string) string {
	location, err := Location{}.withAddress(source)
	if err != nil || location.url == nil {
		return source
	}
	return location.Address()
}

var forcedGetter = regexp.MustCompile(`^([A-Za-z0-9]+)::(.+)$`)

// withAddress returns the location of another address that the same party named.
func (l Location) withAddress(source string) (Location, error) {
	address, subdir := getter.SourceDirSubdir(source)
	l.Subdir = strings.TrimPrefix(path.Clean("./"+subdir), "./")
	if l.Subdir == ".." || strings.HasPrefix(l.Subdir, "../") {
		return Location{}, errors.New("the module's sub-folder is outside its package")
	}
	// The detectors would take a slash in "?ref=a/b" for a part of the path.
	// Only these need no network.
	bare, query, hasQuery := strings.Cut(address, "?")
	if full, err := getter.Detect(bare, "", []getter.Detector{new(getter.GitHubDetector), new(getter.GitDetector), new(getter.GCSDetector), new(getter.S3Detector)}); err == nil {
		address, subdir = getter.SourceDirSubdir(full)
		l.Subdir = path.Join(subdir, l.Subdir)
		if hasQuery {
			address += "?" + query
		}
	}
	if l.Subdir == "." {
		l.Subdir = ""
	}
	l.address, l.getter, l.url = address, "", nil
	if forced := forcedGetter.FindStringSubmatch(address); forced != nil {
		l.getter, address = forced[1], forced[2]
	}
	if parsed, err := url.Parse(address); err == nil && parsed.Scheme != "" {
		l.url, l.getter = parsed, cmp.Or(l.getter, parsed.Scheme)
	}
	return l, nil
}

// Fetchable reports whether [Location.Fetch] takes this kind of address. Others are left to
// the client. Only the tfcache program itself takes S3, GCS, Mercurial and OCI.
func (l Location) Fetchable() bool {
	if l.url == nil {
		return false
	}
	switch l.getter {
	case "http", "https":
		return (l.url.Scheme == "http" || l.url.Scheme == "https") && l.url.Host != ""
	case "git":
		if l.url.Query().Has("sshkey") {
			return false
		}
		if l.guarded() {
			return l.url.Scheme == "https"
		}
		return slices.Contains([]string{"https", "http", "ssh", "git"}, l.url.Scheme) || l.url.Scheme == "file" && !l.fromOrigin
	}
	return l.helperFetches()
}

func (l Location) guarded() bool { return l.fromOrigin && l.client.options.Guard != nil }

// Address is the location as a registry would give it, credentials included.
func (l Location) Address() string {
	if l.Subdir == "" {
		return l.address
	}
	bare, query, hasQuery := strings.Cut(l.address, "?")
	if hasQuery {
		query = "?" + query
	}
	return bare + "//" + l.Subdir + query
}

// String is the package's address with no credential or signature in it.
func (l Location) String() string {
	if l.url == nil {
		return "an address that is no URL"
	}
	shown := url.URL{Scheme: l.url.Scheme, Host: l.url.Host, Path: l.url.Path, RawQuery: l.revisionQuery().Encode()}
	if l.getter == "gcs" {
		shown.Fragment = l.url.Fragment // an object's generation
	}
	if l.getter != l.url.Scheme {
		return l.getter + "::" + shown.String()
	}
	return shown.String()
}

// ID tells packages apart. Addresses that differ only in their sub-folder or
// login have the same one.
func (l Location) ID() Digest {
	if l.url == nil {
		return sha256.Sum256([]byte(l.address))
	}
	plain := *l.url
	if plain.Scheme != "ssh" { // there, a path may be in that user's home
		plain.User = nil
	}
	query := plain.Query()
	if l.getter == "s3" {
		maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.HasPrefix(name, "aws_access_") })
	}
	if l.anyCommit { // a client would not find such a commit, so it must not find it in the cache either
		query.Set("tfcache-any-commit", "1")
	}
	plain.RawQuery = query.Encode()
	return sha256.Sum256([]byte(l.getter + "::" + plain.String()))
}

// ModuleLocation asks where one version of a module is.
func (p protocol) ModuleLocation(ctx context.Context, services Services, module tfaddr.ModulePackage, version *goversion.Version) (Location, error) {
	r, err := p.endpoint(ctx, services, ModulesService, module.ForRegistryProtocol()+"/"+version.String()+"/download")
	if err != nil {
		return Location{}, err
	}
	notFound := remedy.Add(fmt.Errorf("module %s %s %w at %s", module, version, ErrNotFound, p.askedHost(module.Host)), "check its version")
	doc, err := p.fetchFrom(ctx, services, ModulesService, r, documentSpec{what: "the module's location", limit: maxJSON, notFound: notFound})
	if err != nil {
		return Location{}, err
	}
	location, withToken, err := parseLocation(Location{client: p.client, fromOrigin: true, userSites: r.userSites}, doc)
	if err != nil {
		return Location{}, doc.malformed(err)
	}
	if withToken {
		location.token = r.token
	}
	location.fromServer = p.server != nil && location.url != nil && site(location.url) == site(p.server)
	return location, nil
}

// parseLocation reads either form of the reply: OpenTofu's JSON, or the header.
func parseLocation(from Location, doc document) (location Location, withToken bool, err error) {
	var body struct {
		Location    string `json:"location"`
		Credentials *bool  `json:"use_registry_credentials"`
	}
	// Terraform never reads the body, so anything may be in it.
	_ = json.Unmarshal(doc.body, &body)
	source := cmp.Or(body.Location, doc.header.Get("X-Terraform-Get"))
	if source == "" {
		return Location{}, false, errors.New("it gave no location for the module")
	}
	if body.Credentials != nil || strings.HasPrefix(source, "/") || strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../") {
		resolved, err := parseWebURL(doc.url, source)
		if err != nil {
			return Location{}, false, fmt.Errorf("the module's location %w", err)
		}
		source = resolved.String()
	}
	location, err = from.withAddress(source)
	return location, body.Credentials != nil && *body.Credentials, err
}
