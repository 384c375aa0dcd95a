package rules

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
)

func provider(address string) Name { return Provider(tfaddr.MustParseProviderSource(address)) }

func mustParse(t *testing.T, settings Settings) Policy {
	t.Helper()
	policy, err := settings.Parse(ThisServer)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestAModuleRuleCoversEverySpellingOfItsSource(t *testing.T) {
	for _, c := range []struct {
		rule, source, version string
		matches               bool
	}{
		{"acme/net/aws", "registry.opentofu.org/Acme/net/aws//sub", "1.0.0", true},
		{"acme/net/aws", "git::https://example.com/acme/net/aws", "", false},
		{"acme/*/* < 2", "example.com/acme/net/aws", "1.9.0", true},
		{"acme/*/*<2", "example.com/acme/net/aws", "2.0.0", false},
		{"example.com/acme", "example.com/acme/net/aws", "1.0.0", true},
		{"*/acme/net/*", "example.com:8443/acme/net/aws", "1.0.0", true},
		{"github.com/acme/net", "git@github.com:Acme/net.git//sub?ref=v1", "", true},
		{"github.com/acme/net", "github.com/acme/net/sub", "", true},
		{"github.com/acme/net", "git::https://me:secret@GitHub.com:443/other/../acme/net.git/", "", true},
		{"github.com/acme/net", "git::ssh://git@github.com:22/acme/net", "", true},
		{"github.com/acme/net", "github.com/acme/network", "", false},
		{"github.com/acme/net", "git::https://github.com@example.com/acme/net", "", false},
		{"git@github.com:acme/net.git", "github.com/acme/net", "", true},
		{"git::https://gitlab.example.com/infra/*", "git::https://gitlab.example.com/infra/group/net.git", "", true},
		{"github.com/acme/net < 2", "github.com/acme/net?ref=v1.4.0", "", true},
		{"github.com/acme/net < 2", "github.com/acme/net?ref=main", "", false},
		{"github.com/acme/net?ref=fix/*", "github.com/acme/net?ref=fix/a", "", true},
		{"github.com/acme/net?ref=main", "github.com/acme/net", "", false},
		{"git::*", "github.com/acme/net", "", true},
		{"git::*", "https://example.com/net.zip", "", false},
		{"s3.amazonaws.com/acme", "s3::https://s3.amazonaws.com/acme/net.zip", "", true},
		{"acme.s3.amazonaws.com", "acme.s3.amazonaws.com/net.zip", "", true},
		{"s3.amazonaws.com/acme", "s3::https://acme.s3.eu-west-1.amazonaws.com/net.zip", "", true},
		{"acme.s3-eu-west-1.amazonaws.com/net.zip", "s3::https://s3-eu-west-1.amazonaws.com/acme/net.zip", "", true},
		{"s3.amazonaws.com/acme", "s3::https://other.s3.amazonaws.com/acme/net.zip", "", false},
		{"github.com/acme/net 1.4.0", "github.com/acme/net?ref=refs/tags/v1.4.0", "", true},
		{"github.com/acme/net?ref=main", "github.com/acme/net?ref=heads/main", "", true},
		{"git::file:///srv/git", "git::file:///srv/git/net?ref=v1", "", true},
	} {
		rule, err := ParseRule(KindModule, c.rule)
		if err != nil {
			t.Errorf("%s: %v", c.rule, err)
		} else if name := Module(c.source); rule.Matches(name, c.version) != c.matches || strings.Contains(name.String(), "secret") {
			t.Errorf("%+v is judged otherwise, as %s", c, name)
		}
	}
}

func TestABadModuleRuleIsNamedWithoutItsPassword(t *testing.T) {
	for _, text := range []string{"", "# why", "acme/net", "./local", "/srv/git", "acme/net/aws//sub", "acme/net/aws ~", "a/b/c/d/e", "git::https://me:secret@example.com/a", "https://secret@example.com/a", "example.com/a?depth=1"} {
		_, err := Settings{DenyModules: []string{text}}.Parse(ThisServer)
		if err == nil || !strings.HasPrefix(err.Error(), "--deny-module ") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAQueryNamesProvidersAndModules(t *testing.T) {
	for text, want := range map[string][2]bool{
		"acme/db@< 6": {true, false}, "acme/db@6.0.0": {false, false}, "*/*/*": {true, true}, "git@github.com:acme/db": {false, false}, "acme/db/aws@~>5.0": {false, true},
	} {
		query, err := ParseQuery(text)
		if got := [2]bool{query.Matches(provider("acme/db"), "5.1.0"), query.Matches(Module("acme/db/aws"), "5.1.0")}; err != nil || got != want {
			t.Errorf("%s matches %v, %v", text, got, err)
		}
	}
}

func TestRulesReachAMachineWithTheirReasonsAndWithoutRestrictedNames(t *testing.T) {
	open := func(namespace string) bool { return namespace != "hidden" }
	served := mustParse(t, Settings{
		AllowModules: []string{"hidden/*/*"}, DenyProviders: []string{"acme/db 2.0.0 # loses data, see #12", "hidden/db"},
		MinReleaseAge: time.Hour, MinReleaseAgeExcept: []string{"hidden/*"},
	}).Restrict(open)
	raw, _ := json.Marshal(served.Document(open))
	var document Document
	if err := json.Unmarshal(raw, &document); err != nil {
		t.Fatal(err)
	}
	bound, err := document.Policy("tf.example.com")
	if err != nil {
		t.Fatal(err)
	}
	if err := bound.Check(provider("acme/db"), "2.0.0"); err == nil || !strings.HasSuffix(err.Error(), "tf.example.com's rule: deny acme/db 2.0.0 (loses data, see #12)") {
		t.Errorf("got %v", err)
	}
	for _, policy := range []Policy{served, bound} {
		if err := policy.Check(Module("acme/net/aws"), "1.0.0"); err == nil || strings.Contains(err.Error()+string(raw), "hidden") {
			t.Errorf("got %v from %s", err, raw)
		}
	}
}

func TestARuleForARepositoryBindsThoseWhoMayNotReadANamespaceOfItsName(t *testing.T) {
	served := mustParse(t, Settings{DenyModules: []string{"github.com/acme/net"}})
	bound, err := served.Document(func(string) bool { return false }).Policy("tf.example.com")
	if err != nil || bound.Check(Module("github.com/acme/net"), "") == nil {
		t.Errorf("the rule is lost: %v", err)
	}
}

func TestTheLongestWaitHoldsAndAnExceptionLiftsOnlyItsOwn(t *testing.T) {
	const day = 24 * time.Hour
	policy := append(mustParse(t, Settings{MinReleaseAge: 7 * day, MinReleaseAgeExcept: []string{"acme/db 2.0.1"}}), mustParse(t, Settings{MinReleaseAge: 2 * day})...)
	released, db := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), provider("acme/db")
	for version, want := range map[string]time.Duration{"2.0.0": 7 * day, "2.0.1": 2 * day} {
		if wait := policy.Wait(db, version, released, released.Add(day)); wait == nil || wait.Until != released.Add(want) {
			t.Errorf("%s: got %v", version, wait)
		}
		if wait := policy.Wait(db, version, released, released.Add(want)); wait != nil {
			t.Errorf("%s still waits: %v", version, wait)
		}
	}
}
