package changes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// matcher finds out whether any changed file is among a target's inputs.
type matcher struct {
	top     string
	routes  routes
	changed map[string]bool
	// below lists the changed files at or below each path.
	below map[string][]string
	// owned lists them by the nearest folder above that is a unit or a called module.
	owned map[string][]string
	// folders are all those with configuration.
	folders map[string]bool
	// touched remembers the answers of touches.
	touched map[evaluate.Path]bool
	linked  map[string]bool
}

func newMatcher(top string, changes []change, e *estate.Estate, inputs map[*estate.Target]estate.Inputs) *matcher {
	m := &matcher{
		top: top, routes: routes{}, changed: map[string]bool{}, below: map[string][]string{}, owned: map[string][]string{},
		folders: map[string]bool{}, touched: map[evaluate.Path]bool{}, linked: map[string]bool{},
	}
	for _, folder := range e.Folders {
		m.folders[folder.Dir] = true
	}
	owners := map[string]bool{}
	for _, in := range inputs {
		for _, dir := range in.Modules {
			owners[m.routes.to(dir).end] = true
		}
	}
	for _, found := range changes {
		m.changed[found.path] = true
		owner := ""
		for at := range upFrom(found.path) {
			m.below[at] = append(m.below[at], found.path)
			if owners[at] && owner == "" {
				owner = at
			}
		}
		m.owned[owner] = append(m.owned[owner], found.path)
	}
	return m
}

// matches takes a target's inputs, and the files in its unit's folder that are not its own.
func (m *matcher) matches(in estate.Inputs, foreign func(file string) bool) bool {
	for _, dir := range in.Modules {
		way := m.routes.to(dir)
		if m.moved(way) || m.linkedChange(way.end) || slices.ContainsFunc(m.owned[way.end], func(file string) bool { return !foreign(file) }) {
			return true
		}
	}
	return slices.ContainsFunc(in.Given, func(file string) bool { return m.touches(evaluate.Path{Name: file}) }) || slices.ContainsFunc(in.Paths, m.touches)
}

// moved reports a change to a link on a route, or to its end, or to a folder
// above either, which is how git names a submodule that it cannot look into.
func (m *matcher) moved(way route) bool {
	for _, path := range append(slices.Clip(way.links), way.end) {
		for at := range upFrom(path) {
			if m.changed[at] {
				return true
			}
		}
	}
	return false
}

// touches reports whether a path, or anything in it or linked from it, has changed.
func (m *matcher) touches(path evaluate.Path) bool {
	if touched, known := m.touched[path]; known {
		return touched
	}
	m.touched[path] = false // for a link that leads back up
	way := m.routes.to(path.Name)
	picks := func(file string) bool {
		name := filepath.ToSlash(strings.TrimPrefix(file, way.end+string(filepath.Separator)))
		return path.Pattern == "" || doublestar.MatchUnvalidated(path.Pattern, name) || isFolder(file)
	}
	switch {
	case path.Mentioned && !within(way.end, m.top) && !within(path.Name, m.top): // like "/" or "/api/v1"
	case m.moved(way) || slices.ContainsFunc(m.below[way.end], picks):
		m.touched[path] = true
	case within(way.end, m.top):
		links := linksIn(way.end, func(string) bool { return false })
		m.touched[path] = slices.ContainsFunc(links, func(link string) bool { return picks(link) && m.touches(evaluate.Path{Name: link}) })
	}
	return m.touched[path]
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// linkedChange reports whether a link in a module's folder leads to a change.
func (m *matcher) linkedChange(dir string) bool {
	if _, known := m.linked[dir]; !known {
		links := linksIn(dir, func(below string) bool { return m.folders[below] })
		m.linked[dir] = slices.ContainsFunc(links, func(link string) bool { return m.touches(evaluate.Path{Name: link}) })
	}
	return m.linked[dir]
}

// outside returns a module folder of which the checkout's history says nothing, or "".
func (m *matcher) outside(in estate.Inputs) string {
	for _, dir := range in.Modules {
		if end := m.routes.to(dir).end; !within(end, m.top) {
			return end
		}
	}
	return ""
}
