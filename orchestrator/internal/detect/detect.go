// Package detect works out the tfcache.hcl that an estate needs, from how its
// backend files, var files and workspaces are laid out. It runs no client.
//
// It reads each unit's [configuration] and finds the [inputFile]s that may be meant
// for it. From those it makes the unit's [recipe], whose lines name files by
// [template]. Units whose recipes have a line in common then share a block.
package detect

import (
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// Load reads an estate as if its tfcache.hcl held text.
type Load func(text []byte) (*estate.Estate, error)

// Proposal is a tfcache.hcl, and the estate that it describes.
type Proposal struct {
	Text   []byte
	Estate *estate.Estate
}

// Detect looks at the whole of an estate, and ignores any tfcache.hcl that it has.
func Detect(load Load) (Proposal, error) {
	found, err := load([]byte{})
	if err != nil {
		return Proposal{}, err
	}
	var file document
	units := file.excludeTerragrunt(found)
	inputs, err := findInputFiles(found, units)
	if err != nil {
		return Proposal{}, err
	}
	recipes := makeRecipes(found.Root, units, inputs)
	recipes = file.excludeUndeployed(recipes)
	file.addBlocks(found, recipes)
	file.addRemarks(recipes)

	proposal := Proposal{Text: file.text()}
	if proposal.Estate, err = load(proposal.Text); err != nil {
		return proposal, fmt.Errorf("what was detected needs correcting by hand: %w", err)
	}
	return proposal, nil
}

// excludeUndeployed leaves out each unit whose backend cannot be initialised, in an
// estate where backend files are the way to do that. It returns the other recipes.
func (d *document) excludeUndeployed(recipes []*recipe) []*recipe {
	if !slices.ContainsFunc(recipes, func(r *recipe) bool { return r.fromBackendFiles }) {
		return recipes
	}
	var kept []*recipe
	var names []string
	for _, r := range recipes {
		// An exclusion covers all that lies below it.
		holdsAnother := func(other *recipe) bool { return other != r && estate.Within(other.unit.Name, r.unit.Name) }
		if len(r.lacksSettings) > 0 && len(r.lines) == 0 && !slices.ContainsFunc(recipes, holdsAnother) {
			names = append(names, r.unit.Name)
		} else {
			kept = append(kept, r)
		}
	}
	d.exclude(names, "until there is a backend file like the other units'")
	return kept
}
