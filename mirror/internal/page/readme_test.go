package page

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

var readmes = map[string]string{
	"# Problem":                                   `<h1 id="readme-problem">Problem</h1>`,
	"\ufeff# Title\r\n\r\nText\r\n":               "Title</h1>",
	"[down](#usage)":                              `<a href="#readme-usage">down</a>`,
	"[docs](https://example.test/?a=1&b=2)":       `<a href="https://example.test/?a=1&amp;b=2" rel=`,
	"see https://example.test/x":                  `>https://example.test/x</a>`,
	"[example](./examples/basic)":                 "<p>example</p>",
	"[run](javascript:document.title=1)":          "<p>run</p>",
	"[run](&#106;avascript:document.title=1)":     "<p>run</p>",
	"<javascript:document.title=1>":               "<p>javascript:document.title=1</p>",
	"![build](https://example.test/badge.svg)":    `<span class="image">build</span>`,
	"<script>document.title=1</script>":           "&lt;script&gt;document.title=1&lt;/script&gt;",
	"in <region>, <img src=x onerror=y>":          "in &lt;region&gt;, &lt;img src=x onerror=y&gt;",
	"<div>a<!--</a><!--</a>b":                     "&lt;div&gt;a</p>",
	"<!-- BEGIN_TF_DOCS -->\nText":                "<p>Text</p>",
	"```\"><b>\n<i>\n```":                         "&lt;i&gt;",
	"|a|\n|:-:|\n|<a name=\"input_a\"></a>x<br>|": `<td align="center"><span id="readme-input_a"></span>x<br></td>`,
}

func TestAReadmeIsMarkdownAndItsHTMLIsText(t *testing.T) {
	for source, want := range readmes {
		if got := Readme(source); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q in it", source, got, want)
		}
	}
}

func TestAReadmeThatWouldSwellIsPlainText(t *testing.T) {
	for name, source := range map[string]string{
		"a wide table": strings.Repeat("|a", 20_000) + "\n" + strings.Repeat("|-", 20_000) + "\n" + strings.Repeat("a\n", 20_000),
		"deep quotes":  strings.Repeat(">", 200_000),
		"a long link":  "[a]: https://example.test/" + strings.Repeat("x", 100_000) + "\n\n" + strings.Repeat("[a]\n\n", 20_000),
	} {
		if got := Readme(source); !strings.HasPrefix(got, "<pre") || len(got) > 5*len(source) {
			t.Errorf("%s gives %d bytes: %.40s", name, len(got), got)
		}
	}
}

func FuzzReadme(f *testing.F) {
	for source := range readmes {
		f.Add(source)
	}
	tags := strings.Fields("h1 h2 h3 h4 h5 h6 p a span br hr em strong del code pre blockquote ul ol li input table thead tbody tr th td")
	attribute := regexp.MustCompile(`^(id=readme-|href=((?i:https?|mailto):|#readme-)|class=(prose$|image$|language-)|type=checkbox$|(rel|align|start|checked|disabled)=)`)
	f.Fuzz(func(t *testing.T, source string) {
		for tokens := html.NewTokenizer(strings.NewReader(Readme(source))); tokens.Next() != html.ErrorToken; {
			token := tokens.Token()
			if token.Type != html.TextToken && !slices.Contains(tags, token.Data) {
				t.Errorf("%q gives %s", source, token)
			}
			for _, a := range token.Attr {
				if !attribute.MatchString(a.Key + "=" + a.Val) {
					t.Errorf("%q gives %s", source, token)
				}
			}
		}
	})
}
