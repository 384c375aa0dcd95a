package estate

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// WithTerragrunt returns the estate with Terragrunt's units beside its own, so that
// filters choose among both. after maps the folder of each to those of its dependencies.
// The added units have no module: only Terragrunt can put one together.
func (e *Estate) WithTerragrunt(after map[string][]string) *Estate {
	both := &Estate{Root: e.Root, Scope: e.Scope, Terragrunt: e.Terragrunt, options: e.options, byName: maps.Clone(e.byName), modules: e.modules}
	for _, name := range e.Terragrunt {
		delete(both.byName, name)
	}
	added := map[string]*Target{}
	for dir := range after {
		name := e.name(dir)
		if e.isExcluded(name) {
			continue
		}
		target := &Target{Name: name, Unit: &Unit{Name: name, Dir: dir, Terragrunt: true}, Instance: &Instance{Name: name}}
		target.Instance.Targets = []*Target{target}
		target.Unit.Targets, target.Unit.Instances = target.Instance.Targets, []*Instance{target.Instance}
		both.byName[name], added[dir] = &Folder{Name: name, Dir: dir, Unit: target.Unit}, target
	}
	for dir, target := range added {
		for _, dependency := range after[dir] {
			if other := added[dependency]; other != nil {
				target.addEdge(Edge{To: other})
			}
		}
	}
	both.Folders = slices.SortedFunc(maps.Values(both.byName), func(a, b *Folder) int { return strings.Compare(a.Name, b.Name) })
	for _, folder := range both.Folders {
		if folder.Unit != nil {
			both.Units = append(both.Units, folder.Unit)
		}
	}
	return both
}

// isExcluded reports whether tfcache.hcl excludes a folder, or one above it.
func (e *Estate) isExcluded(name string) bool {
	if slices.ContainsFunc(e.excludes, func(pattern string) bool { return matches(pattern, name) }) {
		return true
	}
	return name != path.Dir(name) && e.isExcluded(path.Dir(name))
}
