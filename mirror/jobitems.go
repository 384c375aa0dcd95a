package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/registry"
)

const (
	maxJobRequestSize = 1 << 20
	maxJobItems       = 5000
)

// readJobRequest returns the items that a well-formed request asks for.
func readJobRequest(w *protocol.Response, r *http.Request) (items []serverapi.Item, err error) {
	raw, err := readBody(w, r, maxJobRequestSize)
	if err != nil {
		return nil, err
	}
	var request serverapi.JobRequest
	if err := json.Unmarshal(raw, &request); err != nil {
		return nil, protocol.Malformed(fmt.Errorf("the request is not a warm job in JSON: %w", err))
	}
	if count := len(request.Providers) * len(request.Platforms); len(request.Platforms) == 0 {
		return nil, protocol.Malformed(errors.New(`the request needs "platforms", like ["linux_amd64"]`))
	} else if count > maxJobItems {
		return nil, protocol.WithStatus(http.StatusRequestEntityTooLarge, remedy.Add(fmt.Errorf("the request is for %d packages, and the limit is %d", count, maxJobItems), "split it"))
	}
	items = []serverapi.Item{}
	for _, want := range request.Providers {
		if _, _, err := parseWant(want); err != nil {
			return nil, protocol.Malformed(err)
		}
		for _, platform := range request.Platforms {
			if platform == (registry.Platform{}) {
				return nil, protocol.Malformed(errors.New("null is not a platform"))
			}
			items = append(items, serverapi.Item{Want: want, Platform: platform, State: serverapi.Running})
		}
	}
	return items, nil
}

func parseWant(want serverapi.Want) (address tfaddr.Provider, spec constraints.IntersectionSpec, err error) {
	if strings.Count(want.Address, "/") != 2 {
		return address, nil, fmt.Errorf("%q is not host/namespace/type, like registry.opentofu.org/hashicorp/aws", want.Address)
	}
	if address, err = registry.ParseProvider(want.Address, ""); err != nil {
		return address, nil, err
	}
	if spec, err = rules.ParseConstraint(want.Version); err != nil {
		return address, nil, fmt.Errorf("%s: %q is not a version or a constraint: %w", address, want.Version, err)
	}
	return address, spec, nil
}

// warm brings an item's archive into the cache, under the same rules as a
// client's request, and notes its version and size.
func (p *policy) warm(ctx context.Context, item *serverapi.Item) error {
	address, spec, err := parseWant(item.Want)
	if err != nil {
		return err
	}
	provider, err := p.provider(address)
	if err != nil {
		return err
	}
	version, err := registry.ParseVersion(item.Version)
	if err == nil {
		err = provider.Check(version)
	} else {
		version, err = newestOffered(ctx, provider, spec, item.Version)
	}
	if err != nil {
		return err
	}
	item.Chosen = version.String()

	pkg := registry.Package{Provider: address, Version: version, Platform: item.Platform}
	evidence, err := provider.View.Evidence(ctx, pkg, cache.Choice{Hashes: item.Hashes})
	if err != nil {
		return err
	}
	archive, err := provider.View.ArchivePart(ctx, evidence)
	if err != nil {
		return err
	}
	defer archive.Close()
	item.Size, err = archive.Seek(0, io.SeekEnd)
	return err
}

func newestOffered(ctx context.Context, provider protocol.Provider, spec constraints.IntersectionSpec, text string) (versions.Version, error) {
	wanted, offered := versions.Released, provider.VersionsForRanges
	if len(spec) > 0 {
		wanted = versions.MeetingConstraints(spec)
	}
	if pinned := len(wanted.AllRequested().List()) > 0; pinned {
		offered = provider.Versions
	}
	list, err := offered(ctx, cache.Freshness{})
	if err != nil {
		return versions.Unspecified, err
	}
	newest := list.Versions().NewestInSet(wanted)
	if newest == versions.Unspecified {
		return newest, fmt.Errorf("no version of %s that this server offers meets %q", provider.Address, text)
	}
	return newest, nil
}
