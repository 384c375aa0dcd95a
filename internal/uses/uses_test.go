package uses

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

func TestAModuleIsNamedWithoutItsSecrets(t *testing.T) {
	for source, want := range map[string]Package{
		"git::https://me:SECRET@git.example.com/net.git//vpc?ref=v1&sshkey=SECRET": {Module: "git::https://git.example.com/net.git", Version: "v1"},
		"git::https://SECRET@git.example.com/net.git":                              {Module: "git::https://git.example.com/net.git"},
		"s3::https://s3.example.com/b/m.zip?aws_access_key_secret=SECRET":          {Module: "s3::https://s3.example.com/b/m.zip"},
		"registry.terraform.io/acme/net/aws//modules/vpc":                          {Module: "registry.terraform.io/acme/net/aws"},
		"git::ssh://somebody@git.example.com:7999/net.git?ref=net@1.2":             {Module: "git::ssh://git.example.com:7999/net.git", Version: "net@1.2"},
		"https://example.com:8443/net.zip?token=a@SECRET":                          {Module: "https://example.com:8443/net.zip"},
		"git::https://me:SE?CRET@git.example.com/net.git":                          {Module: "git::https://git.example.com/net.git"},
		"./local": {}, "git::file:///home/me/net": {}, "/home/me/net": {}, "": {},
	} {
		if got, remote := Module(source, ""); got != want || remote != (want != Package{}) {
			t.Errorf("%s is %+v, not %+v", source, got, want)
		}
	}
}

func TestALockedModuleIsListedOnceWithItsHost(t *testing.T) {
	root, want := t.TempDir(), Package{Module: "registry.opentofu.org/acme/net/aws", Version: "1.2.0"}
	write := func(name, text string) {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	write("main.tf", `module "net" { source = "acme/net/aws" }`)
	entry := modulelock.Entry{Call: modulelock.Call{Key: "net", Source: "acme/net/aws"}, Version: "1.2.0", Hash: modulelock.Contents{}.Hash()}
	write(modulelock.Name, string(modulelock.File{entry}.Bytes()))
	data := filepath.Join(root, ".terraform")
	if got, err := Of(root, &tfconfig.Search{Dialect: tfconfig.Dialect{OpenTofu: true}}, data); err != nil || len(got) != 1 || got[0].Package != want {
		t.Errorf("before an init: %+v, %v", got, err)
	}
	write(".terraform/modules/modules.json", `{"Modules":[{"Key":"net","Source":"`+want.Module+`","Version":"1.2.0","Dir":".terraform/modules/net"}]}`)
	if got, err := Installed(root, data); err != nil || len(got) != 1 || got[0] != want {
		t.Errorf("after it: %+v, %v", got, err)
	}
}

func TestARepositoryIsNamedWithoutItsLogin(t *testing.T) {
	for remote, want := range map[string]string{
		"https://ci:SECRET@git.example.com/a/b.git": "https://git.example.com/a/b.git",
		"https://SECRET@git.example.com/a/b?t=x":    "https://git.example.com/a/b",
		"somebody@git.example.com:a/b.git":          "ssh://git.example.com/a/b.git",
		"ssh://somebody@git.example.com:22/a/b/":    "ssh://git.example.com:22/a/b",
		"/home/me/b":                                "", "../b": "", "file:///home/me/b": "",
	} {
		if got := Repository(remote); got != want {
			t.Errorf("%s is %q, not %q", remote, got, want)
		}
	}
}

func TestALargeReportIsSplit(t *testing.T) {
	var whole Report
	for i := range 5000 {
		whole.Units = append(whole.Units, Unit{Path: fmt.Sprint("unit", i), Packages: []Package{{Module: strings.Repeat("m", 500)}}})
	}
	units := 0
	for _, part := range whole.Split() {
		if raw, _ := json.Marshal(part); len(raw) > MaxReportSize {
			t.Errorf("a part has %d bytes", len(raw))
		}
		units += len(part.Units)
	}
	if units != len(whole.Units) {
		t.Errorf("the parts have %d units", units)
	}
}

func TestAServerRefusesAMalformedReport(t *testing.T) {
	for _, unit := range []Unit{
		{},
		{Path: strings.Repeat("a", maxText+1)},
		{Path: "a", Packages: []Package{{}}},
		{Path: "a", Packages: []Package{{Provider: "a/b/c/d"}}},
	} {
		if (Report{Units: []Unit{unit}}).Admit() == nil {
			t.Errorf("%.80v was admitted", unit)
		}
	}
}
