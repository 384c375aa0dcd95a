package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// maxProblems is how many mistakes in a file are reported at once.
const maxProblems = 20

// parse reads "key = value" lines into settings by flag name. Letter case, and
// the choice of "-" or "_", do not matter in a key.
func parse(name string, text []byte, known []string) (map[string]setting, error) {
	file, diagnostics := userfile.ParseNative(text, name)
	if diagnostics.HasErrors() {
		return nil, diagnostics
	}
	attributes, diagnostics := file.Body.JustAttributes()
	if diagnostics.HasErrors() {
		return nil, fmt.Errorf(`%w This file takes only lines like offline = true; units belong in the estate's tfcache.hcl`, diagnostics)
	}
	found := map[string]setting{}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		if len(problems) == maxProblems {
			break
		}
		flag := strings.ToLower(strings.ReplaceAll(key, "_", "-"))
		s, err := evaluate(attributes[key].Expr)
		s.place = fmt.Sprintf("%s:%d: %s", name, attributes[key].Range.Start.Line, key)
		switch earlier, twice := found[flag]; {
		case flag == ConfigFlag:
			err = errors.New("one config file cannot name another")
		case !slices.Contains(known, flag):
			err = errors.New("there is no such setting; " + suggest(flag, known))
		case twice:
			err = remedy.Add(fmt.Errorf("it is also set at %s", earlier.place), "keep one")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", s.place, err))
		}
		found[flag] = s
	}
	return found, errors.Join(problems...)
}

var errNotAValue = errors.New("the value must be quoted text, a number, true, false, or a list of those")

func evaluate(expression hcl.Expression) (setting, error) {
	value, diagnostics := userfile.Evaluate(expression, nil)
	if diagnostics.HasErrors() {
		return setting{}, cmp.Or(userfile.OverLimit(diagnostics), errNotAValue)
	}
	s, items := setting{list: value.Type().IsTupleType() && !value.IsNull()}, []cty.Value{value}
	if s.list {
		items = value.AsValueSlice()
	}
	for _, item := range items {
		text, err := convert.Convert(item, cty.String)
		if err != nil || text.IsNull() || !text.IsKnown() {
			return setting{}, errNotAValue
		}
		s.values = append(s.values, strings.TrimSpace(text.AsString()))
	}
	return s, nil
}

func suggest(flag string, known []string) string {
	for _, candidate := range known {
		if levenshtein.Distance(flag, candidate, nil) <= 2 {
			return "did you mean " + KeyName(candidate) + "?"
		}
	}
	return `the keys are the flags in "tfcache help COMMAND"`
}
