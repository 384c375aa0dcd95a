package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
)

// ModuleList is a module's versions as a registry lists them, with every field
// that the registry sent. It never changes, so goroutines may share it. Its
// JSON form is the registry protocol's reply. The zero value is empty.
type ModuleList struct {
	reply     []byte
	versions  []*goversion.Version
	withdrawn withdrawals
}

// moduleReply is the reply's shape. Clients read only the first module.
type moduleReply struct {
	Modules []json.RawMessage `json:"modules"`
}

type moduleEntry struct {
	Versions []json.RawMessage `json:"versions"`
}

func parseModuleList(raw []byte) (ModuleList, error) {
	var reply struct {
		Modules []struct {
			Versions []struct {
				Version string `json:"version"`
			} `json:"versions"`
			Withdrawn json.RawMessage `json:"withdrawn"`
		} `json:"modules"`
	}
	if err := json.Unmarshal(raw, &reply); err != nil {
		return ModuleList{}, fmt.Errorf("the module's version list is not valid: %w", err)
	}
	if len(reply.Modules) == 0 {
		return ModuleList{}, errors.New("the module's version list names no module")
	}
	list := ModuleList{reply: raw, withdrawn: parseWithdrawals(reply.Modules[0].Withdrawn)}
	for _, entry := range reply.Modules[0].Versions {
		if version, err := goversion.NewVersion(entry.Version); err == nil {
			list.versions = append(list.versions, version)
		}
	}
	return list, nil
}

// Versions returns the valid versions, in the registry's order.
func (l ModuleList) Versions() []*goversion.Version { return slices.Clone(l.versions) }

// With adds those of the versions that are neither listed nor withdrawn.
func (l ModuleList) With(versions []*goversion.Version) ModuleList {
	listed := make(map[string]bool, len(l.versions))
	for _, version := range l.versions {
		listed[version.String()] = true
	}
	for _, entry := range l.withdrawn {
		listed[entry.Version] = true
	}
	var added []json.RawMessage
	all := l.Versions()
	for _, version := range versions {
		if text := version.String(); !listed[text] {
			listed[text] = true
			all, added = append(all, version), append(added, encode(map[string]string{"version": text}))
		}
	}
	if len(added) == 0 {
		return l
	}
	// Neither can fail: the reply was parsed before.
	var reply moduleReply
	var first moduleEntry
	_ = json.Unmarshal(l.Reply(), &reply)
	_ = json.Unmarshal(reply.Modules[0], &first)
	reply.Modules[0] = editObject(reply.Modules[0], object{"versions": encode(append(first.Versions, added...))})
	return ModuleList{reply: editObject(l.Reply(), object{"modules": encode(reply.Modules)}), versions: all, withdrawn: l.withdrawn}
}

// Reply is the body of the registry protocol's "versions" reply. The caller
// must not change it.
func (l ModuleList) Reply() []byte {
	if l.reply == nil {
		return []byte(`{"modules":[{"versions":[]}]}`)
	}
	return l.reply
}

// MarshalJSON implements [json.Marshaler].
func (l ModuleList) MarshalJSON() ([]byte, error) { return l.Reply(), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (l *ModuleList) UnmarshalJSON(raw []byte) (err error) {
	*l, err = parseModuleList(slices.Clone(raw))
	return err
}

// ModuleVersions lists a module's versions.
func (p protocol) ModuleVersions(ctx context.Context, services Services, module tfaddr.ModulePackage) (ModuleList, error) {
	r, err := p.endpoint(ctx, services, ModulesService, module.ForRegistryProtocol()+"/versions")
	if err != nil {
		return ModuleList{}, err
	}
	if wanted, _ := ctx.Value(freshnessKey{}).(freshness); wanted.refresh && p.server != nil {
		r.header.Set("Cache-Control", "no-cache")
	}
	notFound := remedy.Add(fmt.Errorf("module %s %w at %s", module, ErrNotFound, p.askedHost(module.Host)), "check its source address")
	doc, err := p.fetchFrom(ctx, services, ModulesService, r, documentSpec{what: "the module's version list", limit: maxJSON, notFound: notFound})
	if err != nil {
		return ModuleList{}, err
	}
	list, err := parseModuleList(doc.body)
	return list, doc.malformed(err)
}

// Only keeps the versions that keep accepts.
func (l ModuleList) Only(keep func(*goversion.Version) bool) ModuleList {
	kept := slices.DeleteFunc(l.Versions(), func(version *goversion.Version) bool { return !keep(version) })
	if len(kept) == len(l.versions) {
		return l
	}
	// None of these can fail: the reply was parsed before.
	var reply moduleReply
	var first moduleEntry
	_ = json.Unmarshal(l.reply, &reply)
	_ = json.Unmarshal(reply.Modules[0], &first)
	first.Versions = slices.DeleteFunc(first.Versions, func(raw json.RawMessage) bool {
		var entry struct{ Version string }
		_ = json.Unmarshal(raw, &entry)
		version, err := goversion.NewVersion(entry.Version)
		return err == nil && !keep(version)
	})
	reply.Modules[0] = editObject(reply.Modules[0], object{"versions": encode(first.Versions)})
	return ModuleList{reply: editObject(l.reply, object{"modules": encode(reply.Modules)}), versions: kept, withdrawn: l.withdrawn}
}
