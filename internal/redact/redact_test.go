package redact

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAnAddressLosesItsLoginAndQueryAloneAndInText(t *testing.T) {
	for address, want := range map[string]string{
		"https://user:SECRET@host/c.hcl?token=SECRET":           "https://host/c.hcl",
		"https://SECRET@host/c.hcl?SECRET":                      "https://host/c.hcl",
		"https://user:SE/C@R?ET@host/c.hcl":                     "https://host/c.hcl",
		"https://host/c.hcl?a=SEC'RET&X-Amz-Signature=SECRET":   "https://host/c.hcl",
		"git::https://u:SECRET@host/r.git//c.hcl?ref=v1&x=y":    "git::https://host/r.git//c.hcl?ref=v1",
		"git::ssh://git@host/r.git?sshkey=SECRET==&depth=1":     "git::ssh://git@host/r.git?depth=1",
		"ssh://git:SECRET@host/r.git":                           "ssh://host/r.git",
		"git@host:acme/r.git//c.hcl?sshkey=SECRET":              "git@host:acme/r.git//c.hcl",
		"s3::https://host/b/k?aws_access_key_secret=SECRET":     "s3::https://host/b/k",
		"postgres://app:SECRET@db:5432/state?password=SECRET":   "postgres://db:5432/state",
		"https://host/modules/net@v1":                           "https://host/modules/net@v1",
		"envs/p?od/**":                                          "envs/p?od/**",
		"hashicorp/aws@6.0.0":                                   "hashicorp/aws@6.0.0",
		"registry.example.com:8443/acme/db@1.0.0":               "registry.example.com:8443/acme/db@1.0.0",
		"git::https://host/r.git//modules/net?ref=release/1.0x": "git::https://host/r.git//modules/net?ref=release/1.0x",
	} {
		if got := Address(address); got != want {
			t.Errorf("Address(%q) = %q, want %q", address, got, want)
		}
		const sentence = "cannot get '%[1]s': Get %[1]q: 404. Did you mean %[1]s, or not?"
		if got := Text(fmt.Sprintf(sentence, address)); got != fmt.Sprintf(sentence, want) {
			t.Errorf("%s became %s", address, got)
		}
	}
}

func TestAnAddressThatIsNoURLStillLosesItsSecrets(t *testing.T) {
	for _, address := range []string{"user:SECRET@host/c.hcl?token=SECRET", `https://u:a "SECRET@host/`, "git@host:r.git?sshkey=a\nSECRET"} {
		if got := Address(address); strings.Contains(got, "SECRET") || !strings.Contains(got, "host") {
			t.Errorf("Address(%q) = %q", address, got)
		}
	}
}

func TestALineOfJSONStaysValid(t *testing.T) {
	var out strings.Builder
	line := `{"url":"https://host:8443","caller":"a@b","error":"Get \"https://u:SECRET@host/?t=SECRET\": EOF"}` + "\n"
	if n, err := Writer(&out).Write([]byte(line)); n != len(line) || err != nil {
		t.Fatal(n, err)
	}
	var got struct{ URL, Caller, Error string }
	if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got.URL != "https://host:8443" || got.Caller != "a@b" || got.Error != `Get "https://host/": EOF` {
		t.Errorf("got %s, %v", &out, err)
	}
}

func TestAShellLineHasPlaceholdersForSecrets(t *testing.T) {
	for words, want := range map[string]string{
		"--config https://u:SECRET@host/c.hcl --filter a?b": "--config <address> --filter 'a?b'",
		"--config=git@host:r.git//c.hcl?sshkey=SECRET":      "--config=<address>",
		"--config git@host:r.git//c.hcl?ref=main":           "--config 'git@host:r.git//c.hcl?ref=main'",
		"plan -var a=SECRET --var=b=SECRET=1 -out=x":        "plan -var a=<value> --var=b=<value> -out=x",
		"init -backend-config=prod.hcl -backend-config k=v": "init -backend-config=prod.hcl -backend-config k=<value>",
		"init -from-module=https://host/m.zip?sig=SECRET":   "init -from-module=<address>",
		"workspace new var a=b":                             "workspace new var a=b",
	} {
		if got := ShellLine(strings.Fields(words)...); got != want {
			t.Errorf("%s became %s", words, got)
		}
	}
}
