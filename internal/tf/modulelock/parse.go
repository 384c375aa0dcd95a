package modulelock

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/usertext"
)

const blockType = "module"

// field is one argument of an entry's block.
type field struct {
	name     string
	value    *string
	required bool
}

// fields are in the order in which they are written.
func (e *Entry) fields() []field {
	return []field{
		{"source", &e.Source, true}, {"constraints", &e.Constraints, false}, {"version", &e.Version, false},
		{"commit", &e.Commit, false}, {"hash", (*string)(&e.Hash), true},
	}
}

// Parse reads a lock file's text. path is for its errors.
func Parse(path string, text []byte) (File, error) {
	if line := conflictLine(text); line > 0 {
		return nil, remedy.Add(fmt.Errorf("%s:%d: it has an unresolved merge conflict", path, line),
			`keep either side of each conflict, and run "tfcache lock" to add what is then missing`)
	}
	file, err := decode(path, text)
	if err != nil {
		return nil, remedy.Add(err, `restore the file, or delete it and run "tfcache lock --modules"`)
	}
	return file, nil
}

// conflictLine returns the first line with one of git's conflict markers, or 0.
func conflictLine(text []byte) int {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		for _, marker := range []string{"<<<<<<<", "|||||||", "=======", ">>>>>>>"} {
			if bytes.HasPrefix(line, []byte(marker)) {
				return number
			}
		}
	}
	return 0
}

func decode(path string, text []byte) (file File, _ error) {
	parsed, diags := userfile.ParseNative(text, path)
	if diags.HasErrors() {
		return nil, firstOf(diags)
	}
	content, diags := parsed.Body.Content(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: blockType, LabelNames: []string{"key"}}}})
	if diags.HasErrors() {
		return nil, firstOf(diags)
	}
	seen := map[Call]Entry{}
	for _, block := range content.Blocks {
		entry, err := decodeEntry(block)
		if err != nil {
			return nil, err
		}
		// A merge may leave the same block twice.
		switch earlier, twice := seen[entry.Call]; {
		case !twice:
			seen[entry.Call], file = entry, append(file, entry)
		case earlier != entry:
			return nil, fmt.Errorf("%s:%d: module %q is locked twice, to different content", path, block.DefRange.Start.Line, entry.Key)
		}
	}
	slices.SortFunc(file, compare)
	return file, nil
}

func decodeEntry(block *hcl.Block) (Entry, error) {
	entry := Entry{Call: Call{Key: block.Labels[0]}}
	var schema hcl.BodySchema
	for _, field := range entry.fields() {
		schema.Attributes = append(schema.Attributes, hcl.AttributeSchema{Name: field.name, Required: field.required})
	}
	content, diags := block.Body.Content(&schema)
	if diags.HasErrors() {
		return Entry{}, firstOf(diags)
	}
	for _, field := range entry.fields() {
		attribute := content.Attributes[field.name]
		if attribute == nil {
			continue
		}
		value, diags := userfile.Evaluate(attribute.Expr, nil)
		if diags.HasErrors() || value.IsNull() || value.Type() != cty.String {
			return Entry{}, fmt.Errorf("%s:%d: %s is not a string in quotes", attribute.Range.Filename, attribute.Range.Start.Line, field.name)
		}
		*field.value = value.AsString()
	}
	if err := entry.validate(); err != nil {
		return Entry{}, fmt.Errorf("%s:%d: module %q: %w", block.DefRange.Filename, block.DefRange.Start.Line, entry.Key, err)
	}
	return entry, nil
}

func (e Entry) validate() error {
	_, badVersion := goversion.NewVersion(e.Version)
	commit, badCommit := hex.DecodeString(strings.TrimPrefix(e.Commit, "sha256:"))
	// An entry that matches no call would be dropped, and its module taken afresh.
	isMistyped := func(text string) bool {
		return text == "" || text != strings.TrimSpace(text) || text != usertext.Printable(text)
	}
	switch {
	case isMistyped(e.Key) || isMistyped(e.Source):
		return errors.New("its name or source is empty, or has a stray space or control character")
	case e.Version != "" && badVersion != nil:
		return fmt.Errorf("%q is not a version", e.Version)
	case e.Commit != "" && (badCommit != nil || len(commit) != 20 && len(commit) != 32):
		return fmt.Errorf("%q is not a whole commit ID", e.Commit)
	case !e.Hash.valid():
		return fmt.Errorf("%q is not a hash that this tfcache knows", e.Hash)
	}
	return nil
}

// firstOf spares the user the errors that only follow from the first.
func firstOf(diags hcl.Diagnostics) error {
	return errors.New(strings.TrimSuffix(diags[0].Error(), "."))
}
