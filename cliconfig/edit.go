package cliconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	svchost "github.com/hashicorp/terraform-svchost"
)

// splice replaces the text between two offsets.
type splice struct {
	from, to int
	text     string
}

// editor changes parts of an HCL file and leaves every other byte alone. Its
// offsets are the parser's, which reads CRLF as LF.
type editor struct {
	raw     []byte
	text    string // as the parser saw it
	splices []splice
}

// editHCL gives the file these rules, and these host blocks in place of any
// written before. A rule with no item is new.
func editHCL(f *file, rules []rule, hostBlocks []string) []byte {
	e := &editor{raw: f.text, text: strings.ReplaceAll(string(f.text), "\r\n", "\n")}
	var tail []string
	if f.installation == nil {
		tail = append(tail, printInstallation(rules))
	} else {
		e.setRules(f.installation, rules)
	}
	for i, item := range f.tfcacheHosts {
		text := "" // a block with no successor is removed
		if i < len(hostBlocks) {
			text = hostBlocks[i]
		}
		e.splices = append(e.splices, e.blockSpan(item, text))
	}
	tail = append(tail, hostBlocks[min(len(f.tfcacheHosts), len(hostBlocks)):]...)
	if len(tail) > 0 {
		gap := ""
		if e.text != "" {
			gap = "\n"
			if !strings.HasSuffix(e.text, "\n") {
				gap = "\n\n"
			}
		}
		e.insert(len(e.text), gap+strings.Join(tail, "\n"))
	}
	return e.result()
}

func (e *editor) setRules(block *installation, rules []rule) {
	for _, r := range block.rules {
		if r.fromTfcache {
			e.splices = append(e.splices, e.blockSpan(r.item, ""))
		}
	}
	pending := ""
	for _, r := range rules {
		if r.item == nil {
			pending += printRule(r, indent)
			continue
		}
		if pending != "" {
			start := r.item.Pos()
			if r.item.LeadComment != nil {
				start = r.item.LeadComment.Pos()
			}
			e.insertLines(start.Offset, pending)
			pending = ""
		}
		was := block.rules[slices.IndexFunc(block.rules, func(old rule) bool { return old.item == r.item })]
		if !slices.Equal(was.exclude, r.exclude) {
			e.setExclude(r.item.Val.(*ast.ObjectType), was.exclude, r.exclude)
		}
	}
	if pending != "" {
		e.insertLines(block.body.Rbrace.Offset, pending)
	}
}

func (e *editor) setExclude(body *ast.ObjectType, was, list patterns) {
	for _, item := range body.List.Filter("exclude").Items {
		old, ok := item.Val.(*ast.ListType)
		if !ok {
			continue
		}
		if added := len(list) - len(was); len(was) > 0 && added > 0 && slices.Equal(list[added:], was) {
			// Comments among the user's own entries stay.
			e.insert(old.Lbrack.Offset+1, strings.Trim(quoteList(list[:added].texts()), "[]")+", ")
		} else {
			e.splices = append(e.splices, splice{old.Lbrack.Offset, old.Rbrack.Offset + 1, quoteList(list.texts())})
		}
		return
	}
	line := indent + indent + "exclude = " + quoteList(list.texts()) + "\n"
	if e.lineStart(body.Rbrace.Offset) < 0 {
		line += indent
	}
	e.insertLines(body.Rbrace.Offset, line)
}

// lineStart is where the line begins, if only blanks precede offset on it, else -1.
func (e *editor) lineStart(offset int) int {
	before := strings.TrimRight(e.text[:offset], " \t")
	if before != "" && !strings.HasSuffix(before, "\n") {
		return -1
	}
	return len(before)
}

func (e *editor) insert(offset int, text string) {
	e.splices = append(e.splices, splice{offset, offset, text})
}

// insertLines puts whole lines before what stands at offset.
func (e *editor) insertLines(offset int, lines string) {
	if start := e.lineStart(offset); start >= 0 {
		e.insert(start, lines)
	} else {
		e.insert(offset, "\n"+lines)
	}
}

// blockSpan replaces a block that an earlier write added, with its mark.
func (e *editor) blockSpan(item *ast.ObjectItem, text string) splice {
	from, to := item.Pos().Offset, item.Val.(*ast.ObjectType).Rbrace.Offset+1
	if mark := markOf(item); mark != nil {
		from = mark.Start.Offset
	}
	if start := e.lineStart(from); start >= 0 {
		from = start
	}
	if strings.HasPrefix(e.text[to:], "\n") {
		to++
	}
	return splice{from, to, text}
}

func (e *editor) result() []byte {
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	lineEnd := "\n"
	if len(e.text) < len(e.raw) {
		lineEnd = "\r\n"
	}
	var out []byte
	raw, at := e.raw, 0
	advance := func(to int) (passed []byte) {
		n := 0
		for ; at < to; at++ {
			if bytes.HasPrefix(raw[n:], []byte("\r\n")) {
				n++
			}
			n++
		}
		passed, raw = raw[:n], raw[n:]
		return passed
	}
	for _, s := range e.splices {
		out = append(append(out, advance(s.from)...), strings.ReplaceAll(s.text, "\n", lineEnd)...)
		advance(s.to)
	}
	return append(out, raw...)
}

func isBlockFor(host svchost.Hostname) func(*ast.ObjectItem) bool {
	return func(item *ast.ObjectItem) bool { return item.Keys[1].Token.Value() == host.String() }
}

// editJSON sets the value of provider_installation, and leaves the other keys' bytes alone.
func editJSON(text []byte, rules []rule) ([]byte, error) {
	if !json.Valid(text) {
		return nil, errors.New("it is not strictly valid JSON")
	}
	var value bytes.Buffer
	if err := json.Indent(&value, []byte(rulesJSON(rules)), indent, indent); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, _ = decoder.Token() // the text is a valid object, so no step fails
	end, comma := int(decoder.InputOffset()), ""
	for decoder.More() {
		var old json.RawMessage
		key, _ := decoder.Token()
		_ = decoder.Decode(&old)
		end, comma = int(decoder.InputOffset()), ","
		if key == "provider_installation" {
			return slices.Concat(text[:end-len(old)], value.Bytes(), text[end:]), nil
		}
	}
	return slices.Concat(text[:end], []byte(comma+"\n  \"provider_installation\": "), value.Bytes(), text[end:]), nil
}

// rulesJSON keeps the rules' order. Where rules of one kind are not neighbours it
// repeats their key, which the client accepts.
func rulesJSON(rules []rule) string {
	var out strings.Builder
	for i, r := range rules {
		switch {
		case i == 0:
			out.WriteString(jsonText(r.block) + ":[")
		case rules[i-1].block == r.block:
			out.WriteString(",")
		default:
			out.WriteString("]," + jsonText(r.block) + ":[")
		}
		var fields []string
		if r.fromTfcache {
			fields = append(fields, `"//":`+jsonText(tfcacheMark))
		}
		for _, item := range r.attributes {
			if literal, ok := item.Val.(*ast.LiteralType); ok {
				fields = append(fields, jsonText(nameOf(item))+":"+jsonText(literal.Token.Value()))
			}
		}
		if len(r.include) > 0 {
			fields = append(fields, `"include":`+jsonText(r.include.texts()))
		}
		if len(r.exclude) > 0 {
			fields = append(fields, `"exclude":`+jsonText(r.exclude.texts()))
		}
		out.WriteString("{" + strings.Join(fields, ",") + "}")
	}
	return "{" + out.String() + "]}"
}

func jsonText(value any) string {
	text, _ := json.Marshal(value) // only strings, numbers and lists of them come here
	return string(text)
}
