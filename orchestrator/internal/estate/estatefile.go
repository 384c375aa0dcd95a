package estate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// description is tfcache.hcl, parsed.
type description struct {
	excludes []entry
	units    []*unitBlock
	// blocks are those at the top of the file that are not unit blocks.
	blocks  hcl.Blocks
	timeout *hcl.Attribute
	// scope has the functions that any expression can call.
	scope             *hcl.EvalContext
	listsEnvironments bool
}

// What tfcache.hcl may hold, beside exclude.
var (
	topBlockTypes  = append([]hcl.BlockHeaderSchema{{Type: "unit", LabelNames: []string{"pattern"}}}, supervisionBlockTypes...)
	unitKeys       = []string{"after", "not_after", "environments", "workspaces", "backend_config", "var_files", "vars", "env", "watch", timeoutKey}
	unitBlockTypes = supervisionBlockTypes
)

// unitBlock is evaluated once for each unit that it matches.
type unitBlock struct {
	pattern string
	at      string
	keys    hcl.Attributes
	blocks  hcl.Blocks
}

// entry is one string of a list, with its file and line.
type entry struct{ text, at string }

func place(r hcl.Range) string { return fmt.Sprintf("%s:%d", r.Filename, r.Start.Line) }

func (e *Estate) readDescription() (description, error) {
	path, scope := filepath.Join(e.Root, FileName), &hcl.EvalContext{Functions: e.functions()}
	if e.options.Description != nil {
		return parseDescription(e.options.Description, scope)
	}
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return description{scope: scope}, nil
	}
	text, err := userfile.ReadText(path, userfile.Estate)
	if err != nil {
		return description{}, err
	}
	return parseDescription(text, scope)
}

func parseDescription(text []byte, scope *hcl.EvalContext) (d description, err error) {
	d.scope = scope
	file, problems := userfile.ParseNative(text, FileName)
	if problems.HasErrors() {
		return d, firstProblem(problems)
	}
	top, problems := file.Body.Content(&hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "exclude"}, {Name: timeoutKey}},
		Blocks:     topBlockTypes,
	})
	if problems.HasErrors() {
		return d, remedy.Add(fmt.Errorf("%w This file takes exclude and unit blocks, and timeout, retry, before_hook and after_hook", firstProblem(problems)), "settings go in flags or --config")
	}
	d.timeout = top.Attributes[timeoutKey]
	if d.excludes, err = patternList(top.Attributes["exclude"], scope); err != nil {
		return d, err
	}
	schema := hcl.BodySchema{Blocks: unitBlockTypes}
	for _, key := range unitKeys {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: key})
	}
	for _, block := range top.Blocks {
		if block.Type != "unit" {
			d.blocks = append(d.blocks, block)
			continue
		}
		content, problems := block.Body.Content(&schema)
		if problems.HasErrors() {
			return d, firstProblem(problems)
		}
		unit := &unitBlock{at: place(block.DefRange), keys: content.Attributes, blocks: content.Blocks}
		if unit.pattern, err = cleanPattern(block.Labels[0]); err != nil {
			return d, fmt.Errorf("%s: %w", unit.at, err)
		}
		d.units = append(d.units, unit)
		d.listsEnvironments = d.listsEnvironments || unit.keys["environments"] != nil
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
