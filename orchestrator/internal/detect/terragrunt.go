package detect

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// excludeTerragrunt leaves out Terragrunt's folders and the modules that they run, and returns the other units.
func (d *document) excludeTerragrunt(e *estate.Estate) (plain []*estate.Unit) {
	theirs := slices.Clone(e.Terragrunt)
	for _, folder := range e.Terragrunt {
		source := terragruntSource(e.Root, folder)
		for _, unit := range e.Units {
			if source != nil && source(unit.Name) {
				theirs = append(theirs, unit.Name)
			}
		}
	}
	holdsPlain := map[string]bool{}
	for _, unit := range e.Units {
		if !slices.ContainsFunc(theirs, func(folder string) bool { return estate.Within(unit.Name, folder) }) {
			plain = append(plain, unit)
			for _, folder := range foldersUpFrom(unit.Name) {
				holdsPlain[folder] = true
			}
		}
	}
	if len(plain) == 0 {
		return nil // there is nothing to run without Terragrunt, as the estate will say
	}
	// The highest folder without a plain unit covers Terragrunt's later units too.
	for i, folder := range theirs {
		for !holdsPlain[path.Dir(folder)] {
			folder = path.Dir(folder)
		}
		theirs[i] = folder
	}
	d.exclude(slices.Compact(slices.Sorted(slices.Values(theirs))), `as Terragrunt's, which "tfcache exec -- terragrunt" runs`)
	return plain
}

// terragruntSource returns a test for the local folder that a Terragrunt unit runs, or nil if it names none.
func terragruntSource(root, folder string) func(name string) bool {
	content, _, _ := parse(filepath.Join(root, folder, "terragrunt.hcl")).PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "terraform"}}})
	for _, block := range content.Blocks {
		keys, _ := block.Body.JustAttributes() // it complains of a hook's block, and still returns the rest
		if keys["source"] == nil {
			continue
		}
		if source := literal(keys["source"].Expr); source != "" {
			return func(name string) bool { return name == path.Join(folder, source) }
		}
		// One like "${get_repo_root()}/stacks//app" is known by its end.
		if source, ok := keys["source"].Expr.(*hclsyntax.TemplateExpr); ok && len(source.Parts) > 0 {
			end := path.Join("/", literal(source.Parts[len(source.Parts)-1]))
			return func(name string) bool { return strings.HasSuffix("/"+name, end) }
		}
	}
	return nil
}
