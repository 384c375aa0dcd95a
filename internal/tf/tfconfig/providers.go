package tfconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

// requirement is an entry of required_providers.
type requirement struct {
	name        string
	provider    tfaddr.Provider
	constraints lockfile.Constraints
	line        int
}

type providerBlock struct {
	providerKey
	constraints lockfile.Constraints
	line        int
}

type providerKey struct{ name, alias string }

// builtIn is the one provider that is part of the client.
var builtIn = tfaddr.Provider{Hostname: tfaddr.BuiltInProviderHost, Namespace: tfaddr.BuiltInProviderNamespace, Type: "terraform"}

// implied is the provider that a local name means when nothing declares it.
func (d Dialect) implied(name string) tfaddr.Provider {
	if name == builtIn.Type {
		return builtIn
	}
	return tfaddr.Provider{Hostname: d.Host(), Namespace: "hashicorp", Type: name}
}

func (d *decoder) requiredProviders(body hcl.Body) {
	attrs, diags := body.JustAttributes()
	d.check(diags)
	var entries []requirement
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		if attr := attrs[name]; d.localName(name, attr.Range) {
			entries = append(entries, d.requirement(attr))
		}
	}
	d.requirements = append(d.requirements, entries)
}

func (d *decoder) requirement(attr *hcl.Attribute) requirement {
	entry := requirement{name: attr.Name, provider: d.dialect.implied(attr.Name), line: attr.Range.Start.Line}
	// The oldest form gives the version alone.
	if value, diags := userfile.Evaluate(attr.Expr, nil); !diags.HasErrors() && value.Type().IsPrimitiveType() {
		entry.constraints = d.constraints(attr.Expr)
		return entry
	}
	pairs, diags := hcl.ExprMap(attr.Expr)
	d.check(diags)
	for _, pair := range pairs {
		key, _ := primitive(pair.Key, nil)
		if key == "configuration_aliases" {
			continue
		}
		value, diags := userfile.Evaluate(pair.Value, nil)
		switch {
		case key != "source" && key != "version":
			d.doubt(pair.Key.Range(), "required provider %q has an unknown argument", attr.Name)
		case diags.HasErrors() || value.Type() != cty.String || value.IsNull() || !value.IsKnown():
			d.doubt(pair.Value.Range(), "the %s of required provider %q is not a literal string", key, attr.Name)
		case key == "version":
			entry.constraints = d.constraints(pair.Value)
		default:
			provider, err := d.dialect.ParseProvider(value.AsString())
			if err != nil {
				d.doubt(pair.Value.Range(), "%v", err)
			}
			entry.provider = provider
		}
	}
	return entry
}

// ParseProvider reads a source address, in which the host and the namespace may
// be left out.
func (d Dialect) ParseProvider(source string) (tfaddr.Provider, error) {
	if !strings.Contains(source, "/") {
		source = "hashicorp/" + source
	}
	return registry.ParseProvider(source, d.Host())
}

func (d *decoder) constraints(expr hcl.Expression) lockfile.Constraints {
	text, ok := primitive(expr, nil)
	if !ok {
		d.doubt(expr.Range(), "this version constraint is not a literal string")
		return nil
	}
	// Clients pass the text through two libraries, and both must accept it.
	first, err := goversion.NewConstraint(text)
	if err != nil {
		d.doubt(expr.Range(), "%q is not a version constraint", text)
		return nil
	}
	constraints, err := lockfile.ParseConstraints(first.String())
	if err != nil {
		d.doubt(expr.Range(), "%v", err)
	}
	return constraints
}

func (d *decoder) providerBlock(block *hcl.Block) {
	provider := providerBlock{providerKey: providerKey{name: block.Labels[0]}, line: block.DefRange.Start.Line}
	d.localName(provider.name, block.DefRange)
	attrs := d.pick(block.Body, "alias", "version")
	if alias := attrs["alias"]; alias != nil {
		var ok bool
		if provider.alias, ok = primitive(alias.Expr, nil); !ok {
			d.doubt(alias.Range, "this alias is not a literal string")
		}
	}
	if version := attrs["version"]; version != nil {
		provider.constraints = d.constraints(version.Expr)
	}
	d.providers = append(d.providers, provider)
}

// providerArgument returns the local name in "provider = name.alias".
func (d *decoder) providerArgument(attr *hcl.Attribute) string {
	if attr == nil {
		return ""
	}
	names := referenceNames(attr.Expr)
	if len(names) != 1 && len(names) != 2 {
		d.doubt(attr.Range, "this provider argument is not a plain reference")
		return ""
	}
	d.localName(names[0], attr.Range)
	return names[0]
}

// localName reports whether name may stand for a provider, and doubts it if not.
func (d *decoder) localName(name string, where hcl.Range) bool {
	normal, err := tfaddr.ParseProviderPart(name)
	if err != nil || normal != name {
		d.doubt(where, "%q is not a valid local name for a provider", name)
		return false
	}
	return true
}

// providerNamed resolves a local name. The result is zero if it has no meaning,
// which was doubted where it was read.
func (m *Module) providerNamed(name string) tfaddr.Provider {
	if provider, declared := m.localNames[name]; declared {
		return provider
	}
	if normal, err := tfaddr.ParseProviderPart(name); err != nil || normal != name {
		return tfaddr.Provider{}
	}
	return m.dialect.implied(name)
}

// require adds a provider to a set, and returns a doubt if no client could install it.
func require(set map[tfaddr.Provider]lockfile.Constraints, provider tfaddr.Provider, constraints lockfile.Constraints, where Position) []Doubt {
	switch {
	case provider.IsZero(), provider == builtIn && len(constraints) == 0:
	case provider.IsBuiltIn():
		return []Doubt{{where, fmt.Sprintf("%s is not a built-in provider, or has a version constraint", provider)}}
	default:
		set[provider] = slices.Concat(set[provider], constraints)
	}
	return nil
}
