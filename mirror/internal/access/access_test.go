package access

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func admit(t *testing.T, gate Gate, authorization string) (Caller, error) {
	t.Helper()
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Authorization", authorization)
	who, err := gate.Admit(t.Context(), r)
	return who.Caller, err
}

func readTokens(t *testing.T, text string) (*Tokens, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadTokens(path)
}

func TestATokenFileIsReadAsPeopleSaveIt(t *testing.T) {
	tokens, err := readTokens(t, "\ufefffirst \r\n\r\n# retired\r\n\tse#cond\t# the CI \r\nThird")
	if err != nil {
		t.Fatal(err)
	}
	for authorization, want := range map[string]Caller{
		"Bearer first": "token on line 1", "bearer  se#cond": "the CI", "Basic eDpUaGlyZA==": "token on line 5",
		"Bearer third": "", "Bearer # retired": "", "Bearer retired": "", "Bearer ": "", "": "", "first": "", "Token first": "",
	} {
		caller, err := admit(t, Gate{Tokens: tokens}, authorization)
		if caller != want || errors.Is(err, errUnknown) != (want == "") {
			t.Errorf("%q: got %q, %v", authorization, caller, err)
		}
	}
}

func TestADoubtfulTokenLineIsRefusedUnquoted(t *testing.T) {
	for _, line := range []string{"Bearer hunter2", `"hunter2"`, "hunter2\u200b", "ci = hunter2", " publish:hunter2 # release"} {
		_, err := readTokens(t, "good\n"+line)
		if err == nil || !strings.Contains(err.Error(), "tokens:2:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", line, err)
		}
	}
}

func TestATokenMayBeginLikeAScope(t *testing.T) {
	token := "read:" + strings.Repeat("3f", 16)
	tokens, err := readTokens(t, token+" # ci")
	if who, found := tokens.find(token); err != nil || !found || who.Scopes.String() != "" {
		t.Errorf("got %v, %t, %v", who, found, err)
	}
}

func TestAnEmptyTokenFileAdmitsNobody(t *testing.T) {
	tokens, err := readTokens(t, "# none\n")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := admit(t, Gate{Tokens: tokens}, "Bearer x"); !errors.Is(err, errUnknown) {
		t.Errorf("got %v", err)
	}
}

func FuzzTokenFiles(f *testing.F) {
	for _, seed := range []string{"a\nb # c\n", "#\n \n", "a b", "a\u00a0#", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tokens, err := parseTokens("tokens", text)
		if err != nil {
			return
		}
		for line := range strings.Lines(text) {
			word := append(strings.Fields(line), "")[0]
			if _, found := tokens.find(word); found != (word != "" && word[0] != '#') {
				t.Errorf("%q is a token: %t", word, found)
			}
		}
	})
}

func TestASignatureCoversPathCallerAndTime(t *testing.T) {
	key, now := Key{1}, time.Unix(1_800_000_000, 0)
	signed := key.Sign("/v1/files/a", "b & c", now)
	check := func(key Key, path, query string, at time.Time) (Caller, error) {
		values, err := url.ParseQuery(query)
		if err != nil {
			t.Fatal(err)
		}
		return key.Check(path, values, at)
	}
	if caller, err := check(key, "/v1/files/a", signed, now.Add(URLLife)); caller != "b & c" || err != nil {
		t.Errorf("got %q, %v", caller, err)
	}
	refused := func(what string) func(Caller, error) {
		return func(_ Caller, err error) {
			if !errors.Is(err, errUnknown) {
				t.Errorf("%s: got %v", what, err)
			}
		}
	}
	refused("late")(check(key, "/v1/files/a", signed, now.Add(URLLife+time.Second)))
	refused("another key")(check(Key{2}, "/v1/files/a", signed, now))
	refused("another path")(check(key, "/v1/files/b", signed, now))
	refused("another caller")(check(key, "/v1/files/a", strings.Replace(signed, "by=b", "by=x", 1), now))
	refused("text moved to the path")(check(key, "/v1/files/ab", strings.Replace(signed, "by=b", "by=", 1), now))
	refused("a later end")(check(key, "/v1/files/a", strings.Replace(signed, "expires=1", "expires=2", 1), now))
}
