package tfconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfcache/tfcache/internal/userfile"
)

// PathUse is an expression through which a configuration may reach a file.
type PathUse struct {
	// Function reads the file that Args name, as file, fileset and templatefile do.
	// If it is empty, Args holds one argument of a resource, a provider or a module
	// call, whose value may or may not mention a path.
	Function string
	Args     []hcl.Expression
	// Call is the name of that module call, if it is one.
	Call string
	// Loops are those around it, the outermost first.
	Loops []Loop
	// Guarded is set inside a condition, a try or a can, where the client lets an expression fail.
	Guarded  bool
	Position Position
}

// LoopKind says which names a loop gives its body.
type LoopKind int

// The kinds of loop.
const (
	// Count sets count.index.
	Count LoopKind = iota
	// ForEach sets key and value in the object that ValueName names: "each", or a dynamic block's iterator.
	ForEach
	// For is an expression that sets KeyName and ValueName.
	For
)

// Loop repeats a block or an expression.
type Loop struct {
	Kind               LoopKind
	Over               hcl.Expression
	KeyName, ValueName string
}

// Loops returns the block's count or for_each, if it has one.
func (b Block) Loops() []Loop {
	if over := b.Arguments["for_each"]; over != nil {
		return []Loop{{Kind: ForEach, Over: over, ValueName: "each"}}
	}
	if over := b.Arguments["count"]; over != nil {
		return []Loop{{Kind: Count, Over: over}}
	}
	return nil
}

// PathUses lists them in order. With an error, they are those of the files that could be read.
func (m *Module) PathUses() ([]PathUse, error) { return m.pathUses() }

func (m *Module) findPathUses() ([]PathUse, error) {
	var uses pathUses
	err := m.walkFiles(uses.visit)
	return uses.sorted(), err
}

// TemplatePathUses lists the calls that read a file in a template for templatefile.
func TemplatePathUses(path string) ([]PathUse, error) {
	text, err := userfile.ReadRegular(path, userfile.Configuration)
	if err != nil || !strings.Contains(string(text), "file") {
		return nil, err
	}
	template, diags := userfile.ParseTemplate(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, fmt.Errorf("%s is not valid", path)
	}
	var uses pathUses
	_ = hclsyntax.Walk(template, &syntaxWalker{path: path, visit: uses.visit}) // the walker reports nothing
	return uses.sorted(), nil
}

type pathUses []PathUse

func (u pathUses) sorted() []PathUse {
	slices.SortStableFunc(u, func(a, b PathUse) int {
		return cmp.Or(cmp.Compare(a.Position.File, b.Position.File), a.Args[0].Range().Start.Byte-b.Args[0].Range().Start.Byte)
	})
	return u
}

func (u *pathUses) visit(path string, node hclsyntax.Node, around []hclsyntax.Node) {
	var use PathUse
	switch node := node.(type) {
	case *hclsyntax.FunctionCallExpr:
		if !IsFileRead(node) {
			return
		}
		use.Function = strings.TrimPrefix(node.Name, "core::")
		for _, arg := range node.Args {
			use.Args = append(use.Args, arg)
		}
	case *hclsyntax.Attribute:
		block, _ := outermost(around)
		if !mayMentionPath(block, node) {
			return
		}
		if use.Args = []hcl.Expression{node.Expr}; block.Type == "module" {
			use.Call = block.Labels[0]
		}
	default:
		return
	}
	use.Loops, use.Position = loopsAround(append(slices.Clip(around), node)), Position{path, node.Range().Start.Line}
	use.Guarded = slices.ContainsFunc(around, guards)
	*u = append(*u, use)
}

func guards(node hclsyntax.Node) bool {
	switch node := node.(type) {
	case *hclsyntax.ConditionalExpr:
		return true
	case *hclsyntax.ForExpr:
		return node.CondExpr != nil
	case *hclsyntax.FunctionCallExpr:
		return node.Name == "try" || node.Name == "can"
	}
	return false
}

// IsFileRead is true of a call of file, filebase64, filemd5, fileexists, fileset and their like, and of templatefile.
func IsFileRead(call *hclsyntax.FunctionCallExpr) bool {
	name := strings.TrimPrefix(call.Name, "core::")
	return len(call.Args) > 0 && (strings.HasPrefix(name, "file") || name == "templatefile")
}

// mayMentionPath picks the arguments that are handed to a provider, a provisioner or a module.
func mayMentionPath(block *hclsyntax.Block, argument *hclsyntax.Attribute) bool {
	switch {
	case len(block.Labels) == 0 || block.Type == "variable" || block.Type == "output" || block.Labels[0] == RemoteState:
		return false
	case slices.Contains([]string{"count", "for_each", "depends_on"}, argument.Name), block.Type == "module" && argument.Name == "source":
		return false
	}
	mentions := false
	_ = hclsyntax.VisitAll(argument.Expr, func(node hclsyntax.Node) hcl.Diagnostics { // the function reports nothing
		switch node := node.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			mentions = mentions || node.Traversal.RootName() != "data"
		case *hclsyntax.LiteralValueExpr:
			text, _ := Text(node.Val)
			mentions = mentions || strings.Contains(text, "/") || strings.Contains(text, "..")
		}
		return nil
	})
	return mentions
}

// loopsAround returns the loops that repeat the last of a chain of nodes. A loop does
// not repeat the expression that it goes over.
func loopsAround(chain []hclsyntax.Node) (loops []Loop) {
	for i, node := range chain {
		var found []Loop
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			found = []Loop{{Kind: For, Over: node.CollExpr, KeyName: node.KeyVar, ValueName: node.ValVar}}
		case *hclsyntax.Block:
			found = blockLoops(node, chain[:i])
		}
		for _, loop := range found {
			isSource := func(inner hclsyntax.Node) bool {
				expr, ok := inner.(hcl.Expression)
				return ok && expr == loop.Over
			}
			if !slices.ContainsFunc(chain[i:], isSource) {
				loops = append(loops, loop)
			}
		}
	}
	return loops
}

func blockLoops(block *hclsyntax.Block, around []hclsyntax.Node) []Loop {
	repeated := Block{Arguments: Arguments{}}
	for _, name := range []string{"count", "for_each"} {
		if attr := block.Body.Attributes[name]; attr != nil {
			repeated.Arguments[name] = attr.Expr
		}
	}
	loops := repeated.Loops()
	switch outer, _ := outermost(around); {
	case block.Type == "dynamic" && len(block.Labels) == 1 && len(loops) == 1:
		loops[0].ValueName = block.Labels[0]
		if iterator := block.Body.Attributes["iterator"]; iterator != nil {
			loops[0].ValueName = hcl.ExprAsKeyword(iterator.Expr)
		}
	case outer.Type != "" || block.Type == "locals":
		return nil // "count" is a name like any other there
	}
	return loops
}
