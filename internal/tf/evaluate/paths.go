package evaluate

import (
	"path"
	"path/filepath"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Path is a file, or a folder with all that is in it, that a configuration may read.
type Path struct {
	// Name is absolute, with no link resolved.
	Name string
	// Pattern, if it is set, picks among the files below Name.
	Pattern string
	// Mentioned is set if Name only stands in a string, which may be no path at all.
	Mentioned bool
}

// Untraced is an expression that reads a file whose path cannot be worked out.
type Untraced struct {
	Position tfconfig.Position
	Err      error
}

// Paths returns what the scope's own module may read, apart from the modules that it calls.
func (s Scope) Paths() ([]Path, []Untraced) {
	found := pathFinder{followed: map[followedReference]bool{}}
	uses, err := s.module.PathUses()
	if err != nil {
		found.untraced = append(found.untraced, Untraced{Err: err})
	}
	found.addAll(s, uses, 0)
	return found.paths, found.untraced
}

type pathFinder struct {
	paths    []Path
	untraced []Untraced
	// followed holds the references whose definitions have been searched for mentions.
	followed map[followedReference]bool
}

// maxTemplateDepth stops a template that includes itself.
const maxTemplateDepth = 3

func (f *pathFinder) addAll(s Scope, uses []tfconfig.PathUse, templateDepth int) {
	for _, use := range uses {
		if call := s.callNamed(use.Call); call != nil && call.Dir != "" {
			continue // the called module shows what it does with the argument
		}
		for _, turn := range s.Repeat(use.Loops) {
			if use.Function == "" {
				f.addMentions(turn, use.Args[0])
			} else {
				f.addRead(turn, use, templateDepth)
			}
		}
	}
}

func (f *pathFinder) addRead(s Scope, use tfconfig.PathUse, templateDepth int) {
	result := s.Value(use.Args[0])
	name, known := tfconfig.Text(result.Value)
	switch {
	case result.Value.IsNull() || known && name == "" || result.Failed && use.Guarded: // the client reads nothing
	case !known:
		// A path like "../policies/${name}.json" stays in the folder that it starts with. One that
		// starts with no more than the module's own folder may well leave it.
		start, _ := path.Split(knownStart(result.Value))
		if dir := s.root.path(start); dir != s.module.Dir && dir != s.root.Module.Dir {
			f.paths = append(f.paths, Path{Name: dir})
		} else {
			f.untraced = append(f.untraced, Untraced{use.Position, result.Computed("the path given to " + use.Function)})
		}
	case use.Function == "fileset" && len(use.Args) > 1:
		pattern, known := tfconfig.Text(s.Value(use.Args[1]).Value)
		if !known || userfile.CheckPattern(pattern) != nil {
			pattern = "**"
		}
		base, pattern := doublestar.SplitPattern(path.Clean(pattern))
		f.paths = append(f.paths, Path{Name: filepath.Join(s.root.path(name), base), Pattern: pattern})
	default:
		f.paths = append(f.paths, Path{Name: s.root.path(name)})
		if use.Function == "templatefile" && len(use.Args) > 1 && templateDepth < maxTemplateDepth {
			f.addTemplate(s, s.root.path(name), s.Value(use.Args[1]), templateDepth+1)
		}
	}
}

// addTemplate follows the files that a template reads in its turn.
func (f *pathFinder) addTemplate(s Scope, file string, variables Result, depth int) {
	uses, _ := tfconfig.TemplatePathUses(file) // with a template that is missing or broken, the client reads nothing
	s.names = map[string]Result{}
	if value := variables.Value; value.IsKnown() && !value.IsNull() && (value.Type().IsObjectType() || value.Type().IsMapType()) {
		for name, member := range value.AsValueMap() {
			s.names[name] = variables.with(member)
		}
	}
	f.addAll(s, uses, depth)
}

// knownStart returns a string, or as much of its start as is known.
func knownStart(value cty.Value) string {
	switch {
	case value.Type() != cty.String || value.IsNull():
		return ""
	case value.IsKnown():
		return value.AsString()
	}
	return value.Range().StringPrefix()
}
