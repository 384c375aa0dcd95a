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
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// describer applies unit blocks to units. Lists add up, and for one name in
// env or vars a later block wins.
type describer struct {
	*Estate
	described        description
	found            map[string]namedTargets // by pattern
	watched          map[string]bool         // the patterns known to match a file
	gaveEnvironments map[*unitBlock]bool     // for the blocks whose environments key was evaluated
	declared         map[*unitBlock]map[string]bool
	retryPatterns    map[string]*regexp.Regexp
}

func (e *Estate) describe(described description, blocks blockMatches) error {
	d := describer{
		Estate: e, described: described, found: map[string]namedTargets{}, watched: map[string]bool{},
		gaveEnvironments: map[*unitBlock]bool{}, declared: map[*unitBlock]map[string]bool{}, retryPatterns: map[string]*regexp.Regexp{},
	}
	eachUnit := func(step func(*Unit, []*unitBlock) error) error {
		for _, folder := range e.Folders {
			if folder.Unit == nil {
				continue
			}
			if err := step(folder.Unit, blocks[folder]); err != nil {
				return fmt.Errorf("%w (for unit %s)", err, folder.Name)
			}
		}
		return nil
	}
	// Edges lead to targets, so every unit needs its own before any is described.
	if err := eachUnit(d.addInstances); err != nil {
		return err
	}
	if err := d.checkEnvironmentsFound(described.units); err != nil {
		return err
	}
	return eachUnit(d.describeUnit)
}

// scope is what a block's expressions can use. fields adds to the unit object.
// Each value goes through quote, so that in a pattern a unit's own name matches only itself.
//
// An empty field is unknown: that is the environment of a unit that has none.
func (d describer) scope(unit *Unit, fields map[string]string, quote func(string) string) *hcl.EvalContext {
	values := map[string]cty.Value{
		"path":   cty.StringVal(quote(unit.Name)),
		"name":   cty.StringVal(quote(filepath.Base(unit.Dir))),
		"parent": cty.StringVal(quote(filepath.Base(filepath.Dir(unit.Dir)))),
	}
	for name, text := range fields {
		values[name] = cty.StringVal(quote(text))
		if text == "" {
			values[name] = cty.UnknownVal(cty.String)
		}
	}
	if !d.described.listsEnvironments {
		delete(values, "environment") // to use it is then a mistake
	}
	scope := d.described.scope.NewChild()
	scope.Variables = map[string]cty.Value{"unit": cty.ObjectVal(values)}
	return scope
}

func asIs(text string) string { return text }

// addInstances gives a unit its instances and their targets.
func (d describer) addInstances(unit *Unit, blocks []*unitBlock) error {
	environments, err := d.listEnvironments(unit, blocks)
	if err != nil {
		return err
	}
	if len(environments) == 0 {
		environments = []string{""}
	}
	for _, environment := range environments {
		instance := &Instance{Name: qualified(unit.Name, environment)}
		workspaces, settings, err := d.initInputs(unit, environment, blocks)
		if err != nil {
			return err
		}
		if len(workspaces) == 0 {
			workspaces = []string{""}
		}
		for _, workspace := range workspaces {
			target := &Target{Unit: unit, Instance: instance, Name: instance.Name, Environment: environment, Workspace: workspace, BackendConfig: settings}
			if environment == "" || len(workspaces) > 1 {
				target.Name = qualified(instance.Name, workspace)
			}
			instance.Targets = append(instance.Targets, target)
		}
		unit.Instances, unit.Targets = append(unit.Instances, instance), append(unit.Targets, instance.Targets...)
	}
	return nil
}

func qualified(name, variant string) string {
	if variant == "" {
		return name
	}
	return name + "@" + variant
}

var backendSetting = regexp.MustCompile(`^\s*[\w.-]+\s*=`)

// initInputs evaluates the keys that cannot use unit.workspace, as all workspaces share one init.
func (d describer) initInputs(unit *Unit, environment string, blocks []*unitBlock) (workspaces []string, settings []Input, _ error) {
	for _, block := range blocks {
		scope := d.scope(unit, map[string]string{"environment": environment}, asIs)
		listed, err := knownStrings(block.keys["workspaces"], scope)
		if err != nil {
			return nil, nil, err
		}
		for _, workspace := range listed {
			if url.PathEscape(workspace.text) != workspace.text {
				return nil, nil, fmt.Errorf("%s: workspaces: the client allows no name like %q", workspace.at, workspace.text)
			}
			if !slices.Contains(workspaces, workspace.text) {
				workspaces = append(workspaces, workspace.text)
			}
		}
		if listed, err = knownStrings(block.keys["backend_config"], scope); err != nil {
			return nil, nil, err
		}
		for _, setting := range listed {
			input := Input{Value: setting.text, Source: setting.at}
			if !backendSetting.MatchString(setting.text) {
				input.Value, input.File = d.path(setting.text), true
			}
			settings = append(settings, input)
		}
	}
	return workspaces, settings, nil
}

func (d describer) describeUnit(unit *Unit, blocks []*unitBlock) error {
	if len(blocks)+len(d.described.blocks) == 0 && d.described.timeout == nil {
		return nil
	}
	for _, target := range unit.Targets {
		fields := map[string]string{"environment": target.Environment, "workspace": cmp.Or(target.Workspace, "default")}
		if target.Workspace == "" && d.options.Workspace != nil {
			fields["workspace"] = d.options.Workspace(unit.Dir, slices.Concat(d.options.Env, d.dataDirEntry(target)))
		}
		scope, patternScope := d.scope(unit, fields, asIs), d.scope(unit, fields, escape)
		supervision := supervisionReader{scope, d.retryPatterns}
		if err := supervision.read(&target.Supervision, d.described.timeout, d.described.blocks); err != nil {
			return err
		}
		for _, block := range blocks {
			if err := supervision.read(&target.Supervision, block.keys[timeoutKey], block.blocks); err != nil {
				return err
			}
			if err := d.describeTarget(target, block, scope); err != nil {
				return err
			}
			if err := d.addPatterns(target, block, patternScope); err != nil {
				return err
			}
		}
		target.Env = append(target.Env, d.dataDirEntry(target)...)
	}
	return nil
}

// dataDirEntry sets TF_DATA_DIR for a target that has an environment.
func (d describer) dataDirEntry(target *Target) []string {
	if target.Environment == "" {
		return nil
	}
	given := client.Env{dataDirVariable + "=" + d.options.Env.Get(dataDirVariable)}
	return []string{dataDirVariable + "=" + dataDir(append(given, target.Env...), target.Environment)}
}

// describeTarget gives a target what one block says of it, other than patterns.
func (d describer) describeTarget(target *Target, block *unitBlock, scope *hcl.EvalContext) error {
	files, err := knownStrings(block.keys["var_files"], scope)
	if err != nil {
		return err
	}
	for _, file := range files {
		target.VarFiles = append(target.VarFiles, Input{Value: d.path(file.text), File: true, Source: file.at})
	}
	if err := d.addVars(target, block, scope); err != nil {
		return err
	}
	return target.addEnv(block.keys["env"], scope)
}

// addVars leaves out a variable that is meant for others of the block's units, as the client
// refuses one that is not declared. It keeps one that none declares, which is a mistake.
func (d describer) addVars(t *Target, block *unitBlock, scope *hcl.EvalContext) error {
	key := block.keys["vars"]
	vars, err := knownValues(key, scope, cty.DynamicPseudoType, `names and values, like { region = "eu-west-1" }`)
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		// What JSON cannot hold, such as an infinite number, HCL cannot spell.
		_, unwritable := ctyjson.SimpleJSONValue{Value: vars[name]}.MarshalJSON()
		if !hclsyntax.ValidIdentifier(name) || unwritable != nil {
			return fmt.Errorf("%s: vars: %q cannot be given as a variable", place(key.Range), name)
		}
		variable, declared := t.Unit.module.Declarations().Variables[name]
		if !declared && d.declaredUnder(block)[name] {
			continue
		}
		if declared && variable.Arguments["type"] == nil && !vars[name].Type().IsPrimitiveType() {
			return remedy.Add(fmt.Errorf("%s: vars: the client would take %s for one string, as that variable has no type", place(key.Range), name),
				fmt.Sprintf(`add "type = any" at %s, or set it in a var file`, d.place(variable.Position)))
		}
		if t.Vars == nil {
			t.Vars = map[string]cty.Value{}
		}
		t.Vars[name] = vars[name]
	}
	return err
}

// declaredUnder returns the variables that any of a block's units declares.
func (d describer) declaredUnder(block *unitBlock) map[string]bool {
	if d.declared[block] == nil {
		d.declared[block] = map[string]bool{}
		units, _ := d.matchingUnits(block.pattern) // it has one, which is being described
		for _, unit := range units {
			for name := range unit.module.Declarations().Variables {
				d.declared[block][name] = true
			}
		}
	}
	return d.declared[block]
}

func (t *Target) addEnv(key *hcl.Attribute, scope *hcl.EvalContext) error {
	env, err := knownValues(key, scope, cty.String, `names and strings, like { AWS_PROFILE = "prod" }`)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch text := env[name].AsString(); {
		case strings.EqualFold(name, "TF_WORKSPACE"):
			list := fmt.Sprintf("%q", text)
			if text == t.Environment {
				list = "unit.environment"
			}
			return remedy.Add(fmt.Errorf("%s: env cannot set TF_WORKSPACE", place(key.Range)), "write workspaces = ["+list+"]")
		case name == "" || strings.Contains(name, "=") || strings.Contains(name+text, "\x00"):
			return fmt.Errorf("%s: env: %q cannot be set in an environment", place(key.Range), name)
		default:
			t.Env = append(t.Env, name+"="+text)
		}
	}
	return err
}

func (d describer) addPatterns(target *Target, block *unitBlock, scope *hcl.EvalContext) error {
	err := d.eachNamed(block.keys["after"], scope, func(named namedTargets, pattern entry) {
		for _, other := range named.forTarget(target) {
			// A glob may cover the unit itself, and "app@dev" may be said of all of app's environments.
			if other.Instance != target.Instance || pattern.text == target.Unit.Name {
				target.addEdge(Edge{To: other, Source: pattern.at})
			}
		}
	})
	if err != nil {
		return err
	}
	err = d.eachNamed(block.keys["not_after"], scope, func(named namedTargets, _ entry) {
		target.notAfter = append(target.notAfter, named.all()...)
	})
	if err != nil {
		return err
	}
	patterns, err := patternList(block.keys["watch"], scope)
	for _, pattern := range patterns {
		if !d.watched[pattern.text] && !d.exists(pattern.text) {
			return remedy.Add(fmt.Errorf("%s: watch: %q matches nothing", pattern.at, pattern.text), fmt.Sprintf("patterns start from %s", d.Root))
		}
		d.watched[pattern.text], target.watch = true, append(target.watch, pattern.text)
	}
	return err
}

// eachNamed visits what each pattern of a list names.
func (d describer) eachNamed(key *hcl.Attribute, scope *hcl.EvalContext, visit func(namedTargets, entry)) error {
	patterns, err := patternList(key, scope)
	for _, pattern := range patterns {
		named, known := d.found[pattern.text]
		if !known {
			if named, err = findTargets(pattern.text, d.matchingUnits); err != nil {
				return fmt.Errorf("%s: %s: %w", pattern.at, key.Name, err)
			}
			d.found[pattern.text] = named
		}
		visit(named, pattern)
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
