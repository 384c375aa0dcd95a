package lockfile

import (
	"bytes"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
)

const sample = `# This file is maintained automatically by "tofu init".
# Manual edits may be lost in future updates.

provider "a.example.test/zed/one" {
  version = "2.0.0-rc1"
}

provider "b.example.test/acme/widget" {
  version     = "1.2.0"
  constraints = ">= 1.0.0, ~> 1.0"
  hashes = [
    "h1:A=",
    "h1:a=",
    "h9:$${x}",
    "zh:00",
  ]
}

provider "b.example.test/acme/widget-beta" {
  version = "1.0.0"
  hashes = [
    "zh:01",
  ]
}
`

func mustParse(t *testing.T, text string) File {
	t.Helper()
	file, err := Parse(Name, []byte(text))
	testbed.Must(t, err)
	return file
}

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	for name, text := range map[string]string{
		"clean":           sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte-order mark": "\uFEFF" + sample,
		"comments":        strings.ReplaceAll(sample, "\n", " \t# note\n\n"),
		"repeated hash":   strings.Replace(sample, `"h1:A=",`, `"zh:00", "h1:A=",`, 1),
	} {
		if got := string(mustParse(t, text).Bytes(true)); got != sample {
			t.Errorf("%s gives\n%s", name, got)
		}
	}
}

func TestSameIgnoresOnlyConstraints(t *testing.T) {
	for edit, want := range map[[2]string]bool{
		{">= 1.0.0, ~> 1.0", "1.2.0"}: true,
		{`"h1:A=",`, ""}:              false,
		{`"1.2.0"`, `"1.2.0+b"`}:      false,
		{"zed/one", "zed/two"}:        false,
	} {
		if got := mustParse(t, sample).Same(mustParse(t, strings.Replace(sample, edit[0], edit[1], 1))); got != want {
			t.Errorf("after %q, Same is %v", edit, got)
		}
	}
}

func TestCheckableDropsUnknownSchemes(t *testing.T) {
	file := mustParse(t, sample)
	if got := file[file.Providers()[1]].Checkable(); len(got) != 3 || got[2] != "zh:00" {
		t.Errorf("got %q", got)
	}
}

func entry(address, body string) string { return "provider \"" + address + "\" {\n" + body + "\n}\n" }

func oddFiles() map[string]string {
	const address, version = "example.test/acme/widget", "version = \"1.0.0\"\n"
	return map[string]string{
		"empty":                "",
		"module block":         "module \"a\" {\n}\n",
		"unknown block":        "other {\n}\n",
		"merge conflict":       "<<<<<<< HEAD\n" + entry(address, version),
		"UTF-16":               "\xff\xfe#\x00\n\x00",
		"twice":                entry(address, version) + entry(address, version),
		"short address":        entry("acme/widget", version),
		"upper case":           entry("example.test/Acme/widget", version),
		"default port":         entry("example.test:443/acme/widget", version),
		"other port":           entry("example.test:8443/acme/widget", version),
		"accents":              entry("exämple.test/acme/widget", version),
		"built in":             entry("terraform.io/builtin/terraform", version),
		"legacy":               entry("registry.terraform.io/-/aws", version),
		"no version":           entry(address, ""),
		"null version":         entry(address, "version = null"),
		"short version":        entry(address, `version = "1.0"`),
		"computed version":     entry(address, `version = "1.${0}.0"`),
		"unknown argument":     entry(address, version+"note = 1"),
		"empty constraints":    entry(address, version+`constraints = ""`),
		"unsorted constraints": entry(address, version+`constraints = "< 2.0.0, > 0.1.0"`),
		"short constraint":     entry(address, version+`constraints = ">= 1.0"`),
		"no hashes":            entry(address, version+"hashes = []"),
		"hash with no scheme":  entry(address, version+`hashes = [":abc"]`),
		"unknown scheme":       entry(address, version+`hashes = ["h7:abc"]`),
	}
}

func TestInvisibleRefusesWhatTheClientRefuses(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		for name, text := range oddFiles() {
			unit := bed.In(name)
			unit.Write("main.tf", "locals {}\n")
			unit.Write(Name, text)
			_, _, err := Read(unit.Dir)
			if result := unit.Run(client.Path, "providers", "lock"); (result.Exit != 0) != (err != nil) {
				t.Errorf("%s: Read gave %v, but %s", name, err, result)
			}
			if err != nil && !strings.Contains(err.Error(), unit.Path(Name)+":") {
				t.Errorf("%s: the error names no place: %v", name, err)
			}
		}
	})
}

func TestNewestPicksAsTheClientDoes(t *testing.T) {
	var list versions.List
	for text := range strings.FieldsSeq("1.10.0 2.0.0-beta1 1.0.0 1.9.0 1.9.4") {
		version, err := registry.ParseVersion(text)
		testbed.Must(t, err)
		list = append(list, version)
	}
	for text, want := range map[string]string{
		"": "1.10.0", "~> 1.9.0": "1.9.4", "~> 1": "1.10.0", "!= 1.10.0, < 1.9.4": "1.9.0",
		"2.0.0-beta1": "2.0.0-beta1", ">= 2.0.0-beta1": "", "> 3": "",
	} {
		constraints, err := ParseConstraints(text)
		testbed.Must(t, err)
		if got, ok := constraints.Newest(list); ok != (want != "") || ok && got.String() != want {
			t.Errorf("%q picks %s, %v", text, got, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	for _, text := range oddFiles() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		file, err := Parse(Name, raw)
		if err != nil {
			return
		}
		written := file.Bytes(false)
		if again, err := Parse(Name, written); err != nil || !again.Same(file) || !bytes.Equal(again.Bytes(false), written) {
			t.Errorf("what was written does not read back (%v):\n%s", err, written)
		}
	})
}

func FuzzParseConstraints(f *testing.F) {
	for _, seed := range []string{"", "~> 5", ">= 1.2, != 1.4.0-a+b, ~> 1.0.3", "99999999999999999999", "1.x", "=1,,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		constraints, err := ParseConstraints(text)
		if err != nil {
			return
		}
		constraints.Allows(versions.Version{Major: 1})
		if again, err := ParseConstraints(constraints.String()); err != nil || again.String() != constraints.String() {
			t.Errorf("%q prints as %q, which reads back as %q, %v", text, constraints, again, err)
		}
	})
}
