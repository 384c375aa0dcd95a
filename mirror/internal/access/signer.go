package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// URLLife is how long a signed URL can start a transfer. Clients use one at once.
const URLLife = 15 * time.Minute

// ErrWrongSignature says that a URL was changed, or signed with another key.
var ErrWrongSignature = Unknown("this URL's signature is wrong; ask for the package again")

// Key signs URLs. Every server that has the same key accepts them.
type Key [32]byte

// Sign returns a query that lets its holder read path, as caller, for [URLLife].
func (k Key) Sign(path string, caller Caller, now time.Time) string {
	expires := strconv.FormatInt(now.Add(URLLife).Unix(), 10)
	return "by=" + url.QueryEscape(string(caller)) + "&expires=" + expires + "&signature=" + k.signature(path, caller, expires)
}

// Signed reports whether a query claims to be one that [Key.Sign] made.
func Signed(query url.Values) bool { return query.Has("signature") }

// signatureInText matches the parameter however often it has been escaped.
var signatureInText = regexp.MustCompile(`signature(=|%(25)*3[Dd])[\w%-]+`)

// HideSignatures makes text from a request safe to log.
func HideSignatures(text string) string {
	if !strings.Contains(text, "signature") {
		return text
	}
	return signatureInText.ReplaceAllString(text, "signature=hidden")
}

// Check returns the caller for whom path was signed, or an errUnknown.
func (k Key) Check(path string, query url.Values, now time.Time) (Caller, error) {
	caller, expires := Caller(query.Get("by")), query.Get("expires")
	seconds, err := strconv.ParseInt(expires, 10, 64)
	if err != nil || !hmac.Equal([]byte(query.Get("signature")), []byte(k.signature(path, caller, expires))) {
		return "", ErrWrongSignature
	}
	if now.Unix() > seconds {
		return "", Unknown("this URL has expired; ask for the package again")
	}
	return caller, nil
}

func (k Key) signature(path string, caller Caller, expires string) string {
	mac := hmac.New(sha256.New, k[:])
	// The length keeps text from moving between the path and the caller.
	mac.Write([]byte(expires + " " + strconv.Itoa(len(path)) + " " + path + string(caller)))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
