package tfconfig

import (
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// file is what one file declares. It is shared by all files of the same content,
// so its positions have a line and no file name.
type file struct {
	backends     []Backend
	requirements [][]requirement // one list for each required_providers block
	providers    []providerBlock
	resources    []resource
	imports      []importBlock
	calls        []callBlock
	overLimit    bool // it was not parsed, and its one doubt says why
	doubts       []Doubt
	unsaved      bool         // see Module.UnsavedVariables
	declared     []*hcl.Block // see Declarations
	readsState   bool
	// requiredVersions has each terraform block's required_version.
	requiredVersions []string
}

// resource is a block of any kind that a provider implements.
type resource struct {
	resourceKey
	provider string // the local name in the provider argument, if any
	line     int
}

type resourceKey struct{ kind, typeName, name string }

type importBlock struct {
	target   resource
	inModule bool
}

type callBlock struct {
	name            string
	source, version argument
	line            int
}

type decoder struct {
	file
	dialect Dialect
}

func (d *decoder) doubt(where hcl.Range, format string, args ...any) {
	d.doubts = append(d.doubts, Doubt{Position{Line: where.Start.Line}, fmt.Sprintf(format, args...)})
}

// check turns the first error into a doubt, and reports whether there was none.
func (d *decoder) check(diags hcl.Diagnostics) bool {
	for _, diag := range diags {
		if diag.Severity != hcl.DiagError {
			continue
		}
		var where hcl.Range
		if diag.Subject != nil {
			where = *diag.Subject
		}
		d.doubt(where, "%s: %s", diag.Summary, diag.Detail)
		return false
	}
	return true
}

// pick returns the named arguments of a body whose other content does not matter.
func (d *decoder) pick(body hcl.Body, names ...string) hcl.Attributes {
	content, _, diags := body.PartialContent(&hcl.BodySchema{Attributes: arguments(names...)})
	d.check(diags)
	return content.Attributes
}

// nested returns the blocks of one type in a body whose other content does not matter.
func (d *decoder) nested(body hcl.Body, wanted hcl.BlockHeaderSchema) hcl.Blocks {
	content, _, diags := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{wanted}})
	d.check(diags)
	return content.Blocks
}

func arguments(names ...string) []hcl.AttributeSchema {
	schemas := make([]hcl.AttributeSchema, len(names))
	for i, name := range names {
		schemas[i].Name = name
	}
	return schemas
}

func header(blockType string, labels ...string) hcl.BlockHeaderSchema {
	return hcl.BlockHeaderSchema{Type: blockType, LabelNames: labels}
}

var (
	// sharedBlocks are the top-level blocks of both clients.
	sharedBlocks = []hcl.BlockHeaderSchema{
		header("terraform"), header("provider", "name"), header("module", "name"), header("import"), header("check", "name"),
		header("resource", "type", "name"), header("data", "type", "name"), header("ephemeral", "type", "name"),
		header("variable", "name"), header("output", "name"), header("locals"), header("moved"), header("removed"),
	}
	actionBlock = header("action", "type", "name")
)

// decodeConfig reads a configuration file. The schemas are closed, so that a
// kind of block that a later client adds is a doubt: it may need a provider.
func decodeConfig(d *decoder, body hcl.Body) {
	own := actionBlock
	if d.dialect.OpenTofu {
		own = header("language")
	}
	content, diags := body.Content(&hcl.BodySchema{Blocks: append(slices.Clip(sharedBlocks), own)})
	d.check(diags)
	for _, block := range content.Blocks {
		d.declare(block)
		switch block.Type {
		case "terraform":
			d.terraformBlock(block.Body)
		case "language":
			d.experiments(d.pick(block.Body, "experiments"))
		case "provider":
			d.providerBlock(block)
		case "module":
			d.callBlock(block.Labels[0], block)
		case "import":
			d.importBlock(block)
		case "variable":
			d.unsaved = d.unsaved || readArgument(d.pick(block.Body, "ephemeral")["ephemeral"]).text == "true"
		case "check":
			for _, data := range d.nested(block.Body, header("data", "type", "name")) {
				d.declare(data)
				d.resourceBlock(data)
			}
		case "resource", "data", "ephemeral", "action":
			d.resourceBlock(block)
		}
	}
}

// decodeTest reads a test file.
func decodeTest(d *decoder, body hcl.Body) {
	content, diags := body.Content(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		header("run", "name"), header("provider", "name"), header("mock_provider", "name"),
		header("test"), header("variables"), header("variable", "name"),
		header("override_resource"), header("override_data"), header("override_module"),
	}})
	d.check(diags)
	for _, block := range content.Blocks {
		switch {
		case block.Type == "run":
			for _, module := range d.nested(block.Body, header("module")) {
				d.callBlock(block.Labels[0], module)
			}
		case block.Type == "provider" && d.dialect.ReadsTestProviders:
			d.providerBlock(block)
		}
	}
}

func (d *decoder) terraformBlock(body hcl.Body) {
	blocks := []hcl.BlockHeaderSchema{
		header("backend", "type"), header("cloud"), header("required_providers"), header("provider_meta", "name"),
	}
	if d.dialect.OpenTofu {
		blocks = append(blocks, header("encryption"))
	}
	content, diags := body.Content(&hcl.BodySchema{Attributes: arguments("required_version", "language", "experiments"), Blocks: blocks})
	d.check(diags)
	d.experiments(content.Attributes)
	if required := readArgument(content.Attributes["required_version"]).text; required != "" {
		d.requiredVersions = append(d.requiredVersions, required)
	}
	for _, block := range content.Blocks {
		switch block.Type {
		case "backend", "cloud":
			backend := Backend{Type: block.Type, Settings: bodySettings(block.Body), Position: Position{Line: block.DefRange.Start.Line}}
			if block.Type == "backend" {
				backend.Type = block.Labels[0]
			}
			d.declare(block)
			d.backends = append(d.backends, backend)
		case "required_providers":
			d.requiredProviders(block.Body)
		case "encryption":
			d.unsaved = true
		}
	}
}

func (d *decoder) experiments(attrs hcl.Attributes) {
	if attr := attrs["experiments"]; attr != nil {
		if items, diags := hcl.ExprList(attr.Expr); d.check(diags) && len(items) > 0 {
			d.doubt(attr.Range, "experiments can change the language")
		}
	}
}

func (d *decoder) callBlock(name string, block *hcl.Block) {
	attrs := d.pick(block.Body, "source", "version")
	d.calls = append(d.calls, callBlock{name, readArgument(attrs["source"]), readArgument(attrs["version"]), block.DefRange.Start.Line})
}

func (d *decoder) resourceBlock(block *hcl.Block) {
	r := resource{
		resourceKey: resourceKey{block.Type, block.Labels[0], block.Labels[1]},
		provider:    d.providerArgument(d.pick(block.Body, "provider")["provider"]),
		line:        block.DefRange.Start.Line,
	}
	d.resources = append(d.resources, r)
}

func (d *decoder) importBlock(block *hcl.Block) {
	attrs := d.pick(block.Body, "to", "provider")
	var names []string
	if to := attrs["to"]; to != nil {
		names = referenceNames(to.Expr)
	}
	imported := importBlock{}
	for len(names) > 2 && names[0] == "module" {
		names, imported.inModule = names[2:], true
	}
	if len(names) != 2 || names[0] == "module" || names[0] == "data" {
		d.doubt(block.DefRange, "the target of this import is not a plain resource address")
		return
	}
	imported.target = resource{
		resourceKey: resourceKey{"resource", names[0], names[1]},
		provider:    d.providerArgument(attrs["provider"]),
		line:        block.DefRange.Start.Line,
	}
	d.imports = append(d.imports, imported)
}
