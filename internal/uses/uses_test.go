package uses

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAModuleIsNamedWithoutItsSecrets(t *testing.T) {
	for source, want := range map[string]Package{
		"git::https://me:SECRET@git.example.com/net.git//vpc?ref=v1&sshkey=SECRET": {Module: "git::https://git.example.com/net.git", Version: "v1"},
		"git::https://SECRET@git.example.com/net.git":                              {Module: "git::https://git.example.com/net.git"},
		"s3::https://s3.example.com/b/m.zip?aws_access_key_secret=SECRET":          {Module: "s3::https://s3.example.com/b/m.zip"},
		"registry.terraform.io/acme/net/aws//modules/vpc":                          {Module: "registry.terraform.io/acme/net/aws"},
		"./local": {}, "git::file:///home/me/net": {}, "/home/me/net": {}, "": {},
	} {
		if got, remote := Module(source, ""); got != want || remote != (want != Package{}) {
			t.Errorf("%s is %+v, not %+v", source, got, want)
		}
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
