package detect

import (
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// template is a text in which fields of the unit object stand for parts, as in
// "${unit.path}/env/${unit.environment}.tfvars". A field lies between two fieldMarks,
// which no path can hold.
type template string

const (
	fieldMark = "\x00"
	// An environment that is several folders deep, like prod/eu, is named with dots.
	// The field nestedEnvironment is the path that such a name stands for.
	environment, nestedEnvironment = "environment", "nested"
)

func field(name string) template { return template(fieldMark + name + fieldMark) }

func (t template) has(name string) bool { return strings.Contains(string(t), string(field(name))) }

func (t template) usesEnvironment() bool { return t.has(environment) || t.has(nestedEnvironment) }

func (t template) with(name, value string) template {
	return template(strings.ReplaceAll(string(t), string(field(name)), value))
}

// expand gives the text for one unit and environment.
func (t template) expand(unit, name string) string {
	t = t.with("path", unit).with("name", path.Base(unit)).with("parent", path.Base(path.Dir(unit)))
	return string(t.with(environment, name).with(nestedEnvironment, strings.ReplaceAll(name, ".", "/")))
}

// hcl is the template as an expression.
func (t template) hcl() string {
	if t == field(environment) {
		return "unit.environment"
	}
	var text strings.Builder
	for i, part := range strings.Split(string(t), fieldMark) {
		switch quoted := quote(part); {
		case i%2 == 0:
			text.WriteString(quoted[1 : len(quoted)-1])
		case part == nestedEnvironment:
			text.WriteString(`${replace(unit.environment, ".", "/")}`)
		default:
			text.WriteString("${unit." + part + "}")
		}
	}
	return `"` + text.String() + `"`
}

func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

// list is an expression for a list of items, each of which spell makes one of.
func list[T ~string](items []T, spell func(T) string) string {
	spelled := make([]string, len(items))
	for i, item := range items {
		spelled[i] = spell(item)
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}

// separators divide a path into words.
const separators = "/._-"

func isSeparator(r rune) bool { return strings.ContainsRune(separators, r) }

func hasAnyWord(text string, words []string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(strings.ToLower(text), isSeparator), func(word string) bool { return slices.Contains(words, word) })
}

// phrases returns each run of whole words within one of a path's segments.
func phrases(name string) (all []string) {
	for segment := range strings.SplitSeq(name, "/") {
		for start := range segment {
			for end := start + 1; end <= len(segment); end++ {
				if isWhole(segment, start, end) {
					all = append(all, segment[start:end])
				}
			}
		}
	}
	return all
}

func isWhole(text string, start, end int) bool {
	return (start == 0 || isSeparator(rune(text[start-1]))) && (end == len(text) || isSeparator(rune(text[end])))
}

// replacing puts a field wherever the template has phrase as whole words, other than in its extension.
func (t template) replacing(phrase, name string) template {
	text := string(t)
	for end := len(text) - len(path.Ext(text)); end >= len(phrase); end-- {
		if start := end - len(phrase); text[start:end] == phrase && isWhole(text, start, end) {
			text, end = text[:start]+string(field(name))+text[end:], start+1
		}
	}
	return template(text)
}

// abstract makes a template of a path, with fields for what it has of a unit's own name.
func abstract(name, unit string) template {
	t := template(name)
	if strings.Contains(unit, "/") {
		t = t.replacing(unit, "path")
	}
	for _, own := range []struct{ phrase, field string }{{path.Base(unit), "name"}, {path.Base(path.Dir(unit)), "parent"}} {
		if own.phrase != "." && !isFiller(own.phrase) {
			t = t.replacing(own.phrase, own.field)
		}
	}
	return t
}

// fillerWords say what kind of file it is, and so are no part of an environment's name.
var fillerWords = []string{
	"auto", "azurerm", "backend", "backends", "cfg", "conf", "config", "configs", "configuration", "env", "environment", "environments", "envs",
	"gcs", "hcl", "inputs", "json", "parameters", "params", "remote", "s3", "settings", "stages", "state", "terraform", "tf", "tfbackend",
	"tfstate", "tfvars", "tofu", "values", "var", "variables", "vars", "workspace", "workspaces",
}

// core returns a segment of a path without the filler words and the fields at its ends.
func core(segment string) string {
	words := strings.FieldsFunc(segment, isSeparator)
	isKind := func(word string) bool {
		return slices.Contains(fillerWords, strings.ToLower(word)) || strings.Contains(word, fieldMark)
	}
	segment = strings.Trim(segment, separators)
	for len(words) > 0 && isKind(words[0]) {
		segment, words = strings.TrimLeft(strings.TrimPrefix(segment, words[0]), separators), words[1:]
	}
	for len(words) > 0 && isKind(words[len(words)-1]) {
		segment, words = strings.TrimRight(strings.TrimSuffix(segment, words[len(words)-1]), separators), words[:len(words)-1]
	}
	return segment
}

func isFiller(phrase string) bool { return core(phrase) == "" }
