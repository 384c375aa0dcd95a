package estate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

// description is tfcache.hcl, parsed.
type description struct {
	excludes []entry
	units    []*unitBlock
}

// unitBlock is evaluated once for each unit that it matches.
type unitBlock struct {
	pattern string
	at      string
	keys    hcl.Attributes
}

// entry is one string of a list, with its file and line.
type entry struct{ text, at string }

func place(r hcl.Range) string { return fmt.Sprintf("%s:%d", r.Filename, r.Start.Line) }

func readDescription(root string) (description, error) {
	path := filepath.Join(root, FileName)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return description{}, nil
	}
	text, err := usertext.ReadFile(path)
	if err != nil {
		return description{}, err
	}
	return parseDescription(text)
}

func parseDescription(text []byte) (d description, err error) {
	file, problems := hclsyntax.ParseConfig(text, FileName, hcl.InitialPos)
	if problems.HasErrors() {
		return d, firstProblem(problems)
	}
	top, problems := file.Body.Content(&hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "exclude"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "unit", LabelNames: []string{"pattern"}}},
	})
	if problems.HasErrors() {
		return d, remedy.Add(fmt.Errorf("%w This file takes exclude and unit blocks", firstProblem(problems)), "settings go in flags or --config")
	}
	if d.excludes, err = patternList(top.Attributes["exclude"], nil); err != nil {
		return d, err
	}
	var schema hcl.BodySchema
	for _, key := range []string{"after", "not_after", "var_files", "backend_config", "workspaces", "env", "watch"} {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: key})
	}
	for _, block := range top.Blocks {
		content, problems := block.Body.Content(&schema)
		if problems.HasErrors() {
			return d, firstProblem(problems)
		}
		unit := &unitBlock{at: place(block.DefRange), keys: content.Attributes}
		if unit.pattern, err = cleanPattern(block.Labels[0]); err != nil {
			return d, fmt.Errorf("%s: %w", unit.at, err)
		}
		d.units = append(d.units, unit)
	}
	return d, nil
}

func firstProblem(problems hcl.Diagnostics) error {
	start := func(d *hcl.Diagnostic) hcl.Range {
		if d.Subject == nil {
			return hcl.Range{Filename: FileName, Start: hcl.InitialPos}
		}
		return *d.Subject
	}
	first := slices.MinFunc(problems, func(a, b *hcl.Diagnostic) int { return start(a).Start.Byte - start(b).Start.Byte })
	return fmt.Errorf("%s: %s. %s", place(start(first)), first.Summary, first.Detail)
}

// evaluate gives a key's value as the type wanted, with no null in it.
func evaluate(key *hcl.Attribute, scope *hcl.EvalContext, want cty.Type, example string) (cty.Value, error) {
	value, problems := key.Expr.Value(scope)
	if problems.HasErrors() {
		return value, firstProblem(problems)
	}
	value, err := convert.Convert(value, want)
	if err != nil || value.IsNull() || !value.IsWhollyKnown() || slices.ContainsFunc(value.AsValueSlice(), cty.Value.IsNull) {
		return value, fmt.Errorf("%s: %s takes %s", place(key.Range), key.Name, example)
	}
	return value, nil
}

// stringList evaluates a key, which may be absent.
func stringList(key *hcl.Attribute, scope *hcl.EvalContext) (entries []entry, err error) {
	if key == nil {
		return nil, nil
	}
	value, err := evaluate(key, scope, cty.List(cty.String), `a list of strings, like ["a", "b"]`)
	if err != nil {
		return nil, err
	}
	written, _ := hcl.ExprList(key.Expr) // none if the list is computed
	for i, element := range value.AsValueSlice() {
		at := key.Range
		if i < len(written) {
			at = written[i].Range()
		}
		if element.AsString() == "" {
			return nil, fmt.Errorf("%s: %s holds an empty string", place(at), key.Name)
		}
		entries = append(entries, entry{text: element.AsString(), at: place(at)})
	}
	return entries, nil
}

func patternList(key *hcl.Attribute, scope *hcl.EvalContext) ([]entry, error) {
	entries, err := stringList(key, scope)
	for i, entry := range entries {
		if entries[i].text, err = cleanPattern(entry.text); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", entry.at, key.Name, err)
		}
	}
	return entries, err
}
