package estate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// cleanPattern checks a glob and removes its "." and ".." steps.
func cleanPattern(text string) (string, error) {
	pattern := path.Clean(text)
	if err := userfile.CheckPattern(pattern); err != nil {
		return "", err
	}
	if text == "" || !doublestar.ValidatePattern(pattern) {
		return "", fmt.Errorf("%q is not a pattern: write it like envs/prod/app, envs/*/app or legacy/**", text)
	}
	return pattern, nil
}

var globCharacter = regexp.MustCompile(`[*?[\]{}\\]`)

// escape makes a pattern that matches only name.
func escape(name string) string { return globCharacter.ReplaceAllString(name, `\$0`) }

// matches applies a clean pattern to a name. The root has no name that "*"
// could stand for.
func matches(pattern, name string) bool {
	if name == "." {
		return pattern == "." || pattern == "**"
	}
	return pattern == name || doublestar.MatchUnvalidated(pattern, name)
}

// matching returns the folders that a clean pattern names. It tries only those
// that share the pattern's literal start, so a block for each of thousands of
// units stays cheap.
func (e *Estate) matching(pattern string) (found []*Folder) {
	if folder := e.byName[pattern]; folder != nil {
		return []*Folder{folder}
	}
	glob := globCharacter.FindStringIndex(pattern)
	if glob == nil {
		return nil
	}
	prefix := strings.TrimSuffix(pattern[:glob[0]], "/") // "a/**" matches "a"
	first, _ := slices.BinarySearchFunc(e.Folders, prefix, func(f *Folder, name string) int { return strings.Compare(f.Name, name) })
	for _, folder := range e.Folders[first:] {
		if !strings.HasPrefix(folder.Name, prefix) {
			break
		}
		if matches(pattern, folder.Name) {
			found = append(found, folder)
		}
	}
	return found
}

// matchingUnits is matching for units, with an error that says why there are none.
func (e *Estate) matchingUnits(pattern string) (units []*Unit, err error) {
	folders := e.matching(pattern)
	for _, folder := range folders {
		if folder.Unit != nil {
			units = append(units, folder.Unit)
		}
	}
	switch {
	case len(units) > 0:
		return units, nil
	case len(folders) > 0:
		return nil, fmt.Errorf("%q matches no unit: %s is left out (%s)", pattern, folders[0].Name, folders[0].Why)
	case len(e.matching(path.Join(pattern, "**"))) > 0:
		return nil, remedy.Add(fmt.Errorf("%q matches no unit", pattern), fmt.Sprintf("for those below it, write %q", path.Join(pattern, "**")))
	}
	return nil, remedy.Add(fmt.Errorf("%q matches no unit", pattern), fmt.Sprintf("patterns start from %s", e.Root))
}

// exists reports whether a clean pattern matches any file or folder.
func (e *Estate) exists(pattern string) bool {
	if _, err := os.Lstat(e.path(pattern)); err == nil || e.options.partialCopy {
		return true
	}
	base, rest := doublestar.SplitPattern(pattern)
	found := errors.New("found")
	err := doublestar.GlobWalk(os.DirFS(e.path(filepath.FromSlash(base))), rest, func(string, fs.DirEntry) error { return found }, doublestar.WithNoFollow())
	return errors.Is(err, found)
}

// namedTargets is what a text like "envs/*" or "app@dev" names.
type namedTargets struct {
	units []*Unit
	// variant is the pattern that follows an "@", or empty.
	variant string
}

// findTargets reads such a text. A folder's name may have an "@" too, so the
// longest start of the text for which findUnits finds any is taken for the units.
func findTargets(text string, findUnits func(string) ([]*Unit, error)) (namedTargets, error) {
	units, err := findUnits(text)
	named := namedTargets{units: units}
	for at := strings.LastIndex(text, "@"); err != nil && at >= 0 && at < len(text)-1; at = strings.LastIndex(text[:at], "@") {
		named.variant = text[at+1:]
		named.units, err = findUnits(text[:at])
	}
	if err == nil && named.variant != "" && len(named.all()) == 0 {
		err = fmt.Errorf("%q matches no environment or workspace that %s lists", text, FileName)
	}
	return named, err
}

func (n namedTargets) all() (targets []*Target) {
	for _, unit := range n.units {
		for _, target := range unit.Targets {
			fits := func(name string) bool { return name != "" && matches(n.variant, name) }
			if n.variant == "" || fits(target.Variant()) || fits(target.Environment) || fits(target.Workspace) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

// forTarget is all, except that a unit which is named with no "@" stands for t's counterparts in it.
func (n namedTargets) forTarget(t *Target) (targets []*Target) {
	if n.variant != "" {
		return n.all()
	}
	for _, unit := range n.units {
		targets = append(targets, t.counterparts(unit)...)
	}
	return targets
}
