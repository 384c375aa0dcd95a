package clientrelease

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// Source is where releases come from: their makers, or a tfcache server. Package
// registry's Origin, Server and Fallback are each one.
type Source interface {
	FetchFile(context.Context, registry.File) ([]byte, error)
	DownloadFile(context.Context, registry.File, registry.Sink) error
}

// These paths are the same on the makers' sites, and below a server's [route.Clients].
const (
	TerraformFolder = "/terraform"
	OpenTofuFolder  = "/opentofu/opentofu/releases/download"
	OpenTofuList    = "/tofu/api.json"
)

const terraformSite = "releases.hashicorp.com"

func (p Product) file(site string, parts ...string) registry.File {
	below := path.Join(parts...)
	return registry.File{URL: &url.URL{Scheme: "https", Host: site, Path: below}, ServerPath: route.Clients + below, Registry: p.Registry()}
}

// Folder is the name of the release's folder in [TerraformFolder] or [OpenTofuFolder].
func (r Release) Folder() string {
	if r.Product == OpenTofu {
		return "v" + r.Version.String()
	}
	return r.Version.String()
}

func (r Release) file(name string) registry.File {
	if r.Product == OpenTofu {
		return r.Product.file("github.com", OpenTofuFolder, r.Folder(), name)
	}
	return r.Product.file(terraformSite, TerraformFolder, r.Folder(), name)
}

// FetchList returns the archives of all of a product's releases, in the order of [Compare].
func FetchList(ctx context.Context, from Source, product Product) ([]Archive, error) {
	file := product.file(terraformSite, TerraformFolder, IndexName)
	if product == OpenTofu {
		file = product.file("get.opentofu.org", OpenTofuList)
	}
	raw, err := from.FetchFile(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("listing the releases of %s: %w", product.Title(), err)
	}
	archives, err := parseList(product, raw)
	if err != nil { // such as a captive portal's page
		return nil, &registry.OutageError{Host: file.URL.Host, Cause: fmt.Errorf("its list of releases is not valid: %w", err)}
	}
	return archives, nil
}

// maxEvidence bounds each file of the evidence, which is kept in one record.
const maxEvidence = 1 << 20

// FetchEvidence returns a release's checksums and signatures, which are not yet verified.
func FetchEvidence(ctx context.Context, from Source, r Release) (evidence Evidence, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	for name, field := range evidence.fields(r) {
		group.Go(func() (err error) {
			*field, err = from.FetchFile(ctx, r.file(name))
			optional := name != r.SumsName() && name != r.SignatureName()
			switch {
			case optional && errors.Is(err, registry.ErrNotFound):
				return nil
			case len(*field) > maxEvidence:
				return fmt.Errorf("%s is %w", name, registry.ErrTooLarge)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Evidence{}, fmt.Errorf("fetching %s: %w", r, err)
	}
	return evidence, nil
}

// Download writes an archive to sink. The caller checks its digest.
func Download(ctx context.Context, from Source, a Archive, sink registry.Sink) error {
	if err := from.DownloadFile(ctx, a.file(a.Name()), sink); err != nil {
		return fmt.Errorf("fetching %s: %w", a, err)
	}
	return nil
}
