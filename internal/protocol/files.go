package protocol

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/registry"
)

const (
	sumsName      = "SHA256SUMS"
	signatureName = "SHA256SUMS.sig"

	// unknownDigest stands in a path for whichever build the cache serves by default.
	unknownDigest = "default"
)

// providerFilePath names the package as well as the digest, so that any replica
// can fetch the file, and a republished version never changes what a URL means.
func providerFilePath(pkg registry.Package, digest registry.Digest, name string) string {
	which := unknownDigest
	if digest != (registry.Digest{}) {
		which = digest.String()
	}
	return strings.Join([]string{
		"providers", pkg.Provider.Hostname.String(), pkg.Provider.Namespace, pkg.Provider.Type,
		pkg.Version.String(), pkg.Platform.String(), which, name,
	}, "/")
}

func (h *Handlers) providerFile(w *Response, r *http.Request) error {
	provider, err := h.requestedProvider(r)
	if err != nil {
		return err
	}
	pkg, err := provider.parsePackage(param(r, "version"), param(r, "platform"))
	if err != nil {
		return err
	}
	var digest registry.Digest
	if text := param(r, "digest"); text != unknownDigest {
		if digest, err = registry.ParseDigest(text); err != nil {
			return Malformed(err)
		}
	}
	name := param(r, "name")
	if name != pkg.ArchiveName() && name != sumsName && name != signatureName {
		return fmt.Errorf("file %q %w for %s", name, registry.ErrNotFound, pkg)
	}
	evidence, err := h.evidenceFor(r.Context(), provider, pkg, digest)
	if err != nil {
		return err
	}

	if name == sumsName || name == signatureName {
		if evidence.Mirrored {
			return fmt.Errorf("%s %w for %s: it came from a mirror", name, registry.ErrNotFound, pkg)
		}
		content := evidence.Sums
		if name == signatureName {
			content = evidence.Signature
		}
		serveFile(w, r, "application/octet-stream", sha256.Sum256(content), bytes.NewReader(content))
		return nil
	}
	archive, key, err := provider.View.ArchiveWithKey(r.Context(), evidence, !startsTransfer(r))
	if err != nil {
		return err
	}
	defer archive.Close()
	w.Download = uses.Package{Provider: pkg.Provider.String(), Version: pkg.Version.String()}
	if !h.Redirected(w, r, key) {
		serveFile(w, r, "application/zip", evidence.Digest, archive)
	}
	return nil
}

// startsTransfer reports whether a request is for the start of the file. Only that
// one counts as a hit, so a download in many ranges counts once.
func startsTransfer(r *http.Request) bool {
	ranges := r.Header.Get("Range")
	return r.Method == http.MethodGet && (ranges == "" || strings.HasPrefix(ranges, "bytes=0-"))
}

// evidenceFor finds one build of a package, or with a zero digest the default one.
func (h *Handlers) evidenceFor(ctx context.Context, provider Provider, pkg registry.Package, digest registry.Digest) (registry.Evidence, error) {
	choice, named := h.Choose(pkg), digest != registry.Digest{}
	if named {
		choice.Hashes = []registry.Hash{digest.Hash()}
	}
	evidence, err := provider.View.Evidence(ctx, pkg, choice)
	if err == nil && named && evidence.Digest != digest {
		err = remedy.Add(fmt.Errorf("build %s of %s %w: its origin now has other bytes", digest, pkg, registry.ErrNotFound), "run init again")
	}
	return evidence, err
}

// serveFile answers GET and HEAD, with ranges and conditions. The digest, if
// known, is the content's.
func serveFile(w *Response, r *http.Request, contentType string, digest registry.Digest, content io.ReadSeeker) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	if digest != (registry.Digest{}) {
		header.Set("ETag", `"`+digest.String()+`"`)
	}
	http.ServeContent(w, r, "", time.Time{}, content)
}
