package tfconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/userfile"
)

// visitor is called for each node of a file, with the nodes around it, the outermost first.
type visitor func(path string, node hclsyntax.Node, around []hclsyntax.Node)

// walkFiles parses a folder's files again and visits all that is in them. Keeping
// every file's syntax from the first reading would cost memory that few commands need.
// It goes on past a file that cannot be read, and returns the first such error.
func (m *Module) walkFiles(visit visitor) (err error) {
	for _, path := range m.Files {
		body, fileErr := readSyntax(path)
		if err == nil {
			err = fileErr
		}
		_ = hclsyntax.Walk(body, &syntaxWalker{path: path, visit: visit}) // the walker reports nothing
	}
	return err
}

type syntaxWalker struct {
	path   string
	visit  visitor
	around []hclsyntax.Node
}

func (w *syntaxWalker) Enter(node hclsyntax.Node) hcl.Diagnostics {
	w.visit(w.path, node, w.around)
	w.around = append(w.around, node)
	return nil
}

func (w *syntaxWalker) Exit(hclsyntax.Node) hcl.Diagnostics {
	w.around = w.around[:len(w.around)-1]
	return nil
}

// readSyntax returns a file in native syntax, whichever it is written in. The body is never nil.
func readSyntax(path string) (*hclsyntax.Body, error) {
	text, err := userfile.ReadRegular(path, userfile.Configuration)
	if err != nil {
		return &hclsyntax.Body{}, err
	}
	file, diags := userfile.ParseHCL(text, path)
	if diags.HasErrors() {
		err = fmt.Errorf("%s is not valid", path)
	}
	if native, isNative := file.Body.(*hclsyntax.Body); isNative {
		return native, err
	}
	body := &hclsyntax.Body{}
	content, _, _ := file.Body.PartialContent(&hcl.BodySchema{Blocks: slices.Concat(sharedBlocks, []hcl.BlockHeaderSchema{actionBlock})})
	for _, block := range content.Blocks {
		native := &hclsyntax.Block{Type: block.Type, Labels: block.Labels, Body: &hclsyntax.Body{Attributes: hclsyntax.Attributes{}}}
		for name, expr := range bodyArguments(block.Body) {
			value, _ := userfile.Evaluate(expr, nil)
			native.Body.Attributes[name] = &hclsyntax.Attribute{Name: name, Expr: nativeOf(value, expr.Range()), SrcRange: expr.Range()}
		}
		body.Blocks = append(body.Blocks, native)
	}
	return body, err
}

// nativeOf turns a JSON value into the expression that it stands for, in which each string is a template.
func nativeOf(value cty.Value, at hcl.Range) hclsyntax.Expression {
	switch kind := value.Type(); {
	case !value.IsKnown() || value.IsNull():
	case kind == cty.String && strings.Contains(value.AsString(), "{"):
		if template, diags := userfile.ParseTemplate([]byte(value.AsString()), at.Filename, at.Start); !diags.HasErrors() {
			return template
		}
	case kind.IsTupleType():
		tuple := &hclsyntax.TupleConsExpr{SrcRange: at}
		for _, element := range value.Elements() {
			tuple.Exprs = append(tuple.Exprs, nativeOf(element, at))
		}
		return tuple
	case kind.IsObjectType():
		object := &hclsyntax.ObjectConsExpr{SrcRange: at}
		for key, element := range value.Elements() {
			object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: nativeOf(key, at), ValueExpr: nativeOf(element, at)})
		}
		return object
	}
	return &hclsyntax.LiteralValueExpr{Val: value, SrcRange: at}
}

// outermost returns the top-level block among the nodes around one, and the argument that the node is in.
func outermost(around []hclsyntax.Node) (block *hclsyntax.Block, argument *hclsyntax.Attribute) {
	block, argument = &hclsyntax.Block{}, &hclsyntax.Attribute{}
	for _, node := range slices.Backward(around) {
		switch node := node.(type) {
		case *hclsyntax.Block:
			block = node
		case *hclsyntax.Attribute:
			argument = node
		}
	}
	return block, argument
}
