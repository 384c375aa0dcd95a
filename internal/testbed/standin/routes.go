package standin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// forgedSuffix marks the file that the BadSignature fault serves in a signature's place.
const forgedSuffix = ".forged"

func fileURL(name string) string { return "https://" + ReleasesHost + "/files/" + name }

func (g *Registry) newRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, map[string]string{"providers.v1": "/v1/providers/", "modules.v1": "/v1/modules/"})
	})
	mux.HandleFunc("/v1/providers/{namespace}/{type}/versions", g.serveVersions)
	mux.HandleFunc("/v1/providers/{namespace}/{type}/{version}/download/{os}/{arch}", g.serveRecord)
	mux.HandleFunc("/v1/modules/{namespace}/{name}/{system}/versions", g.serveModuleVersions)
	mux.HandleFunc("/v1/modules/{namespace}/{name}/{system}/{version}/download", g.serveModuleLocation)
	mux.HandleFunc(MirrorHost+"/{host}/{namespace}/{type}/{file}", g.serveMirror)
	mux.HandleFunc(ReleasesHost+"/files/{name...}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+CDNHost+"/"+r.PathValue("name"), http.StatusFound)
	})
	mux.HandleFunc(CDNHost+"/{name...}", g.serveFile)
	g.addClientRoutes(mux)
	return mux
}

func reply[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

// releases returns the requested provider's versions: all, or the one named.
func (g *Registry) releases(r *http.Request, version string) (found []*release) {
	address := strings.ToLower(r.PathValue("namespace") + "/" + r.PathValue("type"))
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, release := range g.providers {
		if release.Address == address && (version == "" || version == release.Version) {
			found = append(found, release)
		}
	}
	return found
}

type platform struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

func (g *Registry) serveVersions(w http.ResponseWriter, r *http.Request) {
	type version struct {
		Version   string     `json:"version"`
		Protocols []string   `json:"protocols"`
		Platforms []platform `json:"platforms"`
	}
	var list []version
	for _, release := range g.releases(r, "") {
		v := version{Version: release.Version, Protocols: release.Protocols}
		for _, name := range slices.Sorted(maps.Keys(release.builds)) {
			os, arch, _ := strings.Cut(name, "_")
			v.Platforms = append(v.Platforms, platform{os, arch})
		}
		list = append(list, v)
	}
	if list == nil {
		http.NotFound(w, r)
		return
	}
	reply(w, map[string][]version{"versions": list})
}

type record struct {
	platform
	Protocols    []string                 `json:"protocols"`
	Filename     string                   `json:"filename"`
	Digest       string                   `json:"shasum"`
	ArchiveURL   string                   `json:"download_url"`
	SumsURL      string                   `json:"shasums_url"`
	SignatureURL string                   `json:"shasums_signature_url"`
	Keys         map[string][]publicKey   `json:"signing_keys"`
	Packages     map[string]recordPackage `json:"packages,omitempty"`
}

type publicKey struct {
	ID    string `json:"key_id"`
	Armor string `json:"ascii_armor"`
}

type recordPackage struct {
	Hashes []string `json:"hashes"`
	Size   int      `json:"package_size"`
}

func (g *Registry) serveRecord(w http.ResponseWriter, r *http.Request) {
	wanted := platform{r.PathValue("os"), r.PathValue("arch")}
	for _, release := range g.releases(r, r.PathValue("version")) {
		b, ok := release.builds[wanted.OS+"_"+wanted.Arch]
		if !ok {
			continue
		}
		keys := []publicKey{}
		if !release.Unsigned {
			keys = append(keys, publicKey{release.Signer.entity.PrimaryKey.KeyIdString(), release.Signer.public})
		}
		base := fileURL(release.dir())
		reply(w, record{
			platform: wanted, Protocols: release.Protocols, Filename: b.filename, Digest: b.digest,
			ArchiveURL: base + b.filename, SumsURL: base + "SHA256SUMS", SignatureURL: base + "SHA256SUMS.sig",
			Keys: map[string][]publicKey{"gpg_public_keys": keys}, Packages: g.packages(release),
		})
		return
	}
	http.NotFound(w, r)
}

func (g *Registry) packages(r *release) map[string]recordPackage {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.sendPackages {
		return nil
	}
	packages := map[string]recordPackage{}
	for name, b := range r.builds {
		packages[name] = recordPackage{b.hashes(), b.size}
	}
	return packages
}

func (b build) hashes() []string {
	if b.treeHash == "" {
		return []string{"zh:" + b.digest}
	}
	return []string{b.treeHash, "zh:" + b.digest}
}

func (g *Registry) serveMirror(w http.ResponseWriter, r *http.Request) {
	type archive struct {
		URL    string   `json:"url"`
		Hashes []string `json:"hashes"`
	}
	version := strings.TrimSuffix(r.PathValue("file"), ".json")
	if version == "index" {
		version = ""
	}
	found := g.releases(r, version)
	switch {
	case found == nil:
		http.NotFound(w, r)
	case version == "":
		versions := map[string]struct{}{}
		for _, release := range found {
			versions[release.Version] = struct{}{}
		}
		reply(w, map[string]map[string]struct{}{"versions": versions})
	default:
		archives := map[string]archive{}
		for name, b := range found[0].builds {
			archives[name] = archive{"https://" + CDNHost + "/" + found[0].dir() + b.filename, b.hashes()}
		}
		reply(w, map[string]map[string]archive{"archives": archives})
	}
}

func (g *Registry) moduleVersions(r *http.Request) []module {
	address := r.PathValue("namespace") + "/" + r.PathValue("name") + "/" + r.PathValue("system")
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.modules), func(m module) bool { return m.address != address })
}

func (g *Registry) serveModuleVersions(w http.ResponseWriter, r *http.Request) {
	type versionList struct {
		Versions []map[string]string `json:"versions"`
	}
	var list versionList
	for _, m := range g.moduleVersions(r) {
		list.Versions = append(list.Versions, map[string]string{"version": m.version})
	}
	if list.Versions == nil {
		http.NotFound(w, r)
		return
	}
	reply(w, map[string][]versionList{"modules": {list}})
}

func (g *Registry) serveModuleLocation(w http.ResponseWriter, r *http.Request) {
	for _, m := range slices.Backward(g.moduleVersions(r)) {
		if m.version == r.PathValue("version") {
			w.Header().Set("X-Terraform-Get", m.location)
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	http.NotFound(w, r)
}

func (g *Registry) serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	g.mu.Lock()
	fault := g.wire.fault
	if fault == BadSignature && strings.HasSuffix(name, ".sig") {
		name += forgedSuffix
	}
	content, ok := g.files[name]
	g.mu.Unlock()
	if !ok {
		http.NotFound(w, r)
		return
	}
	if fault == NoRanges {
		r.Header.Del("Range")
	}
	if strings.HasSuffix(name, ".zip") || strings.HasSuffix(name, ".tar.gz") {
		w = &archiveWriter{ResponseWriter: w, registry: g, name: name, size: int64(len(content))}
	}
	// An archive ends in its checksums, so its tail tells it from any other.
	w.Header().Set("ETag", fmt.Sprintf(`"%x-%x"`, len(content), crc32.ChecksumIEEE(content[max(0, len(content)-1024):])))
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
