package userfile

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/sync/semaphore"
)

// parsing counts the tokens of the files that are being parsed. Large files wait
// for each other, so that memory does not grow with the number of processors.
var parsing = semaphore.NewWeighted(maxTokens)

// ParseHCL parses native syntax, or JSON if the name ends in ".json". The file
// and its body are never nil. Past a limit, the body is empty.
func ParseHCL(text []byte, name string) (*hcl.File, hcl.Diagnostics) {
	isJSON := strings.HasSuffix(name, ".json")
	count := countNative
	if isJSON {
		count = countJSON
	}
	size, over := count(text)
	if over == nil {
		_ = parsing.Acquire(context.Background(), int64(size.tokens)) // only its context can make it fail
		defer parsing.Release(int64(size.tokens))
		if isJSON {
			return hcljson.Parse(text, name)
		}
		if over = checkTokens(text, size, hclsyntax.LexConfig); over == nil {
			return hclsyntax.ParseConfig(text, name, hcl.InitialPos)
		}
	}
	return &hcl.File{Body: &hclsyntax.Body{}, Bytes: text}, over.in(name)
}

// ParseExpression parses one expression in native syntax. It is never nil.
func ParseExpression(text []byte, name string) (hclsyntax.Expression, hcl.Diagnostics) {
	if over := checkNative(text, hclsyntax.LexExpression); over != nil {
		return &hclsyntax.LiteralValueExpr{Val: cty.DynamicVal}, over.in(name)
	}
	return hclsyntax.ParseExpression(text, name, hcl.InitialPos)
}

// DecodeJSON is [json.Unmarshal] within the limits of nesting and of tokens.
func DecodeJSON[T any](text []byte, into *T) error {
	if _, over := countJSON(text); over != nil {
		return fmt.Errorf("line %d: %w", over.line, over.limit)
	}
	return json.Unmarshal(text, into)
}

const overLimitSummary = "Over a limit"

// OverLimit reports whether tfcache declined to parse or evaluate something. It
// may be valid all the same.
func OverLimit(diags hcl.Diagnostics) bool {
	return slices.ContainsFunc(diags, func(diag *hcl.Diagnostic) bool { return diag.Summary == overLimitSummary })
}

// excess is the line at which a text passes a limit.
type excess struct {
	line  int
	limit limitError
}

func (e *excess) in(name string) hcl.Diagnostics {
	at := hcl.Pos{Line: e.line, Column: 1}
	return e.limit.at(hcl.Range{Filename: name, Start: at, End: at})
}

func (e limitError) at(where hcl.Range) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: overLimitSummary, Detail: string(e) + ".", Subject: &where}}
}
