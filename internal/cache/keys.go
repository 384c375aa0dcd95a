package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"path"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/net/idna"

	"github.com/tfcache/tfcache/registry"
)

// The top of the layout. Nothing below localFolder goes to a bucket, and
// leasesFolder is only there.
const (
	hostsFolder     = "v1/hosts"
	providersFolder = "v1/providers"
	modulesFolder   = "v1/modules"
	serversFolder   = "v1/servers"
	leasesFolder    = "v1/leases"
	localFolder     = "v1/local"
)

// listName is a provider's or a module's version list.
const listName = "versions.json"

// ViaOrigin is the way in of what a registry, or a tfcache server, vouched for.
const ViaOrigin = "origin"

// ViaImport is the way in of what came from a bundle or a mirror's folder. Every
// [View] falls back on it.
const ViaImport = "import"

// ViaRedirectedImport is the way in of a bundle's packages that had come through
// a host block. Their records say which.
const ViaRedirectedImport = "import-redirected"

// The files of one slot. A module's blob has a usedSuffix beside it too.
const (
	archiveSuffix  = ".zip"
	evidenceSuffix = ".json"
	hashSuffix     = ".h1"
	usedSuffix     = ".used"
	pinName        = "pin"
)

// slot is the place of one archive: a package, by one way in, with one digest.
type slot struct {
	via    string
	pkg    registry.Package
	digest registry.Digest
}

func (s slot) key(suffix string) string {
	return packageFolder(s.via, s.pkg) + "/" + s.digest.String() + suffix
}

func (s slot) pinKey() string { return packageFolder(s.via, s.pkg) + "/" + pinName }

// keys lists the slot's files in the order of publishing: whoever sees the
// archive finds the rest.
func (s slot) keys() []string {
	folder := packageFolder(s.via, s.pkg) + "/"
	stem := folder + s.digest.String()
	return []string{stem + evidenceSuffix, stem + hashSuffix, folder + pinName, stem + archiveSuffix}
}

func hostKey(host svchost.Hostname) string {
	return hostsFolder + "/" + escape(host.String()) + ".json"
}

func serverKey(route string) string { return serversFolder + "/" + fingerprint(route) + ".json" }

func providerFolder(via string, provider tfaddr.Provider) string {
	return joinKey(providersFolder, via, provider.Hostname.String(), provider.Namespace, provider.Type)
}

func versionsKey(via string, provider tfaddr.Provider) string {
	return providerFolder(via, provider) + "/" + listName
}

func packageFolder(via string, pkg registry.Package) string {
	return joinKey(providerFolder(via, pkg.Provider), pkg.Version.String(), pkg.Platform.String())
}

// joinKey adds names, which may be any text, to a folder's key.
func joinKey(folder string, names ...string) string {
	for _, name := range names {
		folder += "/" + escape(name)
	}
	return folder
}

// parseSlotKey reads the key of one of a slot's files.
func parseSlotKey(key string) (s slot, suffix string, ok bool) {
	rest, below := strings.CutPrefix(key, providersFolder+"/")
	parts := strings.Split(rest, "/")
	if !below || len(parts) != 7 {
		return slot{}, "", false
	}
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part)
	}
	var providerErr, versionErr, platformErr error
	s.via = parts[0]
	s.pkg.Provider, providerErr = registry.ParseProvider(displayHost(parts[1])+"/"+parts[2]+"/"+parts[3], "")
	s.pkg.Version, versionErr = registry.ParseVersion(parts[4])
	s.pkg.Platform, platformErr = registry.ParsePlatform(parts[5])
	s.digest, suffix, ok = parseBlobKey(key)
	// Only the one spelling that key gives counts.
	return s, suffix, ok && providerErr == nil && versionErr == nil && platformErr == nil && s.key(suffix) == key
}

// displayHost undoes punycode, which addresses may not be written in. Unlike
// [svchost.Hostname.ForDisplay], it does not panic on a stray folder's name.
func displayHost(host string) string {
	name, _, _ := strings.Cut(host, ":")
	display, _ := idna.Punycode.ToUnicode(name)
	return display + host[len(name):]
}

// parseBlobKey reads a key whose last part is a digest and a suffix.
func parseBlobKey(key string) (digest registry.Digest, suffix string, ok bool) {
	name, extension, _ := strings.Cut(path.Base(key), ".")
	digest, err := registry.ParseDigest(name)
	return digest, "." + extension, err == nil && extension != ""
}

// usedKey is the key of the file whose time is a blob's last use.
func usedKey(blobKey string) string {
	_, own, _ := parseBlobKey(blobKey)
	return strings.TrimSuffix(blobKey, own) + usedSuffix
}

// windowsDevice reports whether Windows would take a lower-case name for a device.
func windowsDevice(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	if len(stem) == 4 && '0' <= stem[3] && stem[3] <= '9' {
		return stem[:3] == "com" || stem[:3] == "lpt"
	}
	return stem == "con" || stem == "prn" || stem == "aux" || stem == "nul"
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

// fingerprint names a file after text that is too long or odd to be a name.
func fingerprint(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
