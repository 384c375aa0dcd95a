package published

import (
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/usertext"
)

// What is past these limits is still published, but not described.
const (
	maxReadme        = 256 << 10
	maxDescribedFile = 1 << 20
	maxDescribed     = 512 << 10 // all inputs and outputs together
)

// docsReader gathers a module's [Docs] from the files at its top. It parses through
// [userfile], which bounds the work that a publisher's file can cause.
type docsReader struct {
	readme, readmeName string
	inputs             map[string]Input
	outputs            map[string]Output
	size               int
}

func isConfiguration(file string) bool {
	name := strings.TrimSuffix(path.Base(file), ".json")
	return !strings.HasPrefix(name, ".") && (strings.HasSuffix(name, ".tf") || strings.HasSuffix(name, ".tofu"))
}

// read takes what it needs of one file. A configuration that no client could parse is an error.
func (d *docsReader) read(name string, size int64, content io.Reader) error {
	lower := strings.ToLower(name)
	switch {
	case strings.Contains(name, "/"):
		return nil
	case slices.Contains([]string{"readme.md", "readme.markdown", "readme.txt", "readme"}, lower) && d.readmeName != "readme.md":
		raw, err := io.ReadAll(io.LimitReader(content, maxReadme))
		if text, err := usertext.Decode(raw); err == nil {
			raw = text
		}
		d.readme, d.readmeName = strings.ToValidUTF8(string(raw), "\uFFFD"), lower
		return err
	case !isConfiguration(name) || size > maxDescribedFile:
		return nil
	}
	text, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	file, diags := userfile.ParseHCL(text, name)
	if diags.HasErrors() {
		return diags
	}
	// An override file has only parts of blocks that are declared elsewhere.
	if stem, _, _ := strings.Cut(name, "."); stem != "override" && !strings.HasSuffix(stem, "_override") {
		d.describe(file)
	}
	return nil
}

func (d *docsReader) describe(file *hcl.File) {
	if d.inputs == nil {
		d.inputs, d.outputs = map[string]Input{}, map[string]Output{}
	}
	top, _, _ := file.Body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "variable", LabelNames: []string{"name"}}, {Type: "output", LabelNames: []string{"name"}},
	}})
	for _, block := range top.Blocks {
		body, _, _ := block.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{
			{Name: "type"}, {Name: "description"}, {Name: "default"}, {Name: "sensitive"},
		}})
		given := body.Attributes
		input := Input{Name: block.Labels[0], Required: given["default"] == nil, Sensitive: constant(given["sensitive"]).RawEquals(cty.True)}
		input.Description, _ = textOf(given["description"])
		if expression := given["type"]; expression != nil {
			var quoted bool
			if input.Type, quoted = textOf(expression); !quoted {
				input.Type = string(expression.Expr.Range().SliceBytes(file.Bytes))
			}
		}
		if value := constant(given["default"]); !input.Sensitive && value.IsWhollyKnown() {
			raw, _ := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON() // an infinity has no JSON, and is left out
			input.Default = string(raw)
		}
		const overhead = 64
		d.size += overhead + len(input.Name) + len(input.Type) + len(input.Description) + len(input.Default)
		switch {
		case d.size > maxDescribed:
			return
		case block.Type == "variable":
			d.inputs[input.Name] = input
		default:
			d.outputs[input.Name] = Output{input.Name, input.Description, input.Sensitive}
		}
	}
}

// constant returns an attribute's value, which is unknown if it has none that is constant.
func constant(attribute *hcl.Attribute) cty.Value {
	if attribute == nil {
		return cty.DynamicVal
	}
	value, diags := userfile.Evaluate(attribute.Expr, nil)
	if diags.HasErrors() {
		return cty.DynamicVal
	}
	return value
}

func textOf(attribute *hcl.Attribute) (string, bool) {
	value := constant(attribute)
	if !value.IsKnown() || value.IsNull() || value.Type() != cty.String {
		return "", false
	}
	return value.AsString(), true
}

func (d *docsReader) finish() Docs {
	return Docs{d.readme, byName(d.inputs), byName(d.outputs)}
}

func byName[T any](items map[string]T) (sorted []T) {
	for _, name := range slices.Sorted(maps.Keys(items)) {
		sorted = append(sorted, items[name])
	}
	return sorted
}
