package standin

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// ClientRelease is a release of "tofu" or "terraform", as its maker would publish it.
type ClientRelease struct {
	Command, Version string
	// Programs has the client's file for each platform.
	Programs map[string][]byte
	// Tarballs adds a .tar.gz beside each zip, as OpenTofu does.
	Tarballs bool
	// Signer defaults to the one whose key is [Registry.ClientKey].
	Signer *Signer
}

// ClientKey is the armored key with which the stand-in signs as both makers.
func (g *Registry) ClientKey() string { return g.signer.public }

func clientFolder(command, version string) string { return "clients/" + command + "/" + version + "/" }

// PublishClient adds a release, or replaces it. Its archives are not compressed,
// since a real client would take seconds.
func (g *Registry) PublishClient(release ClientRelease) error {
	prefix, files := release.Command+"_"+release.Version+"_", map[string][]byte{}
	var err error
	for platform, program := range release.Programs {
		if files[prefix+platform+".zip"], err = zipProgram(release.Command, program); err != nil {
			return err
		}
		if release.Tarballs {
			if files[prefix+platform+".tar.gz"], err = tarProgram(release.Command, program); err != nil {
				return err
			}
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	signer, signature := release.Signer, prefix+"SHA256SUMS.sig"
	if signer == nil {
		signer = g.signer
	}
	if release.Command == "tofu" {
		files[signature], files[prefix+"SHA256SUMS.pem"] = []byte("cosign's signature"), []byte("cosign's certificate")
		signature = prefix + "SHA256SUMS.gpgsig"
	}
	files[prefix+"SHA256SUMS"] = sums
	files[signature], err = signer.sign(sums)
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, content := range files {
		g.files[clientFolder(release.Command, release.Version)+name] = content
	}
	return err
}

func zipProgram(name string, program []byte) ([]byte, error) {
	archive := bytes.NewBuffer(make([]byte, 0, len(program)+1024))
	packer, header := zip.NewWriter(archive), &zip.FileHeader{Name: name}
	header.SetMode(0o755)
	entry, err := packer.CreateHeader(header)
	if err == nil {
		_, err = entry.Write(program)
	}
	err = errors.Join(err, packer.Close())
	return archive.Bytes(), err
}

func tarProgram(name string, program []byte) ([]byte, error) {
	var archive bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&archive, gzip.NoCompression) // the level is a valid one
	packer := tar.NewWriter(compressor)
	err := packer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(program))})
	if err == nil {
		_, err = packer.Write(program)
	}
	err = errors.Join(err, packer.Close(), compressor.Close())
	return archive.Bytes(), err
}

// ClientDownloads is [Registry.Downloads] for a client's zip.
func (g *Registry) ClientDownloads(command, version, platform string) float64 {
	return g.timesSent(fmt.Sprintf("%s%s_%s_%s.zip", clientFolder(command, version), command, version, platform))
}

// addClientRoutes plays the makers' sites.
func (g *Registry) addClientRoutes(mux *http.ServeMux) {
	redirect := func(command string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			folder := clientFolder(command, strings.TrimPrefix(r.PathValue("version"), "v"))
			http.Redirect(w, r, "https://"+CDNHost+"/"+folder+r.PathValue("name"), http.StatusFound)
		}
	}
	mux.HandleFunc("releases.hashicorp.com/terraform/{version}/{name}", redirect("terraform"))
	mux.HandleFunc("github.com/opentofu/opentofu/releases/download/{version}/{name}", redirect("tofu"))
	mux.HandleFunc("releases.hashicorp.com/terraform/index.json", func(w http.ResponseWriter, _ *http.Request) {
		type build struct {
			Filename string `json:"filename"`
		}
		versions := map[string]map[string][]build{}
		for version, names := range g.clientFiles("terraform") {
			versions[version] = map[string][]build{}
			for _, name := range names {
				versions[version]["builds"] = append(versions[version]["builds"], build{name})
			}
		}
		reply(w, map[string]map[string]map[string][]build{"versions": versions})
	})
	mux.HandleFunc("get.opentofu.org/tofu/api.json", func(w http.ResponseWriter, _ *http.Request) {
		type release struct {
			ID    string   `json:"id"`
			Files []string `json:"files"`
		}
		releases := []release{}
		for version, names := range g.clientFiles("tofu") {
			releases = append(releases, release{version, names})
		}
		reply(w, map[string][]release{"versions": releases})
	})
}

// clientFiles lists the names of a client's files, by version.
func (g *Registry) clientFiles(command string) map[string][]string {
	g.mu.Lock()
	defer g.mu.Unlock()
	names := map[string][]string{}
	for file := range g.files {
		if below, ok := strings.CutPrefix(file, "clients/"+command+"/"); ok {
			version, name, _ := strings.Cut(below, "/")
			names[version] = append(names[version], name)
		}
	}
	return names
}
