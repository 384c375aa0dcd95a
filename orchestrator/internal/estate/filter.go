package estate

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Filter returns the targets in scope that filters choose. Filters unite, and
// those that start with "!" are then taken away.
//
//	envs/*/app    the units that match; "./app" starts from the folder asked for
//	app@blue      one environment or workspace
//	app...        app and all that it depends on
//	...app        app and all that depend on it
//	...^app       the same without app
//
// A filter that matches nothing is an error: a typing mistake in "!prod" must
// not apply prod.
func (e *Estate) Filter(filters []string) ([]*Target, error) {
	wanted, unwanted := map[*Target]bool{}, map[*Target]bool{}
	for _, filter := range filters {
		expression, negated := strings.CutPrefix(strings.TrimSpace(filter), "!")
		into := wanted
		if negated {
			into = unwanted
		}
		if err := e.evaluateFilter(expression, into); err != nil {
			return nil, fmt.Errorf("--filter: %w", err)
		}
	}
	everything := !slices.ContainsFunc(filters, func(filter string) bool { return !strings.HasPrefix(strings.TrimSpace(filter), "!") })
	return slices.DeleteFunc(e.Targets(), func(t *Target) bool { return unwanted[t] || !everything && !wanted[t] }), nil
}

func (e *Estate) evaluateFilter(expression string, into map[*Target]bool) error {
	expression, dependents := strings.CutPrefix(expression, "...")
	expression, dependencies := strings.CutSuffix(expression, "...")
	expression, withoutItself := strings.CutPrefix(expression, "^")
	if withoutItself && !dependents && !dependencies {
		return remedy.Add(errors.New(`"^" goes with "...", as in "...^app"`), `to leave a unit out, write "!app"`)
	}
	named, err := findTargets(expression, e.namedUnits)
	if err != nil {
		return err
	}
	targets := named.all()
	for _, target := range targets {
		into[target] = into[target] || !withoutItself
	}
	if dependents {
		maps.Copy(into, e.reach(targets, true))
	}
	if dependencies {
		maps.Copy(into, e.reach(targets, false))
	}
	return nil
}

func (e *Estate) namedUnits(text string) ([]*Unit, error) {
	switch first, _, _ := strings.Cut(filepath.ToSlash(text), "/"); {
	case filepath.IsAbs(text):
		text = e.name(e.resolve(text))
	case first == "." || first == "..":
		text = path.Join(escape(e.Scope), filepath.ToSlash(text))
	default:
		text = filepath.ToSlash(text)
	}
	pattern, err := cleanPattern(text)
	if err != nil {
		return nil, err
	}
	units, err := e.matchingUnits(pattern)
	if err != nil && e.Scope != "." && len(e.matching(path.Join(escape(e.Scope), pattern))) > 0 {
		err = remedy.Add(fmt.Errorf("%q matches no unit", pattern), fmt.Sprintf("to start from %s, write %q", e.Scope, "./"+pattern))
	}
	return units, err
}
