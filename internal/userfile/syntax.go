package userfile

import (
	"bytes"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	// MaxDepth bounds the recursion of a parser, and of whatever walks its result.
	MaxDepth = 1000
	// ErrTooDeep is the refusal of a text that nests deeper than [MaxDepth].
	ErrTooDeep limitError = "it nests deeper than the limit of 1,000 levels"

	// The parsers need several hundred bytes for each token.
	maxTokens                   = 1_500_000
	errTooManyTokens limitError = "it has more than the limit of 1,500,000 words and symbols"

	// Plain JSON needs far fewer, and the index of a large estate's plans has millions.
	maxRecordTokens                   = 6_000_000
	errTooManyRecordTokens limitError = "it has more than the limit of 6,000,000 words and symbols"

	// Reading a number takes time in the square of its length.
	maxDigits                = 1000
	errLongNumber limitError = "it has a number longer than the limit of 1,000 digits"

	// HCL copies the whole of a string each time it adds a line or an escape to it.
	sizeOfPiece               = 32 // the list of pieces is copied as well
	maxCopying                = 10_000_000_000
	errLongStrings limitError = "its strings are longer than the limit, which is about 12,000 lines of 100 bytes in one heredoc"
)

// size is what one pass over the bytes of a text can tell.
type size struct {
	tokens  int
	nesters int // the symbols that could add a level
	digits  int // in the longest run of them
	depth   int // the greatest, in JSON
}

// countNative counts words and symbols. It counts those in strings and comments
// too, since telling them apart takes the lexer, whose memory this must bound.
func countNative(text []byte) (s size, over *excess) {
	inWord, digits := false, 0
	for at, char := range text {
		if digits++; char < '0' || char > '9' {
			digits = 0
		}
		s.digits = max(s.digits, digits)
		wasInWord := inWord
		inWord = char == '_' || digits > 0 || 'a' <= char|0x20 && char|0x20 <= 'z'
		if inWord && wasInWord || char == ' ' || char == '\t' {
			continue
		}
		if s.tokens++; s.tokens > maxTokens {
			return s, excessAt(text, at, errTooManyTokens)
		}
		if !inWord && strings.IndexByte(`([{"?!+-*/%<>=&|`, char) >= 0 {
			s.nesters++
		}
	}
	return s, nil
}

// countJSON counts the tokens of JSON, which need not be valid, and checks its depth.
func countJSON(text []byte, most int, tooMany limitError) (s size, over *excess) {
	depth, wordLength := 0, 0
	for at := 0; at < len(text); at++ {
		switch text[at] {
		case ' ', '\t', '\r', '\n':
			wordLength = 0
			continue
		case '[', '{':
			depth, wordLength = depth+1, 0
			s.depth = max(s.depth, depth)
		case ']', '}':
			depth, wordLength = max(depth-1, 0), 0
		case ',', ':', '=':
			wordLength = 0
		case '"':
			at, wordLength = endOfString(text, at), 0
		default:
			wordLength++
		}
		if wordLength <= 1 {
			s.tokens++
		}
		switch {
		case depth > MaxDepth:
			return s, excessAt(text, at, ErrTooDeep)
		case s.tokens > most:
			return s, excessAt(text, at, tooMany)
		case wordLength > maxDigits:
			return s, excessAt(text, at, errLongNumber)
		}
	}
	return s, nil
}

// endOfString returns the index of the last byte of the JSON string that opens
// at start. For HCL's scanner, a control character ends one too.
func endOfString(text []byte, start int) int {
	escaped := false
	for at := start + 1; at < len(text); at++ {
		if text[at] < ' ' || text[at] == '"' && !escaped {
			return at
		}
		escaped = text[at] == '\\' && !escaped
	}
	return len(text) - 1
}

func excessAt(text []byte, at int, limit limitError) *excess {
	return &excess{1 + bytes.Count(text[:at], []byte("\n")), limit}
}

type lexer func(text []byte, name string, start hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)

func checkNative(text []byte, lex lexer) *excess {
	s, over := countNative(text)
	if over != nil {
		return over
	}
	return checkTokens(text, s, lex)
}

// checkTokens applies the limits that take HCL's lexer to measure. Most files
// are plainly within them, and are spared being lexed twice.
func checkTokens(text []byte, s size, lex lexer) *excess {
	mostCopying := int64(s.tokens) * int64(len(text)+s.tokens*sizeOfPiece)
	if s.nesters <= MaxDepth && s.digits <= maxDigits && mostCopying <= maxCopying {
		return nil
	}
	tokens, _ := lex(text, "", hcl.InitialPos) // the parser reports what is wrong
	n := nesting{levels: make([]level, 1)}
	for at, token := range tokens {
		n.add(token, tokens[max(at-1, 0)])
		switch line := token.Range.Start.Line; {
		case n.depth > MaxDepth:
			return &excess{line, ErrTooDeep}
		case n.copying > maxCopying:
			return &excess{line, errLongStrings}
		case token.Type == hclsyntax.TokenNumberLit && len(token.Bytes) > maxDigits:
			return &excess{line, errLongNumber}
		}
	}
	return nil
}

// nesting follows the depth of the tree that the parser would build. Operators
// count as brackets do, because a chain of them is a tree of that depth.
type nesting struct {
	levels  []level // the first is the text itself
	depth   int
	copying int64 // the bytes that joining the pieces of strings would copy
}

// level is what lies between a bracket or quote and its partner.
type level struct {
	closer     hclsyntax.TokenType
	chain      int   // the operators and indexes since the last comma or line end
	spansLines bool  // it is a for expression in braces, which a line end does not divide
	block      bool  // it is the body of a block
	manyLines  bool  // it starts with a line end
	literal    int64 // the bytes of a string so far
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

func (n *nesting) add(token hclsyntax.Token, previous hclsyntax.Token) {
	top := &n.levels[len(n.levels)-1]
	switch token.Type {
	case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack, hclsyntax.TokenOParen, hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc,
		hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
		labelled := n.inBody() && (previous.Type == hclsyntax.TokenIdent || previous.Type == hclsyntax.TokenCQuote)
		n.levels = append(n.levels, level{closer: closers[token.Type], block: labelled && token.Type == hclsyntax.TokenOBrace})
		n.depth++
	case top.closer:
		if top.block && top.manyLines && !endsLine(previous) {
			return // the parser skips the rest of a faulty line, and stays in the block
		}
		n.depth -= 1 + top.chain
		n.levels = n.levels[:len(n.levels)-1]
		if token.Type == hclsyntax.TokenCBrack { // another index may follow
			n.lengthen(&n.levels[len(n.levels)-1], 1)
		}
	case hclsyntax.TokenComma:
		n.lengthen(top, -top.chain)
	case hclsyntax.TokenNewline, hclsyntax.TokenComment:
		if n.inBody() && endsLine(token) {
			top.manyLines = top.manyLines || previous.Type == hclsyntax.TokenOBrace
			n.lengthen(top, -top.chain)
		}
	case hclsyntax.TokenQuestion, hclsyntax.TokenBang, hclsyntax.TokenPlus, hclsyntax.TokenMinus, hclsyntax.TokenStar,
		hclsyntax.TokenSlash, hclsyntax.TokenPercent, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual,
		hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq, hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
		n.lengthen(top, 1)
	case hclsyntax.TokenStringLit, hclsyntax.TokenQuotedLit:
		top.literal += int64(len(token.Bytes)) + sizeOfPiece
		n.copying += top.literal
	case hclsyntax.TokenIdent:
		switch word := string(token.Bytes); {
		case previous.Type != hclsyntax.TokenTemplateControl:
			top.spansLines = top.spansLines || word == "for" && !top.block
		case word == "if", word == "for":
			n.lengthen(&n.levels[len(n.levels)-2], 1)
		case word == "endif", word == "endfor":
			n.lengthen(&n.levels[len(n.levels)-2], -1)
		}
	}
}

// inBody reports whether a line end divides one item from the next.
func (n *nesting) inBody() bool {
	top := n.levels[len(n.levels)-1]
	return len(n.levels) == 1 || top.closer == hclsyntax.TokenCBrace && !top.spansLines
}

// endsLine is true of a comment too, which takes in the end of its line.
func endsLine(token hclsyntax.Token) bool { return bytes.HasSuffix(token.Bytes, []byte("\n")) }

func (n *nesting) lengthen(l *level, by int) {
	by = max(by, -l.chain)
	l.chain += by
	n.depth += by
}
