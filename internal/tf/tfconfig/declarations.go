package tfconfig

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// The data sources that read another root module's outputs.
const (
	RemoteState = "terraform_remote_state"
	TFEOutputs  = "tfe_outputs"
)

// Arguments are a block's, not evaluated. A nested block stands as an object, as it does in JSON.
type Arguments map[string]hcl.Expression

// Block is one block of a folder's configuration, with its overrides applied.
type Block struct {
	// Type is a data source's, and Name the block's last label.
	Type, Name string
	Arguments  Arguments
	Position   Position
}

// Declarations are the parts of a folder's configuration from which the address
// of a state or the path of a file can be worked out. Never change them.
type Declarations struct {
	Variables, Outputs, Calls map[string]Block
	Locals                    Arguments
	// Backend holds the arguments of the backend or cloud block.
	Backend Arguments
	// Reads are the data sources that read a state, sorted by name.
	Reads []Block
	// TFEProviders are the blocks of the tfe provider, by alias.
	TFEProviders map[string]Block
}

// Declarations gathers them on first use, as most commands need none.
func (m *Module) Declarations() *Declarations { return m.declarations() }

// ReadsState reports whether the folder has a data source that reads a state.
func (m *Module) ReadsState() bool { return m.readsState }

// isRead reports whether a block is a data source that reads a state.
func isRead(block *hcl.Block) bool {
	return block.Type == "data" && (block.Labels[0] == RemoteState || block.Labels[0] == TFEOutputs)
}

// declare keeps a block that [Declarations] needs.
func (d *decoder) declare(block *hcl.Block) {
	switch {
	case isRead(block):
		d.readsState = true
	case block.Type == "provider" && block.Labels[0] == "tfe":
	case !slices.Contains([]string{"variable", "output", "module", "locals", "backend", "cloud"}, block.Type):
		return
	}
	d.declared = append(d.declared, block)
}

// mergeDeclarations takes blocks in the order that the client reads them, so that an override comes last.
func mergeDeclarations(blocks []placed[*hcl.Block]) *Declarations {
	d := &Declarations{
		Variables: map[string]Block{}, Outputs: map[string]Block{}, Calls: map[string]Block{},
		Locals: Arguments{}, TFEProviders: map[string]Block{},
	}
	reads := map[string]Block{}
	for _, declared := range blocks {
		block := Block{Arguments: bodyArguments(declared.item.Body), Position: Position{declared.path, declared.item.DefRange.Start.Line}}
		if labels := declared.item.Labels; len(labels) > 0 {
			block.Name = labels[len(labels)-1]
		}
		switch declared.item.Type {
		case "variable":
			block.mergeInto(d.Variables, block.Name)
		case "output":
			block.mergeInto(d.Outputs, block.Name)
		case "module":
			block.mergeInto(d.Calls, block.Name)
		case "provider":
			alias := ""
			if expr := block.Arguments["alias"]; expr != nil {
				alias, _ = primitive(expr, nil)
			}
			block.mergeInto(d.TFEProviders, alias)
		case "data":
			block.Type = declared.item.Labels[0]
			block.mergeInto(reads, block.Type+"."+block.Name)
		case "locals":
			maps.Copy(d.Locals, block.Arguments)
		case "backend", "cloud":
			d.Backend = block.Arguments // an override replaces the whole block
		}
	}
	d.Reads = slices.SortedFunc(maps.Values(reads), func(a, b Block) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Type, b.Type))
	})
	return d
}

func (b Block) mergeInto(blocks map[string]Block, key string) {
	if base, overrides := blocks[key]; overrides {
		maps.Copy(base.Arguments, b.Arguments)
		b.Arguments = base.Arguments
	}
	blocks[key] = b
}

func bodyArguments(body hcl.Body) Arguments {
	all := Arguments{}
	native, isNative := body.(*hclsyntax.Body)
	if !isNative {
		attrs, _ := body.JustAttributes() // what is wrong with the body is for the client to report
		for name, attr := range attrs {
			all[name] = attr.Expr
		}
		return all
	}
	for _, item := range objectOf(native).Items {
		name, _ := primitive(item.KeyExpr, nil)
		all[name] = item.ValueExpr
	}
	return all
}

// objectOf spells a body as an object.
func objectOf(body *hclsyntax.Body) *hclsyntax.ObjectConsExpr {
	object := &hclsyntax.ObjectConsExpr{SrcRange: body.SrcRange}
	add := func(name string, value hclsyntax.Expression) {
		object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: &hclsyntax.LiteralValueExpr{Val: cty.StringVal(name)}, ValueExpr: value})
	}
	for name, attr := range body.Attributes {
		add(name, attr.Expr)
	}
	for _, block := range body.Blocks {
		add(block.Type, objectOf(block.Body))
	}
	return object
}

// Repeats reports whether a block has count or for_each.
func (b Block) Repeats() bool { return b.Arguments["count"] != nil || b.Arguments["for_each"] != nil }

// ProviderAlias is the alias in a block's provider argument, or empty.
func (b Block) ProviderAlias() string {
	if expr := b.Arguments["provider"]; expr != nil {
		if names := referenceNames(expr); len(names) == 2 {
			return names[1]
		}
	}
	return ""
}
