package detect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// recipe is what tfcache.hcl should say of one unit.
type recipe struct {
	root   string
	unit   *estate.Unit
	config configuration

	// backendFiles and varFiles may be meant for it, and the client loads automatic by itself.
	backendFiles, varFiles []candidate
	automatic              []*inputFile

	environments []string
	// fromBackendFiles is set if each environment has a backend file.
	fromBackendFiles bool
	lines            []line
	// given are the files that its lines name.
	given []*inputFile

	// What is left to the user.
	lacksSettings, lacksVariables []string
	lacksWorkspaces               bool
	unplaced                      []string // files that look like its own, and that no line names
}

// line is one key of a unit block.
type line struct {
	key, value string
	// reason is a sentence for a comment, or empty.
	reason string
	// idleIn reports whether the line would give another unit nothing, so that
	// its block may match that unit too. It is nil if that is never so.
	idleIn func(*recipe) bool
}

func hasNoEnvironments(r *recipe) bool { return len(r.environments) == 0 }

func makeRecipes(root string, units []*estate.Unit, inputs inputFiles) (recipes []*recipe) {
	isUnit := map[string]bool{}
	for _, unit := range units {
		isUnit[unit.Name] = true
	}
	// The names that each template has in the whole estate.
	namesOf := map[template][]string{}
	for _, unit := range units {
		r := &recipe{root: root, unit: unit, config: readConfiguration(unit)}
		r.sortCandidates(inputs.candidates(unit, func(name string) bool { return isUnit[name] }))
		for _, f := range families(slices.Concat(r.backendFiles, r.varFiles)) {
			namesOf[f.template] = slices.Compact(slices.Sorted(slices.Values(append(f.names(), namesOf[f.template]...))))
		}
		recipes = append(recipes, r)
	}
	for _, r := range recipes {
		usage := findWorkspaceUsage(r.unit, r.config)
		r.findEnvironments(usage, inputs, func(t template) bool { return len(namesOf[t]) > 1 })
		r.addBackendConfig()
		r.addVarFiles()
		r.addVars()
		r.lacksWorkspaces = usage.needed && !r.has("workspaces") && !r.fromBackendFiles
		r.noteUnplaced()
	}
	return recipes
}

func (r *recipe) has(key string) bool {
	return slices.ContainsFunc(r.lines, func(l line) bool { return l.key == key })
}

func (r *recipe) sortCandidates(all []candidate) {
	for _, c := range all {
		own := c.anchor == r.unit.Name
		switch {
		case own && c.isAutomatic():
			r.automatic = append(r.automatic, c.inputFile)
		case isBackendFile(c.inputFile, r.unit, r.config):
			if suitsBackend(c, r.unit) {
				r.backendFiles = append(r.backendFiles, c)
			}
		case !c.isVarFile():
		// An environment that keeps every default has an empty file.
		case slices.ContainsFunc(c.sets, r.config.declares) || len(c.sets) == 0 && !c.shared && !saysBackend(c.inputFile):
			r.varFiles = append(r.varFiles, c)
		}
	}
}

// findEnvironments goes by backend files, or else by var files, or else by the unit's use
// of workspaces. varies reports whether a template has several names in the whole estate.
func (r *recipe) findEnvironments(usage workspaceUsage, inputs inputFiles, varies func(template) bool) {
	adopt := func(f family, reason string) {
		environments := f.discovery(r.root, r.unit.Name)
		environments.reason = fmt.Sprintf(reason, f.example())
		r.environments, r.lines = f.names(), append(r.lines, environments)
	}
	for _, f := range families(r.backendFiles) {
		// A common file that names a state is an environment's all the same.
		f = f.without(func(name string, c candidate) bool {
			return isCommon(name) && !c.setsAny(backends[r.unit.Backend].naming)
		})
		if names := f.names(); len(names) > 1 || len(names) == 1 && (varies(f.template) || hasAnyWord(names[0], stageWords)) {
			r.fromBackendFiles = true
			adopt(f, "Each %s sets up the backend for one state.")
			return
		}
	}
	for _, f := range families(r.varFiles) {
		f = f.without(func(name string, _ candidate) bool { return isCommon(name) })
		if !r.areEnvironments(f, usage) {
			continue
		}
		adopt(f, "The files %s give the same variables different values.")
		// A backend that is computed, or that lacks a setting, has another way to tell states apart.
		complete := !r.lacksBackendSettings() && !r.unit.ComputesBackend()
		if usage.mentioned || usage.needed {
			r.addWorkspaces(usage, "The configuration uses terraform.workspace.")
		} else if complete {
			r.addWorkspaces(usage, "One backend serves them all, so each is taken for a workspace. Check that with \"workspace list\".")
		}
		return
	}
	r.findWorkspaces(usage, inputs)
}

// areEnvironments reports whether a family of var files is one for each of the unit's environments.
func (r *recipe) areEnvironments(f family, usage workspaceUsage) bool {
	names := f.names()
	if len(names) == 0 {
		return false
	}
	// Files that other units can have too count only for one that shows a need for them.
	unset := r.unsetVariables()
	needed := usage.mentioned || r.lacksBackendSettings() ||
		slices.ContainsFunc(names, func(name string) bool { return !f.members[name].shared || f.members[name].setsAny(unset) })
	staged := !slices.ContainsFunc(names, func(name string) bool { return !hasAnyWord(name, stageWords) })
	return needed && (f.areAlternatives() || staged && (len(names) > 1 || usage.mentioned))
}

// lacksBackendSettings reports whether the backend is incomplete even with all the files that may be meant for it.
func (r *recipe) lacksBackendSettings() bool {
	var files []*inputFile
	for _, c := range r.backendFiles {
		files = append(files, c.inputFile)
	}
	return len(lackedSettings(r.unit, files)) > 0
}

// perEnvironment returns the templates that give a file to some of the unit's
// environments, and the files that are for none. complete is set if no file is missing.
func (r *recipe) perEnvironment(files []candidate) (templates []template, rest []candidate, complete bool) {
	count := map[template]int{}
	for _, c := range files {
		t := c.template()
		for _, name := range r.environments { // sorted, so "prod-eu" is tried after "prod"
			if named := c.rest.replacing(name, environment); named.usesEnvironment() && isWholeName(c, name) {
				t = c.start + named
			} else if named := c.rest.replacing(strings.ReplaceAll(name, ".", "/"), nestedEnvironment); strings.Contains(name, ".") && named.usesEnvironment() {
				t = c.start + named
			}
		}
		if !t.usesEnvironment() {
			rest = append(rest, c)
			continue
		}
		if count[t]++; count[t] == 1 {
			templates = append(templates, t)
		}
		r.given = append(r.given, c.inputFile)
	}
	return templates, rest, !slices.ContainsFunc(templates, func(t template) bool { return count[t] < len(r.environments) })
}

// isWholeName reports whether an environment's name in a path is not part of another
// name. It is whole in dev.tfvars and in dev.secret.tfvars, but not in dev-eu.tfvars.
func isWholeName(c candidate, name string) bool {
	return slices.ContainsFunc(strings.Split(string(c.rest), "/"), func(segment string) bool {
		return core(segment) == name || strings.Contains("."+segment+".", "."+name+".")
	})
}

// addFiles adds a line that gives the files which all environments share, and then each one's own.
func (r *recipe) addFiles(key string, common []candidate, own []template, complete bool) {
	var templates []template
	for _, c := range common {
		templates, r.given = append(templates, c.template()), append(r.given, c.inputFile)
	}
	l := line{key: key, value: list(append(templates, own...), template.hcl)}
	if !complete {
		l.value = "[for file in " + l.value + " : file if fileexists(file)]"
	}
	if len(common) == 0 {
		l.idleIn = hasNoEnvironments
	} else if len(own) == 0 {
		l.reason = map[string]string{"backend_config": "These hold the backend's settings.", "var_files": "These set the unit's variables."}[key]
	}
	if len(common)+len(own) > 0 {
		r.lines = append(r.lines, l)
	}
}

func (r *recipe) addBackendConfig() {
	own, rest, complete := r.perEnvironment(r.backendFiles)
	// Beside the files of environments, one that names a state is yet another state's.
	rest = slices.DeleteFunc(rest, func(c candidate) bool { return len(own) > 0 && c.setsAny(backends[r.unit.Backend].naming) })
	// Of several that name a state, none can be chosen.
	naming := func(c candidate) bool { return c.setsAny(backends[r.unit.Backend].naming) }
	if others := slices.DeleteFunc(slices.Clone(rest), naming); len(rest)-len(others) > 1 {
		rest = others
	}
	r.addFiles("backend_config", rest, own, complete)
	r.lacksSettings = lackedSettings(r.unit, r.given)
}

func (r *recipe) addVarFiles() {
	own, rest, complete := r.perEnvironment(r.varFiles)
	unset := r.unsetVariables()
	common := slices.DeleteFunc(slices.Clone(rest), func(c candidate) bool {
		named := isCommon(core(path.Base(c.below))) || len(c.mentions) > 0 && isFiller(path.Base(string(c.rest)))
		rival := func(other candidate) bool { return other.name != c.name && other.setsAny(c.sets) }
		// A file whose name says nothing is given only if the unit cannot do without it.
		return len(c.sets) == 0 || !named && (!c.setsAny(unset) || slices.ContainsFunc(rest, rival))
	})
	r.addFiles("var_files", common, own, complete)
}

// unsetVariables returns the required variables that no file given so far sets.
func (r *recipe) unsetVariables() []string {
	return slices.DeleteFunc(r.config.required(), r.isSet)
}

func (r *recipe) isSet(variable string) bool {
	return slices.ContainsFunc(slices.Concat(r.automatic, r.given), func(f *inputFile) bool {
		return f.isVarFile() && slices.Contains(f.sets, variable)
	})
}

// addVars gives the environment's name to each variable that stands for it, and that no file sets.
func (r *recipe) addVars() {
	r.lacksVariables = r.unsetVariables()
	// Names like prod.eu or shop-prod are each made of several things, and a variable would want one of them.
	isOneWord := func(name string) bool { return !strings.ContainsAny(name, separators) }
	if !slices.ContainsFunc(r.environments, isOneWord) {
		return
	}
	var names, pairs []string
	for name, fallback := range r.config.variables {
		if r.standsForEnvironment(name) && !r.isSet(name) && (fallback == nil || slices.Contains(r.environments, literal(fallback))) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		pairs = append(pairs, name+" = unit.environment")
	}
	r.lacksVariables = slices.DeleteFunc(r.lacksVariables, func(name string) bool { return slices.Contains(names, name) })
	if len(names) > 0 {
		r.lines = append(r.lines, line{
			key: "vars", value: "{ " + strings.Join(pairs, ", ") + " }", idleIn: hasNoEnvironments,
			reason: "No file sets " + strings.Join(names, " or ") + ", which by its name repeats the environment's.",
		})
	}
}

// standsForEnvironment is true of names like env, environment_name and aws_stage, and of
// network_name in a unit called networks, which has one state for each network.
func (r *recipe) standsForEnvironment(variable string) bool {
	subject := strings.TrimSuffix(strings.ToLower(variable), "_name")
	last := subject[strings.LastIndexAny(subject, "_-")+1:]
	return slices.Contains([]string{"env", "environment", "stage"}, last) || subject == "workspace" || subject+"s" == path.Base(r.unit.Name) && subject != variable
}

func (r *recipe) noteUnplaced() {
	for _, c := range slices.Concat(r.backendFiles, r.varFiles) {
		if !c.shared && len(c.sets) > 0 && !slices.Contains(r.given, c.inputFile) {
			r.unplaced = append(r.unplaced, c.name)
		}
	}
}
