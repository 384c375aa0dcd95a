package access

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Tokens is a token file's content. Only digests are kept, so the time that a
// look-up takes says nothing about any token.
type Tokens struct {
	callers  map[[sha256.Size]byte]Caller
	doubtful []int
}

// ReadTokens reads a file with a token a line. Blank lines and lines that start
// with "#" are skipped. A comment after a token is its holder's name.
//
// With an error it still returns the tokens that count: those of the sound
// lines, and none for a file that is gone or closed to the server. They are nil
// only after a failure of the machine, which says nothing about the file.
func ReadTokens(path string) (*Tokens, error) {
	text, err := userfile.ReadText(path, userfile.List)
	if err == nil {
		return parseTokens(path, string(text))
	}
	err = remedy.Add(fmt.Errorf("cannot read the token file %s: %w", path, userfile.Cause(err)), "check --token-file")
	if filesys.OutOfDescriptors(err) || filesys.Broken(err) || errors.Is(err, syscall.ENOMEM) {
		return nil, err
	}
	return &Tokens{}, err
}

// parseTokens reports the first line that is not sound.
func parseTokens(name, text string) (tokens *Tokens, err error) {
	tokens = &Tokens{callers: map[[sha256.Size]byte]Caller{}}
	number := 0
	for line := range strings.Lines(text) {
		number++
		switch token, holder, problem := parseTokenLine(line); {
		case problem != nil && err == nil:
			err = fmt.Errorf("%s:%d: %w", name, number, problem)
		case token != "":
			tokens.callers[sha256.Sum256([]byte(token))] = Caller(cmp.Or(holder, "token on line "+strconv.Itoa(number)))
			if holder == "" && strings.Contains(token, "#") {
				tokens.doubtful = append(tokens.doubtful, number)
			}
		}
	}
	return tokens, err
}

func parseTokenLine(line string) (token, holder string, err error) {
	token, rest := strings.TrimSpace(line), ""
	if token == "" || token[0] == '#' {
		return "", "", nil
	}
	if end := strings.IndexFunc(token, unicode.IsSpace); end >= 0 {
		token, rest = token[:end], strings.TrimSpace(token[end:])
	}
	// Taking the first word of "Bearer abc" or "ci abc" would make a guessable token.
	comment, commented := strings.CutPrefix(rest, "#")
	if rest != "" && !commented {
		return "", "", remedy.Add(errors.New("the line has more than one word"), "write the token alone, or TOKEN # name")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
		return "", "", remedy.Add(errors.New("a token is printable ASCII, with no quotes"), "check for an invisible character")
	}
	return token, strings.TrimSpace(comment), nil
}

// DoubtfulLines lists those like "TOKEN#alice". A token may have a "#" in it, so all
// of such a line is the token, though its writer may have meant a comment.
func (t *Tokens) DoubtfulLines() []int {
	if t == nil {
		return nil
	}
	return t.doubtful
}

// Len is the number of tokens.
func (t *Tokens) Len() int {
	if t == nil {
		return 0
	}
	return len(t.callers)
}

func (t *Tokens) find(token string) (Caller, bool) {
	if t == nil {
		return "", false
	}
	caller, ok := t.callers[sha256.Sum256([]byte(token))]
	return caller, ok
}
