package helper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
)

// What OpenTofu asks of an artifact that is a module.
const (
	moduleArtifactType = "application/vnd.opentofu.modulepkg"
	zipLayerType       = "archive/zip"
	maxManifestSize    = 4 << 20
)

type ociOrigin struct {
	modulegetter.Request
	repository *remote.Repository
	manifest   ocispec.Descriptor // once the revision is known
}

func openOCI(request modulegetter.Request, address *url.URL) (*ociOrigin, error) {
	name := registry.Reference{Registry: address.Host, Repository: strings.TrimPrefix(address.Path, "/"), Reference: "latest"}
	query := address.Query()
	var invalid error
	switch {
	case len(query) == 1 && len(query["tag"]) == 1:
		name.Reference = query.Get("tag")
		invalid = name.ValidateReferenceAsTag()
	case len(query) == 1 && len(query["digest"]) == 1:
		name.Reference = query.Get("digest")
		invalid = name.ValidateReferenceAsDigest()
	case len(query) > 0:
		invalid = errors.New("an OCI source takes one tag or one digest")
	}
	if err := errors.Join(invalid, name.Validate()); err != nil {
		return nil, err
	}
	login, err := findLogin(name.Registry, name.Repository)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCredentials, err)
	}
	client := &auth.Client{Client: http.DefaultClient, Cache: auth.NewCache(), Credential: login.credential}
	return &ociOrigin{Request: request, repository: &remote.Repository{Client: client, Reference: name}}, nil
}

func (o *ociOrigin) revision(ctx context.Context) (_ string, err error) {
	o.manifest, err = o.repository.Resolve(ctx, o.repository.Reference.Reference)
	return o.manifest.Digest.String(), err
}

func (o *ociOrigin) download(ctx context.Context) (source modulearchive.Source, pinned bool, _ error) {
	source = o.Source()
	source.Format, source.Commit = "zip", o.manifest.Digest.String()
	layer, err := o.zipLayer(ctx)
	if err != nil {
		return source, false, err
	}
	blob, err := o.repository.Fetch(ctx, layer)
	if err != nil {
		return source, false, err
	}
	defer blob.Close()
	file, err := os.Create(source.Archive())
	if err != nil {
		return source, false, err
	}
	checked := content.NewVerifyReader(blob, layer)
	if _, err = io.Copy(file, checked); err == nil {
		err = checked.Verify()
	}
	return source, o.repository.Reference.Reference == source.Commit, errors.Join(err, file.Close())
}

// zipLayer returns the one layer that has the module's files.
func (o *ociOrigin) zipLayer(ctx context.Context) (none ocispec.Descriptor, _ error) {
	if o.manifest.MediaType != ocispec.MediaTypeImageManifest || o.manifest.Size > maxManifestSize {
		return none, errors.New("it is not an image manifest of at most 4 MiB")
	}
	text, err := content.FetchAll(ctx, o.repository, o.manifest)
	if err != nil {
		return none, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return none, fmt.Errorf("its manifest is not valid: %w", err)
	}
	layers := slices.DeleteFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return layer.MediaType != zipLayerType })
	if manifest.MediaType != o.manifest.MediaType || manifest.ArtifactType != moduleArtifactType || len(layers) != 1 {
		return none, errors.New("it is not a module for OpenTofu with one zip layer")
	}
	return layers[0], new(modulearchive.Budget).Spend(layers[0].Size)
}
