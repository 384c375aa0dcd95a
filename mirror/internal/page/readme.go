package page

import (
	"bytes"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// A README is shown as plain text if Markdown would make it many times its size: a table's
// short rows are padded to its width, and every use of a reference repeats the URL.
const (
	maxCells     = 500_000
	maxLinkBytes = 2 << 20
)

// maxSteps does the same for a README that could take minutes to parse, since the parser
// may go through all of the text for each mark.
const maxSteps = 2_000_000_000

// anchorPrefix keeps a publisher's headings from taking the ids of the page's own elements.
const anchorPrefix = "readme-"

var markdown = goldmark.New(
	goldmark.WithExtensions(
		// The page's policy forbids style attributes.
		extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
		extension.Strikethrough, extension.Linkify, extension.TaskList),
	goldmark.WithParserOptions(parser.WithAutoHeadingID()),
	goldmark.WithRendererOptions(renderer.WithNodeRenderers(util.Prioritized(inert{}, 0))))

// Readme renders a publisher's Markdown as HTML in which nothing runs and nothing is
// fetched. HTML in it is shown as text, and an image as its description.
func Readme(source string) string {
	source = strings.TrimPrefix(source, "\ufeff")
	plain := `<pre class="prose">` + html.EscapeString(source) + "</pre>"
	if mostCells(source) > maxCells || mostSteps(source) > maxSteps {
		return plain
	}
	raw, linkBytes := []byte(source), 0
	document := markdown.Parser().Parse(text.NewReader(raw))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // this returns no error
		if link, ok := node.(*ast.Link); ok && entering {
			linkBytes += len(link.Destination)
		}
		if id, ok := node.AttributeString("id"); ok && entering {
			node.SetAttributeString("id", append([]byte(anchorPrefix), id.([]byte)...))
		}
		return ast.WalkContinue, nil
	})
	var rendered bytes.Buffer
	if linkBytes > maxLinkBytes || markdown.Renderer().Render(&rendered, raw, document) != nil {
		return plain
	}
	return rendered.String()
}

// mostCells is an upper bound on the cells of a text's tables, each of which a blank line ends.
func mostCells(source string) (cells int) {
	width := 0
	for line := range strings.Lines(source) {
		width = max(width, strings.Count(line, "|"))
		if strings.Trim(line, " \t\r\n") == "" {
			width = 0
		}
		cells += width
	}
	return cells
}

// mostSteps is a text's size times the number of its marks that can open a quote, list, link or emphasis.
func mostSteps(source string) (steps int64) {
	for _, mark := range []string{">", "- ", "+ ", ". ", ") ", "[", "*", "_", "~"} {
		steps += int64(strings.Count(source, mark)) * int64(len(source))
	}
	return steps
}

// inert renders the nodes through which a publisher could reach the reader's browser.
type inert struct{}

func (inert) RegisterFuncs(to renderer.NodeRendererFuncRegisterer) {
	add := func(kind ast.NodeKind, render func(node ast.Node, source []byte) (opening, closing string)) {
		to.Register(kind, func(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
			opening, closing := render(node, source)
			if !entering {
				opening = closing
			}
			_, err := w.WriteString(opening)
			return ast.WalkContinue, err
		})
	}
	add(ast.KindImage, func(ast.Node, []byte) (string, string) { return `<span class="image">`, "</span>" })
	add(ast.KindLink, func(node ast.Node, _ []byte) (string, string) {
		return linkTags(string(util.URLEscape(node.(*ast.Link).Destination, true)))
	})
	add(ast.KindAutoLink, func(node ast.Node, source []byte) (string, string) {
		link := node.(*ast.AutoLink)
		opening, closing := linkTags(string(link.URL(source)))
		return opening + html.EscapeString(string(link.Label(source))), closing
	})
	add(ast.KindRawHTML, func(node ast.Node, source []byte) (string, string) {
		return asText(string(node.(*ast.RawHTML).Segments.Value(source))), ""
	})
	add(ast.KindHTMLBlock, func(node ast.Node, source []byte) (string, string) {
		block := node.(*ast.HTMLBlock)
		raw := string(block.Lines().Value(source))
		if block.HasClosure() {
			raw += string(block.ClosureLine.Value(source))
		}
		if shown := strings.TrimSpace(asText(raw)); shown != "" {
			return `<p class="prose">` + shown, "</p>\n"
		}
		return "", ""
	})
}

// linkTags returns none for a link to a file of the module, which the server does not
// show, or to anything but the web, a mailbox or a place in the README.
func linkTags(destination string) (opening, closing string) {
	if place, local := strings.CutPrefix(destination, "#"); local {
		return `<a href="#` + anchorPrefix + html.EscapeString(place) + `">`, "</a>"
	}
	if address, err := url.Parse(destination); err != nil || !slices.Contains([]string{"https", "http", "mailto"}, address.Scheme) {
		return "", ""
	}
	return `<a href="` + html.EscapeString(destination) + `" rel="nofollow noopener noreferrer">`, "</a>"
}

// layoutTags are comments, and the tags that terraform-docs writes into its tables. An
// unclosed comment takes the rest, as in a browser, so that no search for its end is repeated.
var layoutTags = regexp.MustCompile(`(?is)<!--.*?(?:-->|$)|(<br\s*/?>)|<a name="([\w-]+)">|</a>|</?pre>`)

// asText escapes HTML, apart from layoutTags, for which it writes markup of its own.
func asText(raw string) string {
	var shown strings.Builder
	end := 0
	for _, at := range layoutTags.FindAllStringSubmatchIndex(raw, -1) {
		shown.WriteString(html.EscapeString(raw[end:at[0]]))
		end = at[1]
		switch {
		case at[2] >= 0:
			shown.WriteString("<br>")
		case at[4] >= 0:
			shown.WriteString(`<span id="` + anchorPrefix + raw[at[4]:at[5]] + `"></span>`)
		}
	}
	return shown.String() + html.EscapeString(raw[end:])
}
