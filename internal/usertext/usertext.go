// Package usertext handles text that people supply: it decodes their files as
// editors save them, and keeps their words inert in shells and terminals.
package usertext

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns UTF-8 with LF line ends and no byte-order mark. It reads
// UTF-16 that has such a mark, which is what Windows PowerShell writes.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(utf.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(text, []byte("\r"), []byte("\n")), nil
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellLine joins words into a line that a POSIX shell splits into the same words.
func ShellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// Printable returns text as it is, or quoted if it holds a control character
// that a terminal would obey.
func Printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
