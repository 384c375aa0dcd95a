package tfconfig

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// reference is a chain like data.a.b[0].outputs.c, as far as an expression follows it.
type reference struct {
	// steps holds the names and keys. A computed key is empty.
	steps []string
	// local is the local value that is nothing but this reference, if any.
	local string
}

// OutputsUsed returns the sorted names of the outputs that the folder takes from
// one of its reads. all is set if that cannot be told, as when a key is computed
// or the whole object is handed to a function or a module.
func (m *Module) OutputsUsed(read Block) (names []string, all bool) {
	references, err := m.references()
	if err != nil {
		return nil, true
	}
	// After the read's own name come its instance's key, if it has one, the object of outputs, and an output's name.
	toOutput := 2
	if read.Repeats() {
		toOutput++
	}
	followed := map[string]bool{}
	var follow func(start []string, toOutput int)
	follow = func(start []string, toOutput int) {
		for _, ref := range references {
			shared := min(len(start), len(ref.steps))
			if !slices.EqualFunc(start[:shared], ref.steps[:shared], func(want, step string) bool { return step == want || step == "" }) {
				continue
			}
			rest := ref.steps[shared:]
			switch container := toOutput - 2; {
			case container >= 0 && container < len(rest) && !slices.Contains([]string{"outputs", "values", "nonsensitive_values"}, rest[container]):
				all = true
			case len(rest) >= toOutput && rest[toOutput-1] != "":
				names = append(names, rest[toOutput-1])
			case len(rest) >= toOutput || ref.local == "" || shared < len(start) || followed[ref.local]:
				all = true
			default:
				followed[ref.local] = true
				follow([]string{"local", ref.local}, toOutput-len(rest))
			}
		}
	}
	if follow([]string{"data", read.Type, read.Name}, toOutput); all {
		return nil, true
	}
	slices.Sort(names)
	return slices.Compact(names), false
}

// findReferences lists the folder's references to data sources and local values.
func (m *Module) findReferences() (references []reference, err error) {
	err = m.walkFiles(func(_ string, node hclsyntax.Node, around []hclsyntax.Node) {
		start, ok := node.(*hclsyntax.ScopeTraversalExpr)
		if !ok || start.Traversal.RootName() != "data" && start.Traversal.RootName() != "local" {
			return
		}
		block, argument := outermost(around)
		if argument.Name == "depends_on" {
			return
		}
		ref := reference{steps: StepNames(start.Traversal)}
		for _, parent := range slices.Backward(around) {
			steps, continues := stepsAfter(node, parent)
			if !continues {
				break
			}
			ref.steps, node = append(ref.steps, steps...), parent
		}
		if block.Type == "locals" && hclsyntax.Node(argument.Expr) == node {
			ref.local = argument.Name
		}
		references = append(references, ref)
	})
	return references, err
}

// stepsAfter returns the steps that parent takes from the value of node, if that is all it does with it.
func stepsAfter(node, parent hclsyntax.Node) (steps []string, continues bool) {
	is := func(expr hclsyntax.Expression) bool { return hclsyntax.Node(expr) == node }
	switch parent := parent.(type) {
	case *hclsyntax.ParenthesesExpr, *hclsyntax.TemplateWrapExpr:
		return nil, true
	case *hclsyntax.RelativeTraversalExpr:
		return StepNames(parent.Traversal), true
	case *hclsyntax.IndexExpr:
		key, _ := primitive(parent.Key, nil)
		return []string{key}, is(parent.Collection)
	case *hclsyntax.FunctionCallExpr:
		if parent.Name == "lookup" && len(parent.Args) >= 2 && is(parent.Args[0]) {
			key, _ := primitive(parent.Args[1], nil)
			return []string{key}, true
		}
	}
	return nil, false
}

// StepNames returns the [StepName] of each step in a reference.
func StepNames(traversal hcl.Traversal) (steps []string) {
	for _, step := range traversal {
		steps = append(steps, StepName(step))
	}
	return steps
}

// StepName returns the name or the key in one step of a reference, or "" if it has neither.
func StepName(step hcl.Traverser) (name string) {
	switch step := step.(type) {
	case hcl.TraverseRoot:
		name = step.Name
	case hcl.TraverseAttr:
		name = step.Name
	case hcl.TraverseIndex:
		name, _ = Text(step.Key)
	}
	return name
}
