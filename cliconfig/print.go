package cliconfig

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/token"
	svchost "github.com/hashicorp/terraform-svchost"
)

// The library's own printer copies JSON strings as they are, which changes
// their meaning in HCL. These functions print what a value means.

const indent = "  "

// quote writes a string that HCL 1 reads back exactly. It would read no
// escapes after "${".
func quote(text string) string { return strings.ReplaceAll(strconv.Quote(text), "${", `\x24{`) }

func quoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

var bareKey = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

func printItem(item *ast.ObjectItem, margin string) string {
	words := make([]string, len(item.Keys))
	for i, key := range item.Keys {
		words[i] = key.Token.Value().(string)
		if i > 0 || !bareKey.MatchString(words[i]) || words[i] == "true" || words[i] == "false" {
			words[i] = quote(words[i])
		}
	}
	if _, block := item.Val.(*ast.ObjectType); !block {
		words = append(words[:1], "=")
	}
	return margin + strings.Join(words, " ") + " " + printValue(item.Val, margin) + "\n"
}

func printValue(node ast.Node, margin string) string {
	var parts []string
	switch node := node.(type) {
	case *ast.ObjectType:
		for _, item := range node.List.Items {
			parts = append(parts, printItem(item, margin+indent))
		}
		return "{\n" + strings.Join(parts, "") + margin + "}"
	case *ast.ListType:
		for _, element := range node.List {
			parts = append(parts, printValue(element, margin))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	literal := node.(*ast.LiteralType).Token
	if literal.Type == token.STRING || literal.Type == token.HEREDOC {
		return quote(literal.Value().(string))
	}
	return strings.TrimSpace(literal.Text) // the scanner takes the line end into a number like 0e
}

func printHost(host svchost.Hostname, services map[string]string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "host %s {\n  services = {\n", quote(host.ForDisplay()))
	for _, id := range slices.Sorted(maps.Keys(services)) {
		fmt.Fprintf(&out, "    %s = %s\n", quote(id), quote(services[id]))
	}
	return out.String() + "  }\n}\n"
}

func printInstallation(rules []rule) string {
	var out strings.Builder
	for _, r := range rules {
		out.WriteString(printRule(r, indent))
	}
	return "provider_installation {\n" + out.String() + "}\n"
}

func printRule(r rule, margin string) string {
	var out strings.Builder
	if r.fromTfcache {
		out.WriteString(margin + "# " + tfcacheMark + "\n")
	}
	out.WriteString(margin + r.block + " {\n")
	for _, attribute := range r.attributes {
		out.WriteString(printItem(attribute, margin+indent))
	}
	if len(r.include) > 0 {
		out.WriteString(margin + indent + "include = " + quoteList(r.include.texts()) + "\n")
	}
	if len(r.exclude) > 0 {
		out.WriteString(margin + indent + "exclude = " + quoteList(r.exclude.texts()) + "\n")
	}
	return out.String() + margin + "}\n"
}

// attribute makes a "name = value" item from a literal's HCL text.
func attribute(name string, kind token.Type, text string) *ast.ObjectItem {
	return &ast.ObjectItem{
		Keys: []*ast.ObjectKey{{Token: token.Token{Type: token.IDENT, Text: name}}},
		Val:  &ast.LiteralType{Token: token.Token{Type: kind, Text: text}},
	}
}
