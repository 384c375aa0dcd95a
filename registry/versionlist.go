package registry

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
)

// VersionList is a provider's versions as a registry lists them, with every
// field that the registry sent. It never changes, so goroutines may share it.
// Its JSON form is the registry protocol's reply. The zero value is empty.
type VersionList struct {
	reply     []byte
	entries   []versionEntry
	index     map[versions.Version]int // into entries
	sorted    versions.List
	warnings  []string
	withdrawn withdrawals
}

// versionEntry is one entry of the reply's "versions".
type versionEntry struct {
	raw       json.RawMessage
	text      string
	version   versions.Version
	valid     bool
	platforms []Platform
}

// wirePlatform is a platform as the registry protocol writes it.
type wirePlatform struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
}

// NewVersionList lists exactly these packages. A package with no platform adds
// only its version.
func NewVersionList(packages []Package) VersionList { return VersionList{}.With(packages) }

func parseVersionList(raw []byte) (VersionList, error) {
	var reply struct {
		Versions  []json.RawMessage `json:"versions"`
		Warnings  []string          `json:"warnings"`
		Withdrawn json.RawMessage   `json:"withdrawn"`
	}
	if err := json.Unmarshal(raw, &reply); err != nil {
		return VersionList{}, fmt.Errorf("the version list is not valid: %w", err)
	}
	list := VersionList{reply: raw, warnings: reply.Warnings, withdrawn: parseWithdrawals(reply.Withdrawn), entries: make([]versionEntry, len(reply.Versions))}
	for i, item := range reply.Versions {
		var fields struct {
			Version   string          `json:"version"`
			Platforms json.RawMessage `json:"platforms"`
		}
		if err := json.Unmarshal(item, &fields); err != nil {
			return VersionList{}, fmt.Errorf("entry %d of the version list is not valid: %w", i+1, err)
		}
		version, err := ParseVersion(fields.Version)
		list.entries[i] = versionEntry{raw: item, text: fields.Version, version: version, valid: err == nil}
		// Clients do not read "platforms", so a malformed one is no error.
		var platforms []wirePlatform
		_ = json.Unmarshal(fields.Platforms, &platforms)
		list.entries[i].platforms = validPlatforms(platforms)
	}
	list.reindex()
	return list, nil
}

func validPlatforms(listed []wirePlatform) (platforms []Platform) {
	for _, wire := range listed {
		if platform, err := ParsePlatform(Platform(wire).String()); err == nil {
			platforms = append(platforms, platform)
		}
	}
	return platforms
}

func (l *VersionList) reindex() {
	l.index, l.sorted = make(map[versions.Version]int, len(l.entries)), nil
	for i, entry := range l.entries {
		if _, seen := l.index[entry.version]; entry.valid && !seen {
			l.index[entry.version] = i
			l.sorted = append(l.sorted, entry.version)
		}
	}
	l.sorted.Sort()
}

// Versions returns the valid versions, oldest first.
func (l VersionList) Versions() versions.List { return slices.Clone(l.sorted) }

// Has reports whether the version is listed, or is [VersionList.Withdrawn] and so can still be installed.
func (l VersionList) Has(version versions.Version) bool {
	_, ok := l.index[version]
	if !ok {
		_, ok = l.Withdrawn(version)
	}
	return ok
}

// Platforms returns the platforms listed for a version. Network mirrors and
// some registries list none, although they have packages.
func (l VersionList) Platforms(version versions.Version) []Platform {
	if i, ok := l.index[version]; ok {
		return slices.Clone(l.entries[i].platforms)
	}
	entry, _ := l.withdrawn.find(version.String())
	return validPlatforms(entry.Platforms)
}

// Invalid returns the entries that are not versions. Terraform skips them;
// OpenTofu refuses the whole list.
func (l VersionList) Invalid() []string {
	var texts []string
	for _, entry := range l.entries {
		if !entry.valid {
			texts = append(texts, entry.text)
		}
	}
	return texts
}

// Warnings returns what the registry wants its users to be told.
func (l VersionList) Warnings() []string { return slices.Clone(l.warnings) }

// Only keeps the platforms that keep accepts, and the versions that still have
// one. For a version that lists none, keep gets the zero Platform.
func (l VersionList) Only(keep func(versions.Version, Platform) bool) VersionList {
	entries := make([]versionEntry, 0, len(l.entries))
	changed := false
	for _, entry := range l.entries {
		kept := slices.DeleteFunc(slices.Clone(entry.platforms), func(p Platform) bool { return !keep(entry.version, p) })
		switch {
		case !entry.valid, len(entry.platforms) == 0 && keep(entry.version, Platform{}):
			entries = append(entries, entry)
		case len(kept) == 0:
			changed = true
		case len(kept) < len(entry.platforms):
			entries, changed = append(entries, entry.withPlatforms(kept)), true
		default:
			entries = append(entries, entry)
		}
	}
	if !changed {
		return l
	}
	return l.withEntries(entries)
}

// With adds those of the packages that are neither listed nor withdrawn.
func (l VersionList) With(packages []Package) VersionList {
	entries, index := slices.Clone(l.entries), maps.Clone(l.index)
	if index == nil {
		index = map[versions.Version]int{}
	}
	changed := false
	for _, pkg := range packages {
		if _, withdrawn := l.Withdrawn(pkg.Version); withdrawn {
			continue
		}
		i, ok := index[pkg.Version]
		if !ok {
			i, changed = len(entries), true
			index[pkg.Version] = i
			text := pkg.Version.String()
			entries = append(entries, versionEntry{raw: encode(map[string]string{"version": text}), text: text, version: pkg.Version, valid: true})
		}
		// Naming one platform where the source names none would hide the others.
		listsNoPlatforms := i < len(l.entries) && len(l.entries[i].platforms) == 0
		if entry := entries[i]; !listsNoPlatforms && pkg.Platform != (Platform{}) && !slices.Contains(entry.platforms, pkg.Platform) {
			entries[i], changed = entry.withPlatforms(append(slices.Clone(entry.platforms), pkg.Platform)), true
		}
	}
	if !changed {
		return l
	}
	return l.withEntries(entries)
}

// withPlatforms returns the entry with other platforms.
func (e versionEntry) withPlatforms(platforms []Platform) versionEntry {
	wire := make([]wirePlatform, len(platforms))
	for i, platform := range platforms {
		wire[i] = wirePlatform(platform)
	}
	e.platforms, e.raw = platforms, editObject(e.raw, object{"platforms": encode(wire)})
	return e
}

// withEntries returns the list with other entries.
func (l VersionList) withEntries(entries []versionEntry) VersionList {
	raws := make([]json.RawMessage, len(entries))
	for i, entry := range entries {
		raws[i] = entry.raw
	}
	l.entries, l.reply = entries, editObject(l.Reply(), object{"versions": encode(raws)})
	l.reindex()
	return l
}

// Reply is the body of the registry protocol's "versions" reply. The caller
// must not change it.
func (l VersionList) Reply() []byte {
	if l.reply == nil {
		return []byte(`{"versions":[]}`)
	}
	return l.reply
}

// MarshalJSON implements [json.Marshaler].
func (l VersionList) MarshalJSON() ([]byte, error) { return l.Reply(), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (l *VersionList) UnmarshalJSON(raw []byte) (err error) {
	*l, err = parseVersionList(slices.Clone(raw))
	return err
}
