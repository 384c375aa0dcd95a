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
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Tokens is a token file's content. Only digests are kept, so the time that a
// look-up takes says nothing about any token.
type Tokens struct {
	holders  map[[sha256.Size]byte]Identity
	doubtful []int
}

// ReadTokens reads a file with a token a line. Blank lines and lines that start
// with "#" are skipped. Scopes may follow a token, and then a comment, which
// is its holder's name.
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
	tokens = &Tokens{holders: map[[sha256.Size]byte]Identity{}}
	number := 0
	for line := range strings.Lines(text) {
		number++
		switch token, holder, problem := parseTokenLine(line); {
		case problem != nil && err == nil:
			err = fmt.Errorf("%s:%d: %w", name, number, problem)
		case token != "":
			if holder.Caller == "" && strings.Contains(token, "#") {
				tokens.doubtful = append(tokens.doubtful, number)
			}
			digest := sha256.Sum256([]byte(token))
			holder.Caller = cmp.Or(holder.Caller, Caller("token on line "+strconv.Itoa(number)))
			holder.Scopes = holder.Scopes.With(tokens.holders[digest].Scopes) // a token may have several lines
			tokens.holders[digest] = holder
		}
	}
	return tokens, err
}

// parseTokenLine never quotes the line, since any word of it may be the token.
func parseTokenLine(line string) (token string, holder Identity, err error) {
	const form = "write the token alone, or like: TOKEN publish:corp # name"
	const secretLength = 32
	token, rest := strings.TrimSpace(line), ""
	if token == "" || token[0] == '#' {
		return "", holder, nil
	}
	if end := strings.IndexFunc(token, unicode.IsSpace); end >= 0 {
		token, rest = token[:end], token[end:]
	}
	scopes, comment, _ := strings.Cut(rest, "#")
	holder.Caller = Caller(strings.TrimSpace(comment))
	// Taking the first word of "Bearer abc" or "ci abc" would make a guessable token.
	if holder.Scopes, err = rights.ParseScopes(scopes); err != nil {
		return "", holder, remedy.Add(fmt.Errorf("the line has more than one word, and %w", err), form)
	}
	// So would a line whose token a template has left empty. "admin" has always been a possible
	// token, and so has a secret with a prefix like "read:", which is longer than namespaces are.
	_, secret, prefixed := strings.Cut(token, ":")
	likeScope := prefixed && (len(secret) < secretLength || strings.Contains(secret, ","))
	if _, err := rights.ParseScopes(token); err == nil && (likeScope || holder.Scopes.String() != "") {
		return "", holder, remedy.Add(errors.New("the line starts with a scope, where its token should be"), form)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\'' }) {
		return "", holder, remedy.Add(errors.New("a token is printable ASCII, with no quotes"), "check for an invisible character")
	}
	return token, holder, nil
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
	return len(t.holders)
}

func (t *Tokens) find(token string) (Identity, bool) {
	if t == nil {
		return Identity{}, false
	}
	holder, ok := t.holders[sha256.Sum256([]byte(token))]
	return holder, ok
}
