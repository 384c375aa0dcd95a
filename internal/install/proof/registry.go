package proof

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/registry"
)

// Every provider has these versions. Under the constraint "~> 1.0" a client
// picks newVersion, so a lock file that still has oldVersion was obeyed.
const (
	oldVersion = "1.0.0"
	newVersion = "1.1.0"
)

var publishedVersions = []string{oldVersion, newVersion, "1.2.0-beta1", "2.0.0"}

// otherPlatform is published beside the client's own. No client is built for it.
var otherPlatform = registry.Platform{OS: "other", Arch: "arch"}

// Providers of these types have an expired key, and none.
const (
	expiredType  = "expired"
	unsignedType = "unsigned"
)

// tinyPackage is one build of a provider. Its program is a line of text, as
// init never starts a provider.
type tinyPackage struct {
	kind, version string
	platform      registry.Platform
}

func (p tinyPackage) program() string { return "terraform-provider-" + p.kind + "_v" + p.version }

func (p tinyPackage) archiveName() string {
	return fmt.Sprintf("terraform-provider-%s_%s_%s.zip", p.kind, p.version, p.platform)
}

func (p tinyPackage) files() map[string]string {
	return map[string]string{p.program(): "not a program, but " + p.archiveName() + "\n", "README.txt": "Part of a check by tfcache.\n"}
}

// archive gives the same bytes every time. Writes to memory cannot fail.
func (p tinyPackage) archive() []byte {
	var packed bytes.Buffer
	writer, files := zip.NewWriter(&packed), p.files()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name}
		header.SetMode(0o644)
		if name == p.program() {
			header.SetMode(0o755)
		}
		file, _ := writer.CreateHeader(header)
		_, _ = io.WriteString(file, files[name])
	}
	_ = writer.Close()
	return packed.Bytes()
}

func (p tinyPackage) digest() registry.Digest { return sha256.Sum256(p.archive()) }

func (p tinyPackage) archiveHash() registry.Hash { return p.digest().Hash() }

func (p tinyPackage) treeHash() registry.Hash {
	files := p.files()
	hash, _ := dirhash.Hash1(slices.Collect(maps.Keys(files)), func(name string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(files[name])), nil
	})
	return registry.Hash(hash)
}

// tinyRegistry is a registry and a network mirror on loopback. It has a
// provider of every name, and makes each package when it is asked for.
type tinyRegistry struct {
	platform       registry.Platform
	valid, expired *signer
	// The registry is plain HTTP, which a host block allows. A mirror must be HTTPS.
	web, mirror *httptest.Server
	// sawLogin is set once a request for an archive has come with a password.
	sawLogin atomic.Bool
}

func startRegistry(platform registry.Platform) (_ *tinyRegistry, err error) {
	g := &tinyRegistry{platform: platform}
	if g.valid, err = newSigner(0); err != nil {
		return nil, err
	}
	if g.expired, err = newSigner(time.Hour); err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /providers/{namespace}/{kind}/versions", g.serveVersions)
	routes.HandleFunc("GET /providers/{namespace}/{kind}/{version}/download/{os}/{arch}", g.serveRecord)
	routes.HandleFunc("GET /files/{kind}/{version}/{name}", g.serveFile)
	routes.HandleFunc("GET /mirror/{host}/{namespace}/{kind}/{name}", g.serveMirror)
	if g.web, err = newServer(routes); err != nil {
		return nil, err
	}
	if g.mirror, err = newServer(routes); err != nil {
		return nil, errors.Join(err, g.web.Listener.Close())
	}
	g.web.Start()
	g.mirror.StartTLS()
	return g, nil
}

// newServer does not leave the listening to httptest, which panics if it cannot.
func newServer(routes http.Handler) (*httptest.Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listening on loopback: %w", err)
	}
	config := &http.Server{Handler: routes, ReadHeaderTimeout: timeLimit, ErrorLog: log.New(io.Discard, "", 0)}
	return &httptest.Server{Listener: listener, Config: config}, nil
}

func (g *tinyRegistry) close() {
	g.web.Close()
	g.mirror.Close()
}

func (g *tinyRegistry) mirrorCertificate() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: g.mirror.Certificate().Raw}))
}

func (g *tinyRegistry) builds(kind, version string) []tinyPackage {
	return []tinyPackage{{kind, version, g.platform}, {kind, version, otherPlatform}}
}

func (g *tinyRegistry) fileURL(p tinyPackage, name string) string {
	return fmt.Sprintf("%s/files/%s/%s/%s", g.web.URL, p.kind, p.version, name)
}

func (g *tinyRegistry) signerOf(kind string) *signer {
	if kind == expiredType {
		return g.expired
	}
	return g.valid
}

// object is a JSON object that is only ever written.
type object map[string]any

func reply(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

func (g *tinyRegistry) serveVersions(w http.ResponseWriter, _ *http.Request) {
	platforms := []object{{"os": g.platform.OS, "arch": g.platform.Arch}, {"os": otherPlatform.OS, "arch": otherPlatform.Arch}}
	var list []object
	for _, version := range publishedVersions {
		list = append(list, object{"version": version, "protocols": []string{"6.0"}, "platforms": platforms})
	}
	reply(w, object{"versions": list})
}

func (g *tinyRegistry) serveRecord(w http.ResponseWriter, r *http.Request) {
	p := tinyPackage{r.PathValue("kind"), r.PathValue("version"), registry.Platform{OS: r.PathValue("os"), Arch: r.PathValue("arch")}}
	keys, packages := []object{}, object{}
	if key := g.signerOf(p.kind); p.kind != unsignedType {
		keys = append(keys, object{"key_id": key.id(), "ascii_armor": key.public})
	}
	for _, build := range g.builds(p.kind, p.version) {
		packages[build.platform.String()] = object{"hashes": []registry.Hash{build.treeHash(), build.archiveHash()}, "package_size": len(build.archive())}
	}
	reply(w, object{
		"os": p.platform.OS, "arch": p.platform.Arch, "protocols": []string{"6.0"}, "filename": p.archiveName(), "shasum": p.digest(),
		"download_url": g.fileURL(p, p.archiveName()), "shasums_url": g.fileURL(p, "SHA256SUMS"), "shasums_signature_url": g.fileURL(p, "SHA256SUMS.sig"),
		"signing_keys": object{"gpg_public_keys": keys}, "packages": packages,
	})
}

func (g *tinyRegistry) serveFile(w http.ResponseWriter, r *http.Request) {
	kind, version, name := r.PathValue("kind"), r.PathValue("version"), r.PathValue("name")
	// Real releases list a manifest too, and clients lock its checksum with the others.
	sums := fmt.Appendf(nil, "%x  terraform-provider-%s_%s_manifest.json\n", sha256.Sum256([]byte("{}")), kind, version)
	files := map[string][]byte{}
	for _, build := range g.builds(kind, version) {
		files[build.archiveName()] = build.archive()
		sums = fmt.Appendf(sums, "%s  %s\n", build.digest(), build.archiveName())
	}
	files["SHA256SUMS"] = sums
	if name == "SHA256SUMS.sig" {
		files[name] = g.signerOf(kind).sign(sums)
	}
	if files[name] == nil {
		http.NotFound(w, r)
		return
	}
	if _, _, loggedIn := r.BasicAuth(); loggedIn {
		g.sawLogin.Store(true)
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(files[name]))
}

func (g *tinyRegistry) serveMirror(w http.ResponseWriter, r *http.Request) {
	listed := object{}
	version := strings.TrimSuffix(r.PathValue("name"), ".json")
	if version == "index" {
		for _, published := range publishedVersions {
			listed[published] = object{}
		}
		reply(w, object{"versions": listed})
		return
	}
	for _, build := range g.builds(r.PathValue("kind"), version) {
		url := g.mirror.URL + strings.TrimPrefix(g.fileURL(build, build.archiveName()), g.web.URL)
		listed[build.platform.String()] = object{"url": url, "hashes": []registry.Hash{build.treeHash(), build.archiveHash()}}
	}
	reply(w, object{"archives": listed})
}
