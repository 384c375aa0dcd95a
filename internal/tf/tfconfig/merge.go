package tfconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// placed is a declaration and the file that it came from.
type placed[T any] struct {
	item T
	path string
}

// merger folds a folder's files into a Module: first the primary files, in
// which nothing may be declared twice, then the override files, in which only a
// default provider block or a required provider may be new.
type merger struct {
	*Module
	required    map[string]placed[requirement]
	hasRequired bool
	providers   map[providerKey]placed[providerBlock]
	resources   map[resourceKey]placed[resource]
	calls       map[string]placed[callBlock]
	imported    []placed[importBlock]
	declared    []placed[*hcl.Block]
}

func newMerger(dir string, dialect Dialect) *merger {
	return &merger{
		Module: &Module{
			Dir: dir, dialect: dialect,
			Providers: map[tfaddr.Provider]lockfile.Constraints{}, localNames: map[string]tfaddr.Provider{},
		},
		required:  map[string]placed[requirement]{},
		providers: map[providerKey]placed[providerBlock]{},
		resources: map[resourceKey]placed[resource]{},
		calls:     map[string]placed[callBlock]{},
	}
}

func (m *merger) doubt(path string, line int, format string, args ...any) {
	m.Doubts = append(m.Doubts, Doubt{Position{path, line}, fmt.Sprintf(format, args...)})
}

// doubtsAt returns the file's doubts, placed at path.
func (f *file) doubtsAt(path string) []Doubt {
	doubts := slices.Clone(f.doubts)
	for i := range doubts {
		doubts[i].Position.File = path
	}
	return doubts
}

func (m *merger) add(path string, f *file, override bool) {
	m.Files = append(m.Files, path)
	m.Doubts = append(m.Doubts, f.doubtsAt(path)...)
	if f.overLimit {
		m.OverLimit = append(m.OverLimit, f.doubtsAt(path)...)
	}
	m.UnsavedVariables = m.UnsavedVariables || f.unsaved
	m.readsState = m.readsState || f.readsState
	if override && len(f.requiredVersions) > 0 {
		m.RequiredVersions = nil
	}
	m.RequiredVersions = append(m.RequiredVersions, f.requiredVersions...)
	for _, block := range f.declared {
		m.declared = append(m.declared, placed[*hcl.Block]{block, path})
	}
	for i, backend := range f.backends {
		if i > 0 || m.Backend != nil && !override {
			m.doubt(path, backend.Position.Line, "a module may have only one backend or cloud block")
			continue
		}
		backend.Position.File = path
		m.Backend = &backend
	}
	for _, block := range f.requirements {
		if m.hasRequired && !override {
			m.doubt(path, 0, "a module may have only one required_providers block")
		}
		m.hasRequired = true
		for _, entry := range block {
			m.required[entry.name] = placed[requirement]{entry, path}
		}
	}
	for _, provider := range f.providers {
		m.addProvider(path, provider, override)
	}
	for _, r := range f.resources {
		m.addResource(path, r, override)
	}
	for _, call := range f.calls {
		m.addCall(path, call, override)
	}
	for _, block := range f.imports {
		if override {
			m.doubt(path, block.target.line, "an override file may not import")
		}
		m.imported = append(m.imported, placed[importBlock]{block, path})
	}
}

// expect doubts a declaration that is repeated, or that overrides nothing.
func (m *merger) expect(exists, override bool, path string, line int) {
	switch {
	case exists && !override:
		m.doubt(path, line, "this block is declared twice")
	case override && !exists:
		m.doubt(path, line, "this block overrides nothing")
	}
}

func (m *merger) addProvider(path string, provider providerBlock, override bool) {
	base, exists := m.providers[provider.providerKey]
	if !override || provider.alias != "" {
		m.expect(exists, override, path, provider.line)
	}
	if provider.constraints == nil {
		provider.constraints = base.item.constraints
	}
	m.providers[provider.providerKey] = placed[providerBlock]{provider, path}
}

func (m *merger) addResource(path string, r resource, override bool) {
	base, exists := m.resources[r.resourceKey]
	m.expect(exists, override, path, r.line)
	if override && r.provider != "" && (r.kind == "ephemeral" || r.kind == "action") {
		m.doubt(path, r.line, "clients differ on whether this block's provider can be overridden")
	}
	r.provider = cmp.Or(r.provider, base.item.provider)
	m.resources[r.resourceKey] = placed[resource]{r, path}
}

func (m *merger) addCall(path string, call callBlock, override bool) {
	base, exists := m.calls[call.name]
	m.expect(exists, override, path, call.line)
	call.source, call.version = call.source.or(base.item.source), call.version.or(base.item.version)
	m.calls[call.name] = placed[callBlock]{call, path}
}

func (c callBlock) at(path string) Call {
	return Call{
		Name: c.name, Source: c.source.text, Version: c.version.text,
		Computed: c.source.computed || c.version.computed, Position: Position{path, c.line},
	}
}

func (m *merger) finish() *Module {
	for name, entry := range m.required {
		m.localNames[name] = entry.item.provider
		m.require(entry.item.provider, entry.item.constraints, Position{entry.path, entry.item.line})
	}
	for key, block := range m.providers {
		m.ProviderBlocks = append(m.ProviderBlocks, key.name)
		m.require(m.providerNamed(key.name), block.item.constraints, Position{block.path, block.item.line})
	}
	slices.Sort(m.ProviderBlocks)
	for _, r := range m.resources {
		m.requireFor(r)
	}
	for _, block := range m.imported {
		target := block.item.target
		m.imports = append(m.imports, Position{block.path, target.line})
		// Only a recent OpenTofu does not leave it to the resource block, if there is or may be one.
		_, declared := m.resources[target.resourceKey]
		if m.dialect.OpenTofu && !m.dialect.ImportImpliesProvider || !declared && !block.item.inModule {
			m.requireFor(placed[resource]{target, block.path})
		}
		if m.dialect.ImportImpliesProvider {
			target.provider = ""
			m.requireFor(placed[resource]{target, block.path})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.calls)) {
		m.Calls = append(m.Calls, m.calls[name].item.at(m.calls[name].path))
	}
	declared := m.declared // so that the module does not keep the whole merger alive
	m.declarations = sync.OnceValue(func() *Declarations { return mergeDeclarations(declared) })
	m.references, m.pathUses = sync.OnceValues(m.findReferences), sync.OnceValues(m.findPathUses)
	return m.Module
}

func (m *merger) require(provider tfaddr.Provider, constraints lockfile.Constraints, where Position) {
	m.Doubts = append(m.Doubts, require(m.Providers, provider, constraints, where)...)
	if len(constraints) > 0 {
		m.Bounds = append(m.Bounds, Bound{provider, constraints, where})
	}
}

func (m *merger) requireFor(r placed[resource]) {
	name := r.item.provider
	if name == "" {
		prefix, _, _ := strings.Cut(r.item.typeName, "_")
		var err error
		if name, err = tfaddr.ParseProviderPart(prefix); err != nil {
			m.doubt(r.path, r.item.line, "type %q does not start with a provider's name", r.item.typeName)
			return
		}
	}
	m.require(m.providerNamed(name), nil, Position{r.path, r.item.line})
}
