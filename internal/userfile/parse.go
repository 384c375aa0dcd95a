package userfile

import (
	"context"
	"encoding/json"
	"fmt"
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

// ParseHCL parses JSON if the name ends in ".json", and else native syntax. The
// file and its body are never nil. Past a limit, the body is empty.
func ParseHCL(text []byte, name string) (*hcl.File, hcl.Diagnostics) {
	if !strings.HasSuffix(name, ".json") {
		return ParseNative(text, name)
	}
	s, over := countJSON(text, maxTokens, errTooManyTokens)
	if over != nil {
		return emptyFile(), over.in(name)
	}
	defer takeTurn(s)()
	return hcljson.Parse(text, name)
}

// ParseNative is [ParseHCL] for native syntax, whatever the name.
func ParseNative(text []byte, name string) (*hcl.File, hcl.Diagnostics) {
	s, over := countNative(text)
	if over == nil {
		defer takeTurn(s)()
		over = checkTokens(text, s, hclsyntax.LexConfig)
	}
	if over != nil {
		return emptyFile(), over.in(name)
	}
	return hclsyntax.ParseConfig(text, name, hcl.InitialPos)
}

func takeTurn(s size) (end func()) {
	_ = parsing.Acquire(context.Background(), int64(s.tokens)) // only its context can make it fail
	return func() { parsing.Release(int64(s.tokens)) }
}

func emptyFile() *hcl.File { return &hcl.File{Body: &hclsyntax.Body{}} }

// ParseExpression parses one expression in native syntax. It is never nil.
func ParseExpression(text []byte, name string) (hclsyntax.Expression, hcl.Diagnostics) {
	if over := checkNative(text, hclsyntax.LexExpression); over != nil {
		return &hclsyntax.LiteralValueExpr{Val: cty.DynamicVal}, over.in(name)
	}
	return hclsyntax.ParseExpression(text, name, hcl.InitialPos)
}

// ParseTemplate parses the inside of a string, or a template file. It is never nil.
func ParseTemplate(text []byte, name string, start hcl.Pos) (hclsyntax.Expression, hcl.Diagnostics) {
	if over := checkNative(text, hclsyntax.LexTemplate); over != nil {
		over.line += start.Line - 1
		return &hclsyntax.LiteralValueExpr{Val: cty.DynamicVal}, over.in(name)
	}
	return hclsyntax.ParseTemplate(text, name, start)
}

// DecodeJSON is [json.Unmarshal] within the limits of nesting and of tokens.
func DecodeJSON[T any](text []byte, into *T) error {
	if _, over := countJSON(text, maxRecordTokens, errTooManyRecordTokens); over != nil {
		return fmt.Errorf("line %d: %w", over.line, over.limit)
	}
	return json.Unmarshal(text, into)
}

// OverLimit returns an [ErrOverLimit] if tfcache declined to parse or evaluate
// something, which may be valid all the same. Otherwise it returns nil.
func OverLimit(diags hcl.Diagnostics) error {
	for _, diag := range diags {
		if limit, ok := diag.Extra.(limitError); ok {
			return fmt.Errorf("%s:%d: %w", diag.Subject.Filename, diag.Subject.Start.Line, limit)
		}
	}
	return nil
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
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Over a limit", Detail: string(e) + ".", Subject: &where, Extra: e}}
}
