package detect

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// workspaceUsage is what a unit's configuration shows of its workspaces.
type workspaceUsage struct {
	// mentioned is set if it uses terraform.workspace, other than to ask whether that is "default".
	mentioned bool
	// needed is set if it is not meant to run in the default workspace alone.
	needed bool
	// keys are those of the maps in which it looks the workspace up, sorted.
	keys []string
	// prefix is what its workspaces' names have before the environment's, if it cuts the unit's name off them.
	prefix template
}

func findWorkspaceUsage(unit *estate.Unit, c configuration) (usage workspaceUsage) {
	isWorkspace := func(expr hcl.Expression) bool {
		root, name := reference(expr)
		if root == "local" {
			root, name = reference(c.locals[name])
		}
		return (root == "terraform" || root == "tofu") && name == "workspace"
	}
	lookUp := func(collection hcl.Expression) {
		if object, ok := c.definition(collection).(*hclsyntax.ObjectConsExpr); ok {
			for _, item := range object.Items {
				usage.keys = append(usage.keys, literal(item.KeyExpr))
			}
		}
	}
	asksIfDefault := false
	for _, file := range unit.Module().Files {
		body, native := parse(file).(*hclsyntax.Body)
		if !native {
			continue
		}
		_ = hclsyntax.VisitAll(body, func(node hclsyntax.Node) hcl.Diagnostics { // this visitor reports nothing
			switch expr := node.(type) {
			case *hclsyntax.ScopeTraversalExpr:
				usage.mentioned = usage.mentioned || isWorkspace(expr)
			case *hclsyntax.BinaryOpExpr:
				if other := literal(expr.RHS); isWorkspace(expr.LHS) {
					asksIfDefault, usage.needed = asksIfDefault || other == "default", usage.needed || other != "default"
				}
			case *hclsyntax.IndexExpr:
				if isWorkspace(expr.Key) {
					usage.needed = true
					lookUp(expr.Collection)
				}
			case *hclsyntax.FunctionCallExpr:
				if expr.Name == "lookup" && len(expr.Args) == 2 && isWorkspace(expr.Args[1]) {
					usage.needed = true
					lookUp(expr.Args[0])
				} else if slices.Contains([]string{"substr", "trimprefix", "replace"}, expr.Name) && len(expr.Args) > 1 && isWorkspace(expr.Args[0]) {
					usage.needed = true
					if c.hasText(expr.Args[1], path.Base(unit.Name)) {
						usage.prefix = field("name") + "-"
					}
				}
			}
			return nil
		})
	}
	// A unit that gives other workspaces a prefix lives in the default one, and has the others for trials.
	usage.mentioned = usage.mentioned && (usage.needed || !asksIfDefault)
	if backend := unit.Module().Backend; backend != nil {
		usage.needed = usage.needed || backend.Settings.Literal["workspaces.prefix"] != ""
	}
	usage.keys = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(usage.keys))), func(name string) bool { return !isWorkspaceName(name) })
	return usage
}

func isWorkspaceName(name string) bool {
	return name != "" && url.PathEscape(name) == name && estate.CheckEnvironmentName(name) == nil
}

// hasText reports whether an expression is text and a hyphen, or uses a local or a variable that is text.
func (c configuration) hasText(expr hclsyntax.Expression, text string) bool {
	return literal(expr) == text+"-" || slices.ContainsFunc(expr.Variables(), func(traversal hcl.Traversal) bool {
		return literal(c.definition(&hclsyntax.ScopeTraversalExpr{Traversal: traversal})) == text
	})
}

func (r *recipe) addWorkspaces(usage workspaceUsage, reason string) {
	// The prefix is not added to a name that has it.
	if strings.HasPrefix(r.environments[0], usage.prefix.expand(r.unit.Name, "")) {
		usage.prefix = ""
	} else {
		reason = "The configuration takes the unit's name off the front of terraform.workspace."
	}
	if !slices.ContainsFunc(r.environments, func(name string) bool { return !isWorkspaceName(name) }) {
		r.lines = append(r.lines, line{key: "workspaces", value: "[" + (usage.prefix + field(environment)).hcl() + "]", reason: reason, idleIn: hasNoEnvironments})
	}
}

// findWorkspaces makes an environment of each workspace that the repository shows a unit to have.
func (r *recipe) findWorkspaces(usage workspaceUsage, inputs inputFiles) {
	adopt := func(names []string, environments line) {
		environments.key = "environments"
		r.environments, r.lines = names, append(r.lines, environments)
		r.addWorkspaces(usage, "")
	}
	if usage.mentioned {
		for _, file := range inputs.data[path.Base(r.unit.Name)] {
			if names, environments := listedIn(r.root, file); len(names) > 0 {
				adopt(names, environments)
				return
			}
		}
	}
	if len(usage.keys) > 0 {
		adopt(usage.keys, line{value: list(usage.keys, quote), reason: "These are the keys of a map in which the configuration looks up terraform.workspace."})
		return
	}
	if r.unit.Backend != "" && r.unit.Backend != "local" {
		return
	}
	kept, _ := estate.Discover(r.unit.Dir, "terraform.tfstate.d/*/")
	if defaults, _ := estate.Discover(r.unit.Dir, "terraform.*"); len(kept) > 0 && slices.Contains(defaults, "tfstate") {
		kept = append([]string{"default"}, kept...)
	}
	if kept = slices.DeleteFunc(kept, func(name string) bool { return !isWorkspaceName(name) }); len(kept) > 0 {
		adopt(kept, line{value: list(kept, quote), reason: "These workspaces have a local state."})
	}
}

// listedIn returns the environments in a JSON or YAML file that is named after a unit, and
// a line that reads them from there. They may be names, objects with a name, or a map's keys.
func listedIn(root, file string) ([]string, line) {
	decode := "yamldecode"
	if path.Ext(file) == ".json" {
		decode = "jsondecode"
	}
	text, err := userfile.ReadText(filepath.Join(root, file), userfile.Settings)
	if err != nil {
		return nil, line{}
	}
	data, err := evaluate.Functions()[decode].Call([]cty.Value{cty.StringVal(string(text))})
	if err != nil || !data.Type().IsObjectType() {
		return nil, line{}
	}
	t := template(strings.TrimSuffix(file, path.Base(file))) + field("name") + template(path.Ext(file))
	for _, key := range []string{"environments", "workspaces"} {
		names, form := namesIn(data.AsValueMap()[key])
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !isWorkspaceName(name) }) {
			continue
		}
		read := fmt.Sprintf(form, fmt.Sprintf("%s(file(%s)).%s", decode, t.hcl(), key))
		return slices.Sorted(slices.Values(names)), line{
			value:  fmt.Sprintf("fileexists(%s) ? %s : []", t.hcl(), read),
			reason: fmt.Sprintf("The configuration uses terraform.workspace, and %s lists the unit's %s.", t.with("name", "<unit>"), key),
			idleIn: func(r *recipe) bool {
				_, err := userfile.ReadText(filepath.Join(root, t.expand(r.unit.Name, "")), userfile.Settings)
				return err != nil
			},
		}
	}
	return nil, line{}
}

// namesIn returns the names in a collection, and the form of an expression that gives them from it.
func namesIn(collection cty.Value) (names []string, form string) {
	if collection.IsNull() || !collection.CanIterateElements() {
		return nil, ""
	}
	if collection.Type().IsObjectType() {
		return slices.Collect(maps.Keys(collection.AsValueMap())), "keys(%s)"
	}
	form = "%s"
	for _, element := range collection.AsValueSlice() {
		if element.Type().IsObjectType() {
			element, form = element.AsValueMap()["name"], "%s[*].name"
		}
		if element.IsNull() || element.Type() != cty.String {
			return nil, ""
		}
		names = append(names, element.AsString())
	}
	return names, form
}
