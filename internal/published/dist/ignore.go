package dist

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfcache/tfcache/internal/userfile"
)

// The ignore files, which both have git's syntax. In one folder the second overrules the first.
const (
	gitIgnore       = ".gitignore"
	terraformIgnore = ".terraformignore"
)

// ignoreRule is one line of an ignore file.
type ignoreRule struct {
	dir         string // that has the file
	glob        string
	keep        bool
	foldersOnly bool
}

// ignores are the rules in force in one folder. The last that matches decides.
type ignores []ignoreRule

// with returns the rules, followed by those of a folder's ignore files.
func (rules ignores) with(dir string, files ...string) (ignores, error) {
	rules = slices.Clip(rules)
	for _, file := range files {
		path := filepath.Join(dir, file)
		text, err := userfile.ReadText(path, userfile.Settings)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		for number, line := range strings.Split(string(text), "\n") {
			rule, ok := parseIgnoreRule(dir, line)
			if !ok {
				continue
			}
			err := userfile.CheckPattern(rule.glob)
			if err == nil && !doublestar.ValidatePattern(rule.glob) {
				err = doublestar.ErrBadPattern
			}
			if err != nil { // passing over it could publish what it was meant to keep back
				return nil, fmt.Errorf("%s:%d: %w", path, number+1, err)
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func parseIgnoreRule(dir, line string) (ignoreRule, bool) {
	glob := strings.TrimRight(line, " \t\r")
	if strings.HasSuffix(glob, `\`) && strings.HasPrefix(line[len(glob):], " ") {
		glob += " "
	}
	if glob == "" || glob[0] == '#' {
		return ignoreRule{}, false
	}
	rule := ignoreRule{dir: dir}
	glob, rule.keep = strings.CutPrefix(glob, "!")
	glob, rule.foldersOnly = strings.CutSuffix(glob, "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	// To git, "a/**" is what is in a, and not a itself. It has no braces either.
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	rule.glob = strings.NewReplacer(`\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(strings.TrimPrefix(glob, "/"))
	return rule, true
}

func (rules ignores) match(path string, isFolder bool) bool {
	for _, rule := range slices.Backward(rules) {
		below, err := filepath.Rel(rule.dir, path)
		if err == nil && (isFolder || !rule.foldersOnly) && doublestar.MatchUnvalidated(rule.glob, filepath.ToSlash(below)) {
			return !rule.keep
		}
	}
	return false
}

// ignoresAbove returns the rules that a folder inherits within its git repository. A folder
// that they leave out altogether, such as a build's output, inherits none.
func ignoresAbove(dir string) (rules ignores, err error) {
	chain := []string{dir}
	for {
		if _, err := os.Lstat(filepath.Join(chain[0], ".git")); err == nil {
			break
		}
		parent := filepath.Dir(chain[0])
		if parent == chain[0] {
			return nil, nil
		}
		chain = slices.Insert(chain, 0, parent)
	}
	for i, folder := range chain[:len(chain)-1] {
		if rules, err = rules.with(folder, gitIgnore); err != nil || rules.match(chain[i+1], true) {
			return nil, err
		}
	}
	return rules, nil
}
