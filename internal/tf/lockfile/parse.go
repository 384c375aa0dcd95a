package lockfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

var (
	// Clients pass over module blocks, which are reserved, with a warning.
	fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "provider", LabelNames: []string{"address"}},
		{Type: "module", LabelNames: []string{"path"}},
	}}
	entrySchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
		{Name: "version", Required: true}, {Name: "constraints"}, {Name: "hashes"},
	}}
)

// Parse reads a lock file, and refuses whatever the clients refuse. The name
// is for messages.
func Parse(name string, raw []byte) (File, error) {
	const fix = "mend the lock file, or delete it and run init"
	syntax, diags := userfile.ParseNative(raw, name)
	if err := userfile.OverLimit(diags); err != nil {
		return nil, remedy.Add(err, fix)
	}
	file, err := decode(syntax, diags)
	if err != nil {
		return nil, remedy.Add(errors.New(strings.TrimSuffix(err.Error(), ".")), fix)
	}
	return file, nil
}

func decode(syntax *hcl.File, diags hcl.Diagnostics) (File, error) {
	if diags.HasErrors() {
		return nil, diags[0]
	}
	content, diags := syntax.Body.Content(fileSchema)
	if diags.HasErrors() {
		return nil, diags[0]
	}
	file := File{}
	for _, block := range content.Blocks.OfType("provider") {
		provider, err := parseAddress(block.Labels[0])
		if err != nil {
			return nil, at(block.DefRange, err)
		}
		if _, repeated := file[provider]; repeated {
			return nil, at(block.DefRange, fmt.Errorf("%s is locked twice", provider))
		}
		if file[provider], err = parseEntry(block.Body); err != nil {
			return nil, err
		}
	}
	return file, nil
}

func at(where hcl.Range, err error) error {
	return fmt.Errorf("%s:%d: %w", where.Filename, where.Start.Line, err)
}

func parseAddress(label string) (tfaddr.Provider, error) {
	if strings.Count(label, "/") != 2 {
		return tfaddr.Provider{}, fmt.Errorf("provider %q must be written as host/namespace/type", label)
	}
	provider, err := registry.ParseProvider(label, "")
	switch {
	case err != nil:
		return provider, err
	case provider.IsBuiltIn():
		return provider, fmt.Errorf("%s is built in, and cannot be locked", provider)
	case provider.String() != label:
		return provider, fmt.Errorf("provider %q must be written as %q", label, provider)
	}
	return provider, nil
}

func parseEntry(body hcl.Body) (entry Entry, err error) {
	content, diags := body.Content(entrySchema)
	if diags.HasErrors() {
		return entry, diags[0]
	}
	if entry.Version, err = canonical(content.Attributes["version"], registry.ParseVersion); err != nil {
		return entry, err
	}
	if attr := content.Attributes["constraints"]; attr != nil {
		if entry.Constraints, err = canonical(attr, ParseConstraints); err != nil {
			return entry, err
		}
	}
	if attr := content.Attributes["hashes"]; attr != nil {
		entry.Hashes, err = parseHashes(attr)
	}
	return entry, err
}

// canonical reads a string that must be spelled as its value prints.
func canonical[T fmt.Stringer](attr *hcl.Attribute, parse func(string) (T, error)) (value T, err error) {
	text, err := stringOf(attr.Expr)
	if err != nil {
		return value, err
	}
	if value, err = parse(text); err != nil {
		return value, at(attr.Range, err)
	}
	if value.String() != text {
		return value, at(attr.Range, fmt.Errorf("%s %q must be written as %q", attr.Name, text, value))
	}
	return value, nil
}

func stringOf(expr hcl.Expression) (text string, _ error) {
	value, diags := userfile.Evaluate(expr, nil)
	if !diags.HasErrors() {
		diags = gohcl.DecodeExpression(hcl.StaticExpr(value, expr.Range()), nil, &text)
	}
	if diags.HasErrors() {
		return "", diags[0]
	}
	return text, nil
}

func parseHashes(attr *hcl.Attribute) ([]registry.Hash, error) {
	items, diags := hcl.ExprList(attr.Expr)
	if diags.HasErrors() {
		return nil, diags[0]
	}
	if len(items) == 0 {
		return nil, at(attr.Range, fmt.Errorf("%s must list at least one hash, or be left out", attr.Name))
	}
	hashes := make([]registry.Hash, len(items))
	for i, item := range items {
		text, err := stringOf(item)
		if err != nil {
			return nil, err
		}
		if strings.Index(text, ":") < 1 {
			return nil, at(item.Range(), fmt.Errorf("hash %q must start with a scheme and a colon", text))
		}
		hashes[i] = registry.Hash(text)
	}
	return hashes, nil
}
