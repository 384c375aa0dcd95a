package registry

import (
	"encoding/json"
	"slices"

	"github.com/apparentlymart/go-versions/versions"
	goversion "github.com/hashicorp/go-version"
)

// A tfcache server puts the versions that their publisher has withdrawn in a field of
// their own, where clients do not look. No range may choose one, but it can still be installed.

const withdrawnField = "withdrawn"

// withdrawnEntry is one entry of that field.
type withdrawnEntry struct {
	raw       json.RawMessage
	Version   string         `json:"version"`
	Reason    string         `json:"reason"`
	Platforms []wirePlatform `json:"platforms"`
}

// withdrawals are a list's withdrawn versions.
type withdrawals []withdrawnEntry

// parseWithdrawals skips what it cannot read, since another registry's field of that name may be anything.
func parseWithdrawals(field json.RawMessage) (all withdrawals) {
	var items []json.RawMessage
	_ = json.Unmarshal(field, &items)
	for _, item := range items {
		if entry := (withdrawnEntry{raw: item}); json.Unmarshal(item, &entry) == nil {
			all = append(all, entry)
		}
	}
	return all
}

func (all withdrawals) find(version string) (withdrawnEntry, bool) {
	i := slices.IndexFunc(all, func(entry withdrawnEntry) bool { return entry.Version == version })
	if i < 0 {
		return withdrawnEntry{}, false
	}
	return all[i], true
}

// relist returns a JSON object with the wanted entries moved to its "versions", or nil if there are none.
func (all withdrawals) relist(raw []byte, wanted func(version string) bool) []byte {
	var back, rest []json.RawMessage
	for _, entry := range all {
		if wanted(entry.Version) {
			back = append(back, entry.raw)
		} else {
			rest = append(rest, entry.raw)
		}
	}
	if back == nil {
		return nil
	}
	var listed struct {
		Versions []json.RawMessage `json:"versions"`
	}
	_ = json.Unmarshal(raw, &listed) // it was parsed before
	return editObject(raw, object{"versions": encode(append(listed.Versions, back...)), withdrawnField: encode(rest)})
}

// Withdrawn reports whether the publisher has withdrawn a version, and any reason that they gave.
func (l VersionList) Withdrawn(version versions.Version) (reason string, withdrawn bool) {
	entry, withdrawn := l.withdrawn.find(version.String())
	return entry.Reason, withdrawn
}

// Relist lists again the withdrawn versions that are wanted.
func (l VersionList) Relist(wanted func(versions.Version) bool) VersionList {
	reply := l.withdrawn.relist(l.reply, func(text string) bool {
		version, err := ParseVersion(text)
		return err == nil && wanted(version)
	})
	if reply == nil {
		return l
	}
	relisted, _ := parseVersionList(reply) // each part was parsed before
	return relisted
}

// Withdrawn reports whether the publisher has withdrawn a version, and any reason that they gave.
func (l ModuleList) Withdrawn(version *goversion.Version) (reason string, withdrawn bool) {
	entry, withdrawn := l.withdrawn.find(version.String())
	return entry.Reason, withdrawn
}

// Relist lists again the withdrawn versions that are wanted.
func (l ModuleList) Relist(wanted func(*goversion.Version) bool) ModuleList {
	if len(l.withdrawn) == 0 {
		return l
	}
	var reply moduleReply
	_ = json.Unmarshal(l.reply, &reply) // it was parsed before
	reply.Modules[0] = l.withdrawn.relist(reply.Modules[0], func(text string) bool {
		version, err := goversion.NewVersion(text)
		return err == nil && wanted(version)
	})
	if reply.Modules[0] == nil {
		return l
	}
	relisted, _ := parseModuleList(editObject(l.reply, object{"modules": encode(reply.Modules)}))
	return relisted
}
