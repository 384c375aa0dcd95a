package access

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

const maxTokenFileSize = 16 << 20

// Tokens is a token file's content. Only digests are kept, so the time that a
// look-up takes says nothing about any token.
type Tokens struct {
	callers map[[sha256.Size]byte]Caller
}

// ReadTokens reads a file with a token a line. Blank lines and lines that start
// with "#" are skipped. A comment after a token is its holder's name.
func ReadTokens(path string) (*Tokens, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxTokenFileSize {
		return nil, remedy.Add(fmt.Errorf("the token file %s is over 16 MiB", path), "check that --token-file names the right file")
	}
	text, err := usertext.ReadFile(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, remedy.Add(fmt.Errorf("cannot read the token file %s: %w", path, failed.Err), "check --token-file")
	}
	if err != nil {
		return nil, err
	}
	return parseTokens(path, string(text))
}

func parseTokens(name, text string) (*Tokens, error) {
	tokens := &Tokens{callers: map[[sha256.Size]byte]Caller{}}
	for i, line := range strings.Split(text, "\n") {
		token, rest := strings.TrimSpace(line), ""
		if token == "" || token[0] == '#' {
			continue
		}
		if end := strings.IndexFunc(token, unicode.IsSpace); end >= 0 {
			token, rest = token[:end], strings.TrimSpace(token[end:])
		}
		// Taking the first word of "Bearer abc" or "ci abc" would make a guessable token.
		comment, commented := strings.CutPrefix(rest, "#")
		if rest != "" && !commented {
			return nil, remedy.Add(fmt.Errorf("%s:%d: the line has more than one word", name, i+1), "write the token alone, or TOKEN # name")
		}
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
			return nil, remedy.Add(fmt.Errorf("%s:%d: a token is printable ASCII, with no quotes", name, i+1), "check for an invisible character")
		}
		tokens.callers[sha256.Sum256([]byte(token))] = Caller(cmp.Or(strings.TrimSpace(comment), fmt.Sprintf("token on line %d", i+1)))
	}
	return tokens, nil
}

// Len is the number of tokens.
func (t *Tokens) Len() int { return len(t.callers) }

func (t *Tokens) find(token string) (Caller, bool) {
	if t == nil {
		return "", false
	}
	caller, ok := t.callers[sha256.Sum256([]byte(token))]
	return caller, ok
}
