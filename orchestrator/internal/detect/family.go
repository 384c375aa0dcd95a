package detect

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// family is a set of files whose paths differ only in the name of an environment.
type family struct {
	template template
	members  map[string]candidate // by environment
}

func (f family) names() []string { return slices.Sorted(maps.Keys(f.members)) }

// families returns each way of reading an environment's name out of the files' paths.
// The one with the most members is first. Of equals, a folder's name beats a file's.
func families(files []candidate) (all []family) {
	at := map[template]int{}
	add := func(c candidate, phrase, fieldName string) {
		name, rest := strings.ReplaceAll(phrase, "/", "."), c.rest.replacing(phrase, fieldName)
		if !rest.has(fieldName) || estate.CheckEnvironmentName(name) != nil {
			return
		}
		t := c.start + rest
		if _, known := at[t]; !known {
			at[t], all = len(all), append(all, family{t, map[string]candidate{}})
		}
		all[at[t]].members[name] = c
	}
	for _, c := range files {
		segments := strings.Split(string(c.rest), "/")
		for i, segment := range segments {
			name := core(segment)
			if name == "" || strings.Contains(name, fieldMark) {
				continue
			}
			add(c, name, environment)
			if i > 0 && !isFiller(segments[i-1]) && !strings.ContainsAny(segments[i-1]+name, "."+fieldMark) {
				add(c, segments[i-1]+"/"+name, nestedEnvironment)
			}
		}
	}
	nested := func(f family) int { return strings.Count(string(f.template), string(field(nestedEnvironment))) }
	slices.SortStableFunc(all, func(a, b family) int { return cmp.Or(len(b.members)-len(a.members), nested(a)-nested(b)) })
	return all
}

// without returns the family less the members for which drop is true.
func (f family) without(drop func(name string, member candidate) bool) family {
	members := maps.Clone(f.members)
	maps.DeleteFunc(members, drop)
	return family{f.template, members}
}

// areAlternatives reports whether two members set the same thing. Files that never do are parts of one whole.
func (f family) areAlternatives() bool {
	var seen []string
	for _, member := range f.members {
		if member.setsAny(seen) {
			return true
		}
		seen = append(seen, member.sets...)
	}
	return false
}

var (
	// commonWords name a file that every environment gets.
	commonWords = []string{"all", "base", "common", "defaults", "general", "global", "globals", "shared"}
	// stageWords are the usual names of environments.
	stageWords = []string{
		"acc", "acceptance", "demo", "dev", "develop", "development", "int", "integration", "live", "nonprod", "prd", "preprod", "preproduction",
		"prod", "production", "qa", "sandbox", "stage", "staging", "stg", "test", "testing", "tst", "uat",
	}
)

func isCommon(name string) bool { return slices.Contains(commonWords, strings.ToLower(name)) }

// pattern is what discover needs in order to find the family's members, or "" if it cannot.
func (f family) pattern() template {
	before, after, plain := strings.Cut(string(f.template), string(field(environment)))
	if !plain {
		return ""
	}
	if template(after).usesEnvironment() { // as in env/dev/dev.tfvars, where the folder has to do
		folder, _, _ := strings.Cut(after, "/")
		after = folder + "/"
	}
	return template(before + "*" + after)
}

// discovery returns an expression that gives the family's names in a unit. It
// goes on finding new ones, unless they can only be listed.
func (f family) discovery(root, unit string) line {
	names, pattern := f.names(), f.pattern()
	find := func(unit string) []string {
		found, _ := estate.Discover(root, pattern.expand(unit, ""))
		return found
	}
	found := find(unit)
	if slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(found, name) }) {
		return line{key: "environments", value: list(names, quote)}
	}
	value := "discover(" + pattern.hcl() + ")"
	others := slices.DeleteFunc(found, func(name string) bool { return slices.Contains(names, name) })
	if len(others) > 0 {
		value = "setsubtract(" + value + ", " + list(others, quote) + ")"
	}
	return line{key: "environments", value: value, idleIn: func(r *recipe) bool { return len(find(r.unit.Name)) == 0 }}
}

// example is the path of one member from its unit, or from the root, for a reason.
func (f family) example() string {
	t := f.template.with(environment, "<name>").with(nestedEnvironment, "<name>").with("name", "<unit>").with("parent", "<parent>")
	return path.Clean(string(template(strings.TrimPrefix(string(t), string(field("path"))+"/")).with("path", "<unit>")))
}
