// Package layout spells every key under which the cache stores something. It does
// no I/O. docs/storage-format.md says what the files hold.
//
//	format
//	published/                                      the only copy; see [Published]
//	v1/hosts/<host>.json
//	v1/servers/<id>.json
//	v1/providers/<via>/<host>/<namespace>/<type>/
//	    versions.json
//	    <version>/<os_arch>/pin, <sha256>.zip, .json, .h1, .used
//	v1/modules/
//	    archives/<sha256>.tar.gz, .used
//	    registry/<host>/<namespace>/<name>/<system>/versions.json, <version>/module.json
//	    redirected/<host>/<namespace>/<name>/<system>/<via>/, and the same below it
//	    sources/<id>/module.json
//	v1/clients/<product>/
//	    versions.json
//	    <version>/evidence.json, <os_arch>/<sha256>.zip, .tar.gz, .used
//	v1/leases/<id>                                  only in a bucket
//	v1/server/signing-key, jobs/<id>.json           only in a bucket
//	v1/server/uses.json.gz                          with no bucket, in v1/local/server
//	v1/local/                                       only on a disk
//	    trees/<sha256>/, trees/<sha256>.json, links/<sha256>/<id>, uploads/<id>, silent/<id>, locks/, tmp/
package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/net/idna"

	"github.com/tfcache/tfcache/registry"
)

// The keys and folders that depend on no name.
const (
	Format     = "format"
	Hosts      = "v1/hosts"
	Providers  = "v1/providers"
	Modules    = "v1/modules"
	Leases     = "v1/leases"
	ServerKey  = "v1/server/signing-key"
	ServerJobs = "v1/server/jobs"
	Local      = "v1/local"
	Trees      = Local + "/trees"
	Links      = Local + "/links"
	Uploads    = Local + "/uploads"
	Locks      = Local + "/locks"
	Staging    = Local + "/tmp"
)

// Host is the key of a host's discovery document.
func Host(host svchost.Hostname) string { return join(Hosts, host.String()) + ".json" }

// Server is the key of the record that says where a tfcache server's route leads.
func Server(route string) string { return "v1/servers/" + ID(route) + ".json" }

// Lease is the key by which replicas agree on who does the named work.
func Lease(work string) string { return Leases + "/" + ID(work) }

// Lock is the key by which processes agree on who does the named work.
func Lock(work string) string { return Locks + "/" + ID(work) }

// Hold is the key of the lock that keeps an archive and its tree from being removed.
func Hold(digest registry.Digest) string { return Locks + "/" + digest.String() + ".hold" }

// Upload is the key of the record that these keys have yet to reach the bucket.
func Upload(keys []string) string { return Uploads + "/" + ID(strings.Join(keys, "\n")) }

// Silent is the key of the empty file whose time says when a bucket was last found not to answer.
func Silent(bucket string) string { return Local + "/silent/" + ID(bucket) }

// Tree is the folder of an archive's unpacked files.
func Tree(digest registry.Digest) string { return Trees + "/" + digest.String() }

// Manifest is the key of the list of a tree's files.
func Manifest(digest registry.Digest) string { return Tree(digest) + ".json" }

// LinksTo is the folder that has a record for each link to a tree.
func LinksTo(digest registry.Digest) string { return Links + "/" + digest.String() }

// Link is the key of the record of one link, which is at an absolute path.
func Link(digest registry.Digest, link string) string { return LinksTo(digest) + "/" + ID(link) }

// VersionList is the key of the version list in a provider's or a module's folder.
func VersionList(folder string) string { return folder + "/versions.json" }

// IsVersionList reports whether key is a provider's or a module's version list.
func IsVersionList(key string) bool { return key == VersionList(path.Dir(key)) }

// Kind is the suffix by which the files that are named after one digest differ.
type Kind string

// The kinds of files. A module's archive has only a Used beside it.
const (
	Zip      Kind = ".zip"
	Tarball  Kind = ".tar.gz"
	Evidence Kind = ".json"
	TreeHash Kind = ".h1"
	Used     Kind = ".used" // empty; its time is the archive's last use
)

// IsArchive tells an archive from the records beside it.
func (k Kind) IsArchive() bool { return k != Evidence && k != TreeHash && k != Used }

// ParseDigestKey reads a key whose last part is a digest and a kind.
func ParseDigestKey(key string) (digest registry.Digest, kind Kind, ok bool) {
	name, extension, _ := strings.Cut(path.Base(key), ".")
	digest, err := registry.ParseDigest(name)
	return digest, Kind("." + extension), err == nil && extension != ""
}

// UsedBeside is the key of the [Used] file for an archive, or for one of its records.
func UsedBeside(key string) string {
	_, kind, _ := ParseDigestKey(key)
	return strings.TrimSuffix(key, string(kind)) + string(Used)
}

// ID names a file after text that is too long or odd to be a name.
func ID(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// join adds names, which may be any text, to a folder's key.
func join(folder string, names ...string) string {
	for _, name := range names {
		folder += "/" + escape(name)
	}
	return folder
}

// escape makes any text one part of a key, such that different texts stay
// different on case-blind and Windows file systems. It is percent-encoding.
func escape(name string) string {
	if name == "" {
		return "%"
	}
	var out strings.Builder
	out.Grow(len(name))
	for i := range len(name) {
		b := name[i]
		plain := 'a' <= b && b <= 'z' || '0' <= b && b <= '9' || b == '-' || b == '_' || b == '.' && i > 0 && i < len(name)-1
		if plain && (i > 0 || !windowsDevice(name)) {
			out.WriteByte(b)
		} else {
			fmt.Fprintf(&out, "%%%02x", b)
		}
	}
	return out.String()
}

// windowsDevice reports whether Windows would take a lower-case name for a device.
func windowsDevice(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	if len(stem) == 4 && '0' <= stem[3] && stem[3] <= '9' {
		return stem[:3] == "com" || stem[:3] == "lpt"
	}
	return stem == "con" || stem == "prn" || stem == "aux" || stem == "nul"
}

// A via names the place that a package came from, and is part of its key. Besides
// these, each mirror and each redirect has one, which its source gives.
const (
	// ViaOrigin is a host's own registry, directly or through a tfcache server.
	ViaOrigin = "origin"
	// ViaImport is a bundle or a mirror's folder. It stands in for every other via.
	ViaImport = "import"
	// ViaRedirectedImport is a bundle's package that had come through a host block.
	ViaRedirectedImport = "import-redirected"
)

// Archive identifies one stored archive of a provider's package. A package has
// several if it came by several vias, or was republished with other bytes.
type Archive struct {
	Via     string
	Package registry.Package
	Digest  registry.Digest
}

// Folder holds every archive of this package that came by this via.
func (a Archive) Folder() string {
	return join(VersionFolder(a.Via, a.Package.Provider, a.Package.Version), a.Package.Platform.String())
}

// Key is the key of one of the archive's files.
func (a Archive) Key(kind Kind) string { return a.Folder() + "/" + a.Digest.String() + string(kind) }

// Pin is the key of the file that names the package's default archive.
func (a Archive) Pin() string { return a.Folder() + "/pin" }

// IsPin reports whether key is a package's pin.
func IsPin(key string) bool { return path.Base(key) == "pin" }

// Keys lists the archive's files in the order of publishing: whoever sees the zip finds the rest.
func (a Archive) Keys() []string {
	folder := a.Folder()
	stem := folder + "/" + a.Digest.String()
	return []string{stem + string(Evidence), stem + string(TreeHash), folder + "/pin", stem + string(Zip)}
}

// Redirected reports whether the archive came through a host block.
func (a Archive) Redirected() bool { return registry.IsRedirect(a.Via) || a.Via == ViaRedirectedImport }

// ProviderFolder holds all of a provider that came by one via.
func ProviderFolder(via string, provider tfaddr.Provider) string {
	return join(Providers, via, provider.Hostname.String(), provider.Namespace, provider.Type)
}

// VersionFolder holds the packages of one version, for every platform.
func VersionFolder(via string, provider tfaddr.Provider, version versions.Version) string {
	return join(ProviderFolder(via, provider), version.String())
}

// IsVersionListOf reports whether key is the provider's version list, by any via.
func IsVersionListOf(key string, provider tfaddr.Provider) bool {
	via, _, _ := strings.Cut(strings.TrimPrefix(key, Providers+"/"), "/")
	return key == VersionList(ProviderFolder(via, provider))
}

// ParseArchiveKey undoes [Archive.Key].
func ParseArchiveKey(key string) (a Archive, kind Kind, ok bool) {
	rest, below := strings.CutPrefix(key, Providers+"/")
	parts := strings.Split(rest, "/")
	if !below || len(parts) != 7 {
		return Archive{}, "", false
	}
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part)
	}
	var providerErr, versionErr, platformErr error
	a.Via = parts[0]
	a.Package.Provider, providerErr = registry.ParseProvider(displayHost(parts[1])+"/"+parts[2]+"/"+parts[3], "")
	a.Package.Version, versionErr = registry.ParseVersion(parts[4])
	a.Package.Platform, platformErr = registry.ParsePlatform(parts[5])
	a.Digest, kind, ok = ParseDigestKey(key)
	// Only the one spelling that Key gives counts.
	if !ok || errors.Join(providerErr, versionErr, platformErr) != nil || a.Key(kind) != key {
		return Archive{}, "", false
	}
	return a, kind, true
}

// ParsePinKey undoes [Archive.Pin], as far as the package.
func ParsePinKey(key string) (registry.Package, bool) {
	a, _, ok := ParseArchiveKey(path.Dir(key) + "/" + registry.Digest{}.String() + string(Zip))
	return a.Package, ok && IsPin(key)
}

// displayHost undoes punycode, which addresses may not be written in. Unlike
// [svchost.Hostname.ForDisplay], it does not panic on a stray folder's name.
func displayHost(host string) string {
	name, _, _ := strings.Cut(host, ":")
	display, _ := idna.Punycode.ToUnicode(name)
	return display + host[len(name):]
}

// A module's archive is stored once under its digest. Each registry version or
// source address that has led to it has a record that names the digest.
const (
	ModuleArchives    = Modules + "/archives"
	RegistryModules   = Modules + "/registry"
	RedirectedModules = Modules + "/redirected"
	SourceModules     = Modules + "/sources"

	moduleRecord = "module.json"
)

// ModuleArchive is the key of a module's package.
func ModuleArchive(digest registry.Digest) string {
	return ModuleArchives + "/" + digest.String() + string(Tarball)
}

// ModuleFolder holds the records of a registry's module that came by one via.
// Only a redirect has a folder of its own.
func ModuleFolder(via string, module tfaddr.ModulePackage) string {
	if registry.IsRedirect(via) {
		return join(RedirectsOf(module), via)
	}
	return join(RegistryModules, module.Host.String(), module.Namespace, module.Name, module.TargetSystem)
}

// RedirectsOf holds a module's folders for all redirects.
func RedirectsOf(module tfaddr.ModulePackage) string {
	return join(RedirectedModules, module.Host.String(), module.Namespace, module.Name, module.TargetSystem)
}

// IsModuleListOf reports whether key is the module's version list, by any via.
func IsModuleListOf(key string, module tfaddr.ModulePackage) bool {
	return key == VersionList(ModuleFolder(path.Base(path.Dir(key)), module))
}

// ModuleVersion is the key of the record of one version of a registry's module.
func ModuleVersion(via string, module tfaddr.ModulePackage, version *goversion.Version) string {
	return join(ModuleFolder(via, module), version.String(), moduleRecord)
}

// ParseModuleVersion returns the version if key is a record of this module by this via, or else nil.
func ParseModuleVersion(key, via string, module tfaddr.ModulePackage) *goversion.Version {
	text, _ := url.PathUnescape(path.Base(path.Dir(key)))
	version, err := goversion.NewVersion(text)
	if err != nil || !IsModuleRecord(key) || path.Dir(key) != path.Dir(ModuleVersion(via, module, version)) {
		return nil
	}
	return version
}

// ModuleSource is the key of the record of a git or HTTP address, given its [registry.Location.ID].
func ModuleSource(id registry.Digest) string { return join(SourceModules, id.String(), moduleRecord) }

// Rewritten is the key of the record for users whose git "insteadOf" rules send an
// address to another repository. It lies beside the address's plain record.
func Rewritten(plain, rewrite string) string {
	if rewrite == "" {
		return plain
	}
	return join(path.Dir(plain), rewrite+"."+moduleRecord)
}

// IsModuleRecord reports whether key is a module's record, plain or rewritten.
func IsModuleRecord(key string) bool { return strings.HasSuffix("."+path.Base(key), "."+moduleRecord) }
