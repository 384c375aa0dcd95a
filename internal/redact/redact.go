// Package redact keeps secrets out of what tfcache prints: the login and query
// of an address, and the values of the client's -var and -backend-config.
package redact

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/usertext"
)

// A password may hold a "/" or an "@" that its owner did not escape, so a login
// that has a ":" runs to the last "@". In running text an address ends at a
// space, a quote or a backslash, which also keeps a line of JSON valid.
var (
	loginInAddress = regexp.MustCompile(`(?s)^(?:(.*?://)(?:[^/]*:.*|[^/]*)|[^/]*:[^/]*)@`)
	loginInText    = regexp.MustCompile(`\w*://(?:[^/\s"\\]*:[^\s"\\]*|[^/\s"\\]*)@`)
	queryInText    = regexp.MustCompile(`\w*://[^\s"\\?]*\?[^\s"\\]+|\?[\w.-]+=[^\s"\\]*`)
	// An SSH address names an account, which is no secret, unless it has a password too.
	sshAccount = regexp.MustCompile(`(^|::)ssh://[\w.-]+@$`)
)

// publicParameters only say what to fetch. Any other may be a token, a key or a signature.
var publicParameters = []string{"ref", "depth", "archive", "checksum", "region", "version"}

// Address returns one URL or go-getter address without its secrets. The address
// need not be valid, and text that is no address comes back as it is.
func Address(address string) string {
	if login := loginInAddress.FindStringSubmatch(address); login != nil && !sshAccount.MatchString(login[0]) {
		address = login[1] + address[len(login[0]):]
	}
	bare, query, found := strings.Cut(address, "?")
	if !found || !strings.Contains(bare, "://") && !strings.Contains(query, "=") {
		return address
	}
	public := slices.DeleteFunc(strings.Split(query, "&"), func(parameter string) bool {
		name, _, _ := strings.Cut(parameter, "=")
		return !slices.Contains(publicParameters, name)
	})
	return strings.TrimSuffix(bare+"?"+strings.Join(public, "&"), "?")
}

// Text removes the secrets of every address in a message.
func Text(text string) string {
	return queryInText.ReplaceAllStringFunc(loginInText.ReplaceAllStringFunc(text, Address), func(found string) string {
		address := strings.TrimRight(found, "':,;.)") // these belong to the sentence
		return Address(address) + found[len(address):]
	})
}

// Writer applies [Text] to each write, which must hold whole lines.
func Writer(to io.Writer) io.Writer { return writer{to} }

type writer struct{ to io.Writer }

func (w writer) Write(lines []byte) (int, error) {
	// Most lines of a server's access log hold no address, and need no search.
	if !bytes.ContainsAny(lines, "@?") {
		return w.to.Write(lines)
	}
	_, err := io.WriteString(w.to, Text(string(lines)))
	return len(lines), err
}

// ShellLine is [usertext.ShellLine] with a placeholder for each value that may
// be a secret. A shell refuses the line until the placeholders are filled in.
func ShellLine(words ...string) string {
	shown := make([]string, len(words))
	for i, word := range words {
		flag, value := "", word
		if name, rest, found := strings.Cut(word, "="); found && strings.HasPrefix(word, "-") {
			flag, value = name+"=", rest
		}
		name, _, assigns := strings.Cut(value, "=")
		switch {
		case assigns && (takesAssignment(flag) || flag == "" && i > 0 && takesAssignment(words[i-1])):
			shown[i] = usertext.ShellLine(flag+name+"=") + "<value>"
		case Address(value) == value:
			shown[i] = usertext.ShellLine(word)
		case flag == "":
			shown[i] = "<address>"
		default:
			shown[i] = usertext.ShellLine(flag) + "<address>"
		}
	}
	return strings.Join(shown, " ")
}

func takesAssignment(flag string) bool {
	name := strings.TrimSuffix(strings.TrimLeft(flag, "-"), "=")
	return strings.HasPrefix(flag, "-") && (name == "var" || name == "backend-config")
}
