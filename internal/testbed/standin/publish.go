package standin

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
)

// ThisPlatform is the only platform whose archives hold a real program.
const ThisPlatform = runtime.GOOS + "_" + runtime.GOARCH

// Provider is one version to publish.
type Provider struct {
	Address string // "namespace/type"
	Version string

	Program   *Program // for this platform; nil gives a few bytes that install but do not run
	Archive   []byte   // a ready-made zip for this platform, in place of Program
	Note      string   // put in every archive, to give a version other bytes
	Platforms []string // default: this one, and five common ones
	Protocols []string // default: 6.0
	Signer    *Signer  // default: the stand-in's own
	Unsigned  bool     // the record lists no keys
}

type release struct {
	Provider
	builds map[string]build // by platform
}

type build struct {
	filename, digest, treeHash string
	size                       int
}

func (r *release) dir() string { return "providers/" + r.Address + "/" + r.Version + "/" }

// Publish adds a version, or replaces one.
func (g *Registry) Publish(p Provider) error {
	if p.Platforms == nil {
		p.Platforms = []string{ThisPlatform, "darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64", "windows_amd64"}
	}
	if p.Protocols == nil {
		p.Protocols = []string{"6.0"}
	}
	p.Signer = cmp.Or(p.Signer, g.signer)
	r := &release{Provider: p, builds: map[string]build{}}
	stem := "terraform-provider-" + path.Base(p.Address) + "_"
	files := map[string][]byte{stem + p.Version + "_manifest.json": []byte(`{"version":1}`)}
	for _, platform := range p.Platforms {
		archive, treeHash, err := p.pack(stem+"v"+p.Version, platform)
		if err != nil {
			return err
		}
		name := stem + p.Version + "_" + platform + ".zip"
		files[name] = archive
		r.builds[platform] = build{name, fmt.Sprintf("%x", sha256.Sum256(archive)), treeHash, len(archive)}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	signature, err := p.Signer.sign(sums)
	if err != nil {
		return err
	}
	forged, err := p.Signer.sign([]byte("other text"))
	if err != nil {
		return err
	}
	files["SHA256SUMS"], files["SHA256SUMS.sig"], files["SHA256SUMS.sig"+forgedSuffix] = sums, signature, forged

	g.Withdraw(p.Address, p.Version)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.providers = append(g.providers, r)
	for name, content := range files {
		g.files[r.dir()+name] = content
	}
	return nil
}

func (p Provider) pack(programName, platform string) (archive []byte, treeHash string, err error) {
	program := text("placeholder for " + platform + "\n")
	if platform == ThisPlatform {
		if p.Archive != nil {
			return p.Archive, "", nil
		}
		program = cmp.Or(p.Program, program)
	}
	type zipped struct {
		archive  []byte
		treeHash string
	}
	notice := p.Address + " " + p.Version + " " + p.Note + "\n"
	if made, ok := program.archives.Load(notice); ok {
		return made.(zipped).archive, made.(zipped).treeHash, nil
	}
	if archive, treeHash, err = zipOf(entry{"NOTICE.txt", 0o644, text(notice)}, entry{programName, 0o755, program}); err == nil {
		program.archives.Store(notice, zipped{archive, treeHash})
	}
	return archive, treeHash, err
}

// Withdraw takes a version and its files away.
func (g *Registry) Withdraw(address, version string) {
	gone := &release{Provider: Provider{Address: address, Version: version}}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.providers = slices.DeleteFunc(g.providers, func(r *release) bool { return r.dir() == gone.dir() })
	maps.DeleteFunc(g.files, func(name string, _ []byte) bool { return strings.HasPrefix(name, gone.dir()) })
}

// SendPackages sets whether records carry the "packages" field that OpenTofu
// 1.12 reads. They do not at first.
func (g *Registry) SendPackages(send bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sendPackages = send
}

// Archive returns the zip of a published package, or nil.
func (g *Registry) Archive(address, version, platform string) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.files[archivePath(address, version, platform)])
}

func archivePath(address, version, platform string) string {
	return fmt.Sprintf("providers/%s/%s/terraform-provider-%s_%[2]s_%[4]s.zip", address, version, path.Base(address), platform)
}

type module struct{ address, version, location string }

// PublishModule adds a version of "namespace/name/system" as a tarball of files.
func (g *Registry) PublishModule(address, version string, files map[string]string) error {
	tarball, err := Tarball(files)
	if err != nil {
		return err
	}
	name := "modules/" + address + "/" + version + ".tar.gz"
	g.mu.Lock()
	g.files[name] = tarball
	g.mu.Unlock()
	g.PublishModuleAt(address, version, fileURL(name))
	return nil
}

// PublishModuleAt adds a module version that lives at any location.
func (g *Registry) PublishModuleAt(address, version, location string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.modules = append(g.modules, module{address, version, location})
}
