package userfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

func TestWhatWouldExhaustTheParserIsRefused(t *testing.T) {
	deep := func(text string) string { return strings.Repeat(text, MaxDepth+1) }
	for name, c := range map[string]struct {
		text string
		want error
	}{
		"brackets.tf":       {"a = " + deep("["), ErrTooDeep},
		"parentheses.tf":    {"a = " + deep("f(\n"), ErrTooDeep},
		"blocks.tf":         {deep("a {\n"), ErrTooDeep},
		"stray closers.tf":  {deep("a {\nx = )\n"), ErrTooDeep},
		"faulty lines.tf":   {deep("a {\nx = 1 }\n"), ErrTooDeep},
		"tight objects.tf":  {deep("a {\nx = {\ny = 1 }\nz = [for k in {\ny = 1 } : k]\nb { c = 1 }\n}\n"), nil},
		"templates.tf":      {"a = " + deep(`"${`), ErrTooDeep},
		"heredocs.tf":       {"a = " + deep("<<E\n${"), ErrTooDeep},
		"directives.tf":     {`a = "` + deep("%{if true}") + `"`, ErrTooDeep},
		"negations.tf":      {"a = " + deep("!") + "true", ErrTooDeep},
		"conditions.tf":     {"a = (" + deep("true ? 1 :\n") + "2)", ErrTooDeep},
		"sum in a for.tf":   {"a = {for k in [] : k => " + deep("1 +\n") + "1}", ErrTooDeep},
		"indexes.tf":        {"a = b" + deep("[c]"), ErrTooDeep},
		"many tokens.tf":    {"a = [" + strings.Repeat("1,", maxTokens/2) + "]", errTooManyTokens},
		"long heredoc.tf":   {"a = <<E\n" + strings.Repeat("x\n", 30_000) + "E\n", errLongStrings},
		"long number.tf":    {"a = " + strings.Repeat("9", maxDigits+1), errLongNumber},
		"brackets.tf.json":  {`{"a\\":` + deep("["), ErrTooDeep},
		"open string.json":  {"[\"\n" + deep("["), ErrTooDeep},
		"many tokens.json":  {"[" + strings.Repeat("1,", maxTokens/2) + "1]", errTooManyTokens},
		"long number.json":  {`{"a":` + strings.Repeat("9", 20_000) + "}", errLongNumber},
		"many blocks.tf":    {deep("a \"b\" {\n  c = -d[0] + 1 # note\n}\n"), nil},
		"many arguments.tf": {"a = {\n" + deep("b = -1 # note\n") + "}", nil},
		"long list.tf":      {"a = [" + deep("-b[0],\n") + "]", nil},
		"in a string.tf":    {`a = "` + deep("[(${b}%{if c}-%{endif}") + `" # ` + deep("{"), nil},
		"in a string.json":  {`{"a":"\"` + deep("[") + `"}`, nil},
		"at the limit.tf":   {"a = " + strings.Repeat("(", MaxDepth) + "1" + strings.Repeat(")", MaxDepth), nil},
	} {
		file, diags := ParseHCL([]byte(c.text), name)
		if got := OverLimit(diags); !errors.Is(got, c.want) || c.want == nil && diags.HasErrors() {
			t.Errorf("%s: got %.200v, want %v", name, diags.Error(), c.want)
		}
		if attributes, _ := file.Body.JustAttributes(); c.want != nil && len(attributes) > 0 {
			t.Errorf("%s has arguments", name)
		}
	}
}

func TestARefusalNamesTheFileTheLineAndTheLimit(t *testing.T) {
	_, diags := ParseHCL([]byte("\n\na = "+strings.Repeat("[", 300_000)), "main.tf")
	if got := fmt.Sprint(OverLimit(diags)); got != "main.tf:3: it nests deeper than the limit of 1,000 levels" {
		t.Errorf("got %s", got)
	}
	if _, diags := ParseExpression([]byte(strings.Repeat("(", 300_000)), ""); !errors.Is(OverLimit(diags), ErrOverLimit) {
		t.Errorf("an expression: %v", diags)
	}
	var list []struct{}
	if err := DecodeJSON([]byte("["+strings.Repeat("{},", maxRecordTokens/3)+"{}]"), &list); !errors.Is(err, errTooManyRecordTokens) {
		t.Errorf("a record: %v", err)
	}
}

func TestAnEvaluationThatWouldRunAwayIsRefused(t *testing.T) {
	loops := func(n int, collection string) string {
		return strings.Repeat("[for x in "+collection+" : ", n) + "1" + strings.Repeat("]", n)
	}
	ten := "[0,1,2,3,4,5,6,7,8,9]"
	ctx := &hcl.EvalContext{Variables: map[string]cty.Value{"many": cty.ListVal(slices.Repeat([]cty.Value{cty.True}, 2000))}}
	for name, c := range map[string]struct {
		text string
		want error
	}{
		"three loops.tf":     {"a = " + loops(3, ten), nil},
		"loops in a row.tf":  {"a = [" + strings.Repeat(loops(1, "many")+",", 5) + "]", nil},
		"twelve loops.tf":    {"a = " + loops(12, ten), errTooManySteps},
		"two long loops.tf":  {"a = " + loops(2, "many"), errTooManySteps},
		"as a collection.tf": {"a = " + loops(1, loops(12, ten)), errTooManySteps},
		"dependent loops.tf": {"a = [for y in [" + ten + "] : " + loops(12, "y") + "]", errTooManySteps},
		"long list.tf":       {"a = [[" + strings.Repeat("1,", maxItems+1) + "]]", errTooManyItems},
		"exponent.tf":        {`a = "x${1e99999999}"`, errLongNumber},
		"template.json":      {`{"a":["${` + loops(3, ten) + `}"]}`, nil},
		"twelve loops.json":  {`{"a":["${` + loops(12, ten) + `}"]}`, errTooManySteps},
		"deep template.json": {`{"a":"${` + strings.Repeat("(", 2000) + `"}`, ErrTooDeep},
		"exponent.json":      {`{"a":1e99999999}`, errLongNumber},
	} {
		file, _ := ParseHCL([]byte(c.text), name)
		attributes, _ := file.Body.JustAttributes()
		value, diags := Evaluate(attributes["a"].Expr, ctx)
		if !errors.Is(OverLimit(diags), c.want) || value.IsKnown() != (c.want == nil) {
			t.Errorf("%s: got %.200v, want %v", name, diags.Error(), c.want)
		}
	}
}

func FuzzParseHCL(f *testing.F) {
	for _, seed := range []string{`a = "%{if b}${[for c in d : c]}%{endif}"`, "a = <<E\n%{endfor}\nE\n", `{"a": ["${b}"]}`, `)]}"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// The comment has enough brackets for the tokens to be checked.
		for name, text := range map[string]string{"a.tf": "#" + strings.Repeat("(", MaxDepth+1) + "\n" + text, "a.json": text} {
			if file, _ := ParseHCL([]byte(text), name); file == nil || file.Body == nil {
				t.Errorf("%s has no body", name)
			}
		}
	})
}
