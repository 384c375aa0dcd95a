package dates

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/registry"
)

// ErrNoServer is for a [Sources.Server] that finds that no server stands in for the origins.
var ErrNoServer = errors.New("there is no server to ask")

// Sources says whom a [Book] may ask.
type Sources struct {
	// Server, if it is not nil, returns the tfcache server that stands in for the origins.
	Server func(context.Context) (serverapi.Client, error)
	// ServerOnly forbids asking a public registry when that server is down.
	ServerOnly bool
	// Transport carries the requests to public registries. It may be nil.
	Transport http.RoundTripper
}

const (
	// patience leaves a client, which waits ten seconds for a version list, time to get it.
	patience     = 4 * time.Second
	maxReplySize = 32 << 20
)

// ask returns the dates that others know. It is no error if nobody keeps any.
func (b *Book) ask(ctx context.Context, from Sources, pkg Package) (Dates, error) {
	if listed := pkg.listedDates(); len(listed.Published) > 0 || b.offline {
		return listed, nil
	}
	if from.Server != nil && (pkg.Via == layout.ViaOrigin || registry.IsRedirect(pkg.Via)) {
		told, err := from.askServer(ctx, pkg)
		// The origin is asked only where it would be for the package itself.
		_, outage := errors.AsType[*registry.OutageError](err)
		switch {
		case errors.Is(err, ErrNoServer):
		case errors.Is(err, serverapi.ErrNoRoute):
			return Dates{}, nil
		case from.ServerOnly || !outage && !errors.Is(err, serverapi.ErrUnserved):
			return told, err
		}
	}
	if !b.isPublic(ctx, pkg) {
		return Dates{}, nil
	}
	return from.askPublic(ctx, pkg)
}

// isPublic reports whether a public registry has itself listed the package. Behind a
// mirror or a host block, or in an import, its host may be borrowed for a private name.
func (b *Book) isPublic(ctx context.Context, pkg Package) bool {
	if pkg.Via != layout.ViaOrigin || pkg.Host() != registry.OpenTofuHost && pkg.Host() != registry.TerraformHost {
		return false
	}
	_, err := b.store.Disk.Stat(ctx, layout.VersionList(pkg.folder()))
	return err == nil
}

func (s Sources) askServer(ctx context.Context, pkg Package) (Dates, error) {
	server, err := s.Server(ctx)
	if err != nil {
		return Dates{}, err
	}
	server.Timeout = patience + time.Second // it may be asking a public registry itself
	releases, err := server.Releases(ctx, pkg.query())
	told := merge()
	for version, release := range releases {
		told.Seen[version] = release.Date
		if release.Published {
			told.Published[version] = release.Date
		}
	}
	return told, err
}

// publicReply has the fields of both registries' answers.
type publicReply struct {
	Versions []struct{ ID, Published string } // OpenTofu's
	Included []struct {                       // Terraform's
		Attributes struct {
			Version   string
			Published string `json:"published-at"`
		}
	}
}

func publicURL(pkg Package) string {
	kind, path := "module", pkg.Module.ForRegistryProtocol()
	if !pkg.IsModule() {
		kind, path = "provider", pkg.Provider.Namespace+"/"+pkg.Provider.Type
	}
	if pkg.Host() == registry.OpenTofuHost {
		return fmt.Sprintf("https://api.opentofu.org/registry/docs/%ss/%s/index.json", kind, path)
	}
	return fmt.Sprintf("https://registry.terraform.io/v2/%ss/%s?include=%[1]s-versions", kind, path)
}

// askPublic sends no token, and follows no redirect.
func (s Sources) askPublic(ctx context.Context, pkg Package) (Dates, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, publicURL(pkg), nil)
	if err != nil {
		return Dates{}, err
	}
	request.Header.Set("User-Agent", "tfcache")
	response, err := cmp.Or(s.Transport, outbound.Transport()).RoundTrip(request)
	if err != nil {
		return Dates{}, &registry.OutageError{Host: request.Host, Cause: err}
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK { // a 404 too, as the registry has listed the package
		return Dates{}, &registry.OutageError{Host: request.Host, Status: response.StatusCode}
	}
	var reply publicReply
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReplySize)).Decode(&reply); err != nil {
		return Dates{}, &registry.OutageError{Host: request.Host, Cause: err}
	}
	told := merge()
	for _, version := range reply.Versions {
		told.addPublished(version.ID, version.Published)
	}
	for _, version := range reply.Included {
		told.addPublished(version.Attributes.Version, version.Attributes.Published)
	}
	return told, nil
}
