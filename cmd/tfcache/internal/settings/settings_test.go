package settings

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/internal/testbed"
)

var known = []string{"config", "cache-dir", "offline", "parallelism", "allow-host", "deny", "link", "listen"}

func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("config", "", "")
	flags.String("cache-dir", "default", "")
	flags.Bool("offline", false, "")
	flags.Int("parallelism", 1, "")
	flags.StringSlice("allow-host", []string{"default"}, "")
	flags.StringArray("deny", nil, "")
	flags.Var(Choice(new(string), "auto", "copy"), "link", "")
	return flags
}

func show(flags *pflag.FlagSet) string {
	var words []string
	for _, name := range known[1:7] {
		words = append(words, flags.Lookup(name).Value.String())
	}
	return strings.Join(words, " ")
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func resolve(t *testing.T, env map[string]string, args ...string) (*Sources, string, error) {
	t.Helper()
	flags := newFlags()
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	others := []*pflag.Flag{{Name: "link", Value: Choice(new(string), "theirs")}}
	for _, name := range known {
		others = append(others, &pflag.Flag{Name: name})
	}
	sources := New(flags, func(name string) string { return env[name] }, others)
	err := sources.Apply(t.Context(), flags)
	return sources, show(flags), err
}

func TestFlagBeatsEnvironmentBeatsFile(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "c.hcl"), `
cache_dir   = "file"
parallelism = 3
link        = "COPY"
deny        = ["a/b >= 1, < 2", "c/d"]
listen      = "another command's"
`)
	env := map[string]string{
		"TFCACHE_CONFIG": path, "TFCACHE_CACHE_DIR": "env", "TFCACHE_PARALLELISM": "5", "TFCACHE_OFFLINE": "Yes", "TFCACHE_ALLOW_HOST": "a,b\nc",
	}
	sources, got, err := resolve(t, env, "--cache-dir", "flag")
	if want := `flag true 5 [a,b,c] ["a/b >= 1, < 2",c/d] copy`; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}

	write(t, path, `cache_dir = "edited"`)
	fresh := newFlags()
	err = sources.Apply(t.Context(), fresh)
	if want := `flag true 5 [a,b,c] [] auto`; err != nil || show(fresh) != want {
		t.Errorf("reloaded %s, %v; want %s", show(fresh), err, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := "\xef\xbb\xbf# settings\r\n\r\nCache-Dir = \"caf\u00e9 dir\"  \r\nOFFLINE = true // why\r\nallow_host = \"one\""
	_, got, err := resolve(t, nil, "--config", write(t, filepath.Join(t.TempDir(), "my config.hcl"), text))
	if want := "caf\u00e9 dir true 1 [one] [] auto"; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestErrorsNameTheFileTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\nofline = true":                     "c.hcl:2: ofline: there is no such setting; did you mean offline?",
		`parallelism = "many"`:                `c.hcl:1: parallelism: "many" is not a whole number`,
		`link = "hard"`:                       `"hard" is not one of auto, copy`,
		`link = copy`:                         "must be quoted text",
		`link = null`:                         "must be quoted text",
		`cache_dir = ["a"]`:                   "one value, not a list",
		`config = "x"`:                        "cannot name another",
		`unit "a" {}`:                         "units belong in the estate's tfcache.hcl",
		`offline = `:                          "c.hcl:1",
		"cache_dir = \"a\"\ncache-dir = \"\"": "also set at",
	} {
		_, _, err := resolve(t, nil, "--config", write(t, filepath.Join(t.TempDir(), "c.hcl"), text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", text, err, want)
		}
	}
}

func TestConfigOverHTTPKeepsSecretsOutOfErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/c.hcl" {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, "parallelism = 7")
	}))
	defer server.Close()
	address := strings.Replace(server.URL, "://", "://user:secret@", 1) + "/%s?token=secret"
	if _, got, err := resolve(t, nil, "--config", fmt.Sprintf(address, "c.hcl")); err != nil || !strings.Contains(got, " 7 ") {
		t.Errorf("got %s, %v", got, err)
	}
	_, _, err := resolve(t, nil, "--config", fmt.Sprintf(address, "gone.hcl"))
	if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), "404") {
		t.Errorf("got %v", err)
	}
}

func TestConfigFromGit(t *testing.T) {
	repo := t.TempDir()
	write(t, filepath.Join(repo, "c.hcl"), "parallelism = 8")
	git := exec.Command("sh", "-c", "git init -q -b main && git add . && git -c user.name=t -c user.email=t@example.test commit -qm c")
	git.Dir = repo
	if output, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if _, got, err := resolve(t, nil, "--config", "git::file://"+repo+"//c.hcl?ref=main"); err != nil || !strings.Contains(got, " 8 ") {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`offline = true`, `deny = ["a", 1]`, `link = {}`, `a "b" {}`, `deny = [for x in [1]: x]`, `deny = true ? null : []`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := parse("c.hcl", text, known); err != nil && !strings.Contains(err.Error(), "c.hcl") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func TestAWordForAnotherCommandsFlagIsPassedOver(t *testing.T) {
	if _, got, err := resolve(t, map[string]string{"TFCACHE_LINK": "Theirs"}); err != nil || !strings.HasSuffix(got, " auto") {
		t.Errorf("got %s, %v", got, err)
	}
	if _, _, err := resolve(t, map[string]string{"TFCACHE_LINK": "nobody's"}); err == nil {
		t.Error("a word that no command takes is no error")
	}
}

func TestAConfigInAPipeOutlastsAReload(t *testing.T) {
	pipe := testbed.Pipe(t, `deny = ["acme/db"]`)
	env := map[string]string{"TFCACHE_CONFIG": pipe}
	sources := New(newFlags(), func(name string) string { return env[name] }, []*pflag.Flag{newFlags().Lookup("deny")})
	for range 2 {
		flags := newFlags()
		if err := sources.Apply(t.Context(), flags); err != nil || !strings.Contains(show(flags), "acme/db") {
			t.Errorf("got %s, %v", show(flags), err)
		}
	}
}
