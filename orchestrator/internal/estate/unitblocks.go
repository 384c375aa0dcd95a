package estate

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/remedy"
)

// describer applies unit blocks to units. Lists add up, and for one variable
// of env a later block wins.
type describer struct {
	*Estate
	found   map[string][]*Unit // by pattern
	watched map[string]bool    // the patterns known to match a file
}

func (e *Estate) describe(blocks blockMatches) error {
	d := describer{Estate: e, found: map[string][]*Unit{}, watched: map[string]bool{}}
	for _, folder := range e.Folders {
		if folder.Unit == nil {
			continue
		}
		if err := d.describeUnit(folder.Unit, blocks[folder]); err != nil {
			return fmt.Errorf("%w (for unit %s)", err, folder.Name)
		}
	}
	return nil
}

// variables is the scope of a block's expressions. Each value goes through
// quote, so that in a pattern a unit's own name matches only itself.
func variables(unit *Unit, workspace string, quote func(string) string) *hcl.EvalContext {
	fields := map[string]cty.Value{
		"path":   cty.StringVal(quote(unit.Name)),
		"name":   cty.StringVal(quote(filepath.Base(unit.Dir))),
		"parent": cty.StringVal(quote(filepath.Base(filepath.Dir(unit.Dir)))),
	}
	if workspace != "" {
		fields["workspace"] = cty.StringVal(quote(workspace))
	}
	return &hcl.EvalContext{Variables: map[string]cty.Value{"unit": cty.ObjectVal(fields)}}
}

func asIs(text string) string { return text }

var backendSetting = regexp.MustCompile(`^\s*[\w.-]+\s*=`)

func (d describer) describeUnit(unit *Unit, blocks []*unitBlock) error {
	for _, block := range blocks {
		scope := variables(unit, "", asIs) // all workspaces share one init
		workspaces, err := stringList(block.keys["workspaces"], scope)
		if err != nil {
			return err
		}
		for _, workspace := range workspaces {
			if url.PathEscape(workspace.text) != workspace.text {
				return fmt.Errorf("%s: workspaces: the client allows no name like %q", workspace.at, workspace.text)
			}
			if !slices.ContainsFunc(unit.Targets, func(t *Target) bool { return t.Workspace == workspace.text }) {
				unit.Targets = append(unit.Targets, &Target{Unit: unit, Name: unit.Name + "@" + workspace.text, Workspace: workspace.text})
			}
		}
		settings, err := stringList(block.keys["backend_config"], scope)
		if err != nil {
			return err
		}
		for _, setting := range settings {
			input := Input{Value: setting.text, Source: setting.at}
			if !backendSetting.MatchString(setting.text) {
				input.Value, input.File = d.path(setting.text), true
			}
			unit.BackendConfig = append(unit.BackendConfig, input)
		}
	}
	if len(unit.Targets) == 0 {
		unit.Targets = []*Target{{Unit: unit, Name: unit.Name}}
	}
	for _, target := range unit.Targets {
		workspace := cmp.Or(target.Workspace, "default")
		if target.Workspace == "" && len(blocks) > 0 && d.options.Workspace != nil {
			workspace = d.options.Workspace(unit.Dir)
		}
		for _, block := range blocks {
			if err := d.addInputs(target, block, variables(unit, workspace, asIs)); err != nil {
				return err
			}
			if err := d.addPatterns(unit, block, variables(unit, workspace, escape)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d describer) addInputs(target *Target, block *unitBlock, scope *hcl.EvalContext) error {
	files, err := stringList(block.keys["var_files"], scope)
	if err != nil {
		return err
	}
	for _, file := range files {
		target.VarFiles = append(target.VarFiles, Input{Value: d.path(file.text), File: true, Source: file.at})
	}
	key := block.keys["env"]
	if key == nil {
		return nil
	}
	value, err := evaluate(key, scope, cty.Map(cty.String), `names and strings, like { AWS_PROFILE = "prod" }`)
	if err != nil {
		return err
	}
	env := value.AsValueMap()
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch text := env[name].AsString(); {
		case strings.EqualFold(name, "TF_WORKSPACE"):
			return remedy.Add(fmt.Errorf("%s: env cannot set TF_WORKSPACE", place(key.Range)), fmt.Sprintf("write workspaces = [%q]", text))
		case name == "" || strings.Contains(name, "=") || strings.Contains(name+text, "\x00"):
			return fmt.Errorf("%s: env: %q cannot be set in an environment", place(key.Range), name)
		default:
			target.Env = append(target.Env, name+"="+text)
		}
	}
	return nil
}

func (d describer) addPatterns(unit *Unit, block *unitBlock, scope *hcl.EvalContext) error {
	err := d.eachUnit(block.keys["after"], scope, func(other *Unit, only bool, at string) {
		if other != unit || only { // a glob may cover the unit itself
			unit.addEdge(Edge{To: other, Source: at}, "")
		}
	})
	if err != nil {
		return err
	}
	err = d.eachUnit(block.keys["not_after"], scope, func(other *Unit, _ bool, _ string) {
		unit.notAfter = append(unit.notAfter, other)
	})
	if err != nil {
		return err
	}
	patterns, err := patternList(block.keys["watch"], scope)
	for _, pattern := range patterns {
		if !d.watched[pattern.text] && !d.exists(pattern.text) {
			return remedy.Add(fmt.Errorf("%s: watch: %q matches nothing", pattern.at, pattern.text), fmt.Sprintf("patterns start from %s", d.Root))
		}
		d.watched[pattern.text], unit.watch = true, append(unit.watch, pattern.text)
	}
	return err
}

// eachUnit visits the units that a list of patterns names; only is set for one
// that is named outright.
func (d describer) eachUnit(key *hcl.Attribute, scope *hcl.EvalContext, visit func(unit *Unit, only bool, at string)) error {
	patterns, err := patternList(key, scope)
	for _, pattern := range patterns {
		if d.found[pattern.text] == nil {
			if d.found[pattern.text], err = d.matchingUnits(pattern.text); err != nil {
				return fmt.Errorf("%s: %s: %w", pattern.at, key.Name, err)
			}
		}
		for _, unit := range d.found[pattern.text] {
			visit(unit, unit.Name == pattern.text, pattern.at)
		}
	}
	return err
}

// Check reports a file that is not there. That is left until a command needs
// the file, since one that holds secrets is often absent from a checkout.
func (i Input) Check() error {
	if !i.File {
		return nil
	}
	if _, err := os.Stat(i.Value); err != nil {
		return remedy.Add(fmt.Errorf("%s: %w", i.Source, err), fmt.Sprintf("paths start from the folder of %s", FileName))
	}
	return nil
}
