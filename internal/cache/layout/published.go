package layout

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/registry"
)

// What is published is the only copy. It lies outside v1, where no release's
// eviction, prune or repair looks. A package is named by its parts: its kind, and
// then those of its address.
//
//	published/
//	    README.txt
//	    archives/<sha256>.zip, <sha256>.tar.gz
//	    versions/providers/<namespace>/<type>/<version>/version.json
//	    versions/modules/<namespace>/<name>/<system>/<version>/version.json
//	    withdrawn/providers/<namespace>/<type>/<version>.json, and the same for modules
//	    index/providers/<namespace>/<type>.json, index/modules/<namespace>/<name>/<system>.json
//	v1/local/copies/<sha256>.zip, .tar.gz, .used    a replica's copies of the bucket's archives
const (
	Published            = "published"
	PublishedReadme      = Published + "/README.txt"
	PublishedArchives    = Published + "/archives"
	PublishedVersions    = Published + "/versions"
	PublishedWithdrawals = Published + "/withdrawn"
	PublishedIndexes     = Published + "/index"
	PublishedCopies      = Local + "/copies"
)

// PublishedArchive is the key of a published archive.
func PublishedArchive(digest registry.Digest, kind Kind) string {
	return PublishedArchives + "/" + digest.String() + string(kind)
}

// PublishedCopy is the key of the disk's copy of an archive that is published in a bucket.
func PublishedCopy(digest registry.Digest, kind Kind) string {
	return PublishedCopies + "/" + digest.String() + string(kind)
}

// PublishedFolders are those with a package's records and withdrawals, or with no parts every package's.
func PublishedFolders(parts []string) []string {
	return []string{join(PublishedVersions, parts...), join(PublishedWithdrawals, parts...)}
}

// PublishedRecord is the key of the record whose presence makes a version published.
func PublishedRecord(parts []string, version string) string {
	return join(join(PublishedVersions, parts...), version, "version.json")
}

// Withdrawal is the key of the record whose presence makes a version withdrawn.
func Withdrawal(parts []string, version string) string {
	return join(PublishedWithdrawals, parts...) + "/" + escape(version) + ".json"
}

// ParsePublishedKey undoes [PublishedRecord] and [Withdrawal].
func ParsePublishedKey(key string) (parts []string, version string, ok bool) {
	names := namesBelow(PublishedVersions, path.Dir(key))
	if strings.HasPrefix(key, PublishedWithdrawals) {
		names = namesBelow(PublishedWithdrawals, strings.TrimSuffix(key, ".json"))
	}
	if len(names) < 2 {
		return nil, "", false
	}
	parts, version = slices.Clip(names[:len(names)-1]), names[len(names)-1]
	return parts, version, key == PublishedRecord(parts, version) || key == Withdrawal(parts, version)
}

// PublishedIndex is the key of the summary of a package's versions.
func PublishedIndex(parts []string) string { return join(PublishedIndexes, parts...) + ".json" }

// ParsePublishedIndex undoes [PublishedIndex].
func ParsePublishedIndex(key string) (parts []string, ok bool) {
	parts = namesBelow(PublishedIndexes, strings.TrimSuffix(key, ".json"))
	return parts, key == PublishedIndex(parts)
}

// namesBelow undoes [join].
func namesBelow(folder, key string) []string {
	names := strings.Split(strings.TrimPrefix(key, folder+"/"), "/")
	for i, name := range names {
		names[i], _ = url.PathUnescape(name)
	}
	return names
}
