package evaluate

import (
	"path"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// pathWord finds the words of a command line, or of any other string, that start like a path or
// that climb out of a folder. Two dots alone count only as the whole string or after "cd", as
// query languages use them too.
var pathWord = regexp.MustCompile(`(?:^|[\s"'=(,;<>@]|://)(\.\.?/[^\s"'),;<>]*|(?:/[^\s"'),;<>]|[^\s"'=(),;<>@:]+/\.\.)[^\s"'),;<>]*)|(?:^|\bcd )(\.\.)(?:$|[\s;&])`)

// unknownText stands in a string for a part that is not known. Like a shell's variable, it ends a path.
const unknownText = "$"

// Mentions returns the paths in a string, for a program that runs in the root module's folder.
func (s Scope) Mentions(text string) (paths []Path) {
	if !strings.Contains(text, "/") && !strings.Contains(text, "..") {
		return nil
	}
	var words []string
	for _, match := range pathWord.FindAllStringSubmatch(text, -1) {
		words = append(words, match[1]+match[2])
	}
	// The whole string may be one path, with spaces in its names.
	if len(words) > 0 && strings.HasPrefix(text, words[0]+" ") && !strings.Contains(text, "\n") {
		words = append(words, text)
	}
	for _, word := range words {
		if glob := strings.IndexAny(word, "*?[{"+unknownText); glob >= 0 {
			word, _ = path.Split(word[:glob])
		}
		// A module's own folder counts in any case, and without the units below it.
		if name := s.root.path(word); name != s.root.Module.Dir && name != s.module.Dir {
			paths = append(paths, Path{Name: name, Mentioned: true})
		}
	}
	return paths
}

// addMentions takes the paths in an expression's strings: a folder to pack, a chart, a script to run.
// Where the value is not known, or may be a file's content, it searches the expression's parts.
func (f *pathFinder) addMentions(s Scope, expr hcl.Expression) {
	if !readsFile(expr) {
		value := s.Value(expr).Value
		for _, part := range cty.DeepValues(value) {
			f.paths = append(f.paths, s.Mentions(spell(part))...)
		}
		if value.IsWhollyKnown() {
			return
		}
	}
	switch expr := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		f.addMentionsInDefinition(s, expr.Traversal)
	case *hclsyntax.TemplateExpr:
		f.addMentionsInTemplate(s, expr)
	default:
		for _, part := range valueParts(s, expr) {
			f.addMentions(s, part)
		}
	}
}

// addMentionsInTemplate finds the folder in "docker build -t ${aws_ecr_repository.app.name} ../app".
func (f *pathFinder) addMentionsInTemplate(s Scope, template *hclsyntax.TemplateExpr) {
	var text strings.Builder
	for _, part := range template.Parts {
		value := cty.DynamicVal
		if !readsFile(part) {
			value = s.Value(part).Value
		}
		if text.WriteString(spell(value)); !value.IsKnown() {
			f.addMentions(s, part)
		}
	}
	f.paths = append(f.paths, s.Mentions(text.String())...)
}

// followedReference is one like "local.commands.build" in one instance of a module.
type followedReference struct {
	in    *instance
	names string
}

// addMentionsInDefinition searches the expression of a local value, or the argument that sets a module's variable.
func (f *pathFinder) addMentionsInDefinition(s Scope, traversal hcl.Traversal) {
	names := tfconfig.StepNames(traversal)
	key := followedReference{s.instance, strings.Join(names, ".")}
	if _, bound := s.names[names[0]]; bound || len(names) < 2 || f.followed[key] {
		return
	}
	f.followed[key] = true
	var expr hcl.Expression
	switch {
	case names[0] == "local":
		expr, s = s.module.Declarations().Locals[names[1]], Scope{instance: s.instance}
	case names[0] == "var" && s.call != nil:
		expr, s = s.call.Arguments[names[1]], s.caller
	}
	if expr, _ = s.narrow(expr, names[2:]); expr != nil {
		f.addMentions(s, expr)
	}
}

// valueParts returns the parts of an expression whose strings may end up in its value.
func valueParts(s Scope, expr hcl.Expression) (parts []hclsyntax.Expression) {
	switch expr := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		parts = append(parts, expr.Expression)
	case *hclsyntax.TemplateWrapExpr:
		parts = append(parts, expr.Wrapped)
	case *hclsyntax.IndexExpr:
		parts = append(parts, expr.Collection)
	case *hclsyntax.TupleConsExpr:
		parts = expr.Exprs
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			parts = append(parts, item.ValueExpr)
		}
	case *hclsyntax.FunctionCallExpr:
		if !tfconfig.IsFileRead(expr) {
			parts = expr.Args
		}
	case *hclsyntax.ConditionalExpr:
		condition := s.Value(expr.Condition).Value
		if !condition.RawEquals(cty.False) {
			parts = append(parts, expr.TrueResult)
		}
		if !condition.RawEquals(cty.True) {
			parts = append(parts, expr.FalseResult)
		}
	}
	return parts
}

// readsFile reports whether any part of an expression reads a file.
func readsFile(expr hcl.Expression) (reads bool) {
	if native, ok := expr.(hclsyntax.Expression); ok {
		_ = hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics { // the function reports nothing
			call, ok := node.(*hclsyntax.FunctionCallExpr)
			reads = reads || ok && tfconfig.IsFileRead(call)
			return nil
		})
	}
	return reads
}

// spell writes a value as a template would, with unknownText for what is not known.
func spell(value cty.Value) string {
	if !value.IsKnown() {
		return knownStart(value) + unknownText
	}
	text, _ := tfconfig.Text(value)
	return text
}
