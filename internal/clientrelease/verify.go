package clientrelease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
	"github.com/opentofu/tofudl"

	"github.com/tfcache/tfcache/registry"
)

// ErrUnverified is in the chain of an error when a release is not as its maker signed it.
var ErrUnverified = errors.New("failed verification")

// Keys says whose signatures count. The zero value means the makers', which are
// built into their libraries.
type Keys struct {
	// StandIn is an armored public key that takes the place of both. Only tests set it.
	StandIn string
}

// standInVariable names the environment variable from which a test's build of
// tfcache takes [Keys.StandIn]. Package testbed has the linker set it. It is empty
// in every other build, so no setting makes a user's tfcache trust another key.
var standInVariable string

// Verify checks that evidence was signed by the product's maker, and is this
// release's. The caller then compares an archive with [Evidence.Digests].
func (k Keys) Verify(r Release, evidence Evidence) error {
	if k.StandIn == "" && standInVariable != "" {
		k.StandIn = os.Getenv(standInVariable)
	}
	archives := slices.Collect(maps.Keys(evidence.Digests(r)))
	if len(archives) == 0 {
		return fmt.Errorf("%s %w: its checksums name none of its archives", r, ErrUnverified)
	}
	verify := k.verifyTerraform
	if r.Product == OpenTofu {
		verify = k.verifyOpenTofu
	}
	if err := verify(slices.MinFunc(archives, Compare), evidence); err != nil {
		return fmt.Errorf("%s %w: its checksums do not bear a valid signature of its maker: %w", r, ErrUnverified, err)
	}
	return nil
}

// verifyOpenTofu gives tofudl an empty archive. tofudl checks the signature first,
// so a complaint about the archive means that the signature holds.
func (k Keys) verifyOpenTofu(sample Archive, evidence Evidence) error {
	// Without a client of its own, tofudl changes http.DefaultTransport. It makes no request here.
	downloader, err := tofudl.New(tofudl.ConfigGPGKey(k.StandIn), tofudl.ConfigHTTPClient(&http.Client{}))
	if err != nil {
		return err
	}
	err = downloader.VerifyArtifact(sample.Name(), nil, evidence.Sums, evidence.Signature)
	if _, onlyTheArchive := errors.AsType[*tofudl.ArtifactCorruptedError](err); onlyTheArchive {
		return nil
	}
	return err
}

// verifyTerraform has hc-install start an install from memory, as that is the only
// check that it exports. It asks for the archive once the signature holds, and is
// stopped there, before it has written anything.
func (k Keys) verifyTerraform(sample Archive, evidence Evidence) error {
	version, err := goversion.NewVersion(sample.Version.String())
	if err != nil {
		return err
	}
	install := releases.ExactVersion{
		Product: product.Terraform, Version: version, InstallDir: os.DevNull, ArmoredPublicKey: k.StandIn,
		HTTPClient: &http.Client{Transport: evidenceSite{sample, evidence}},
	}
	_, err = install.Install(context.Background())
	if errors.Is(err, errArchiveWanted) {
		return nil
	}
	return err
}

var errArchiveWanted = errors.New("the archive was asked for")

// evidenceSite answers hc-install's requests from evidence.
type evidenceSite struct {
	sample   Archive
	evidence Evidence
}

func (s evidenceSite) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	name := path.Base(request.URL.Path)
	body := s.evidence.File(s.sample.Release, name)
	switch name {
	case s.sample.Name():
		return nil, errArchiveWanted
	case IndexName:
		// hc-install takes only this machine's platform, and the evidence may be another's.
		index, here := IndexOf(s.sample.Release, []Archive{s.sample}), registry.ThisPlatform()
		index.Builds[0].OS, index.Builds[0].Arch = here.OS, here.Arch
		body, err = json.Marshal(index)
	}
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(body))}, err
}
