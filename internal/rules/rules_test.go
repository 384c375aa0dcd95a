package rules

import (
	"errors"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/registry"
)

func judge(t *testing.T, set Policy, address, version string) error {
	t.Helper()
	provider, err := registry.ParseProvider(address, registry.OpenTofuHost)
	if err != nil {
		t.Fatal(err)
	}
	return set.Check(Provider(provider), version)
}

func parse(allow, deny []string) (Policy, error) {
	return Settings{AllowProviders: allow, DenyProviders: deny}.Parse("this server")
}

func TestRulesOfferOrNameTheRuleThatRefuses(t *testing.T) {
	for _, c := range []struct {
		allow, deny      []string
		address, version string
		refusal          string
	}{
		{address: "acme/db", version: "1.0.0"},
		{deny: []string{"acme/db"}, address: "acme/db", version: "1.0.0", refusal: "deny acme/db"},
		{deny: []string{"acme/db"}, address: "example.com/acme/db", version: "1.0.0", refusal: "deny acme/db"},
		{deny: []string{"acme/db"}, address: "acme/db2", version: "1.0.0"},
		{deny: []string{" ACME/Db "}, address: "acme/DB", version: "1.0.0", refusal: "deny ACME/Db"},
		{deny: []string{"example.com/*/*"}, address: "acme/db", version: "1.0.0"},
		{deny: []string{"*.example.com:443/*/*"}, address: "a.example.com/acme/db", version: "1.0.0", refusal: "deny *.example.com"},
		{deny: []string{"xn--bcher-kva.example.test/acme/db"}, address: "bücher.example.test/acme/db", version: "1.0.0", refusal: "deny xn--"},
		{deny: []string{"*.XN--BCHER-KVA.test:08443/*/*"}, address: "a.bücher.test:8443/acme/db", version: "1.0.0", refusal: "deny *."},
		{deny: []string{"BU\u0308*。test./acme/ｄｂ"}, address: "bücher.test/acme/db", version: "1.0.0", refusal: "deny BU"},
		{deny: []string{"example.test/cafe\u0301/db"}, address: "example.test./café/db", version: "1.0.0", refusal: "deny example"},
		{deny: []string{"xn--bcher-kva.test/acme/db"}, address: "bucher.test/acme/db", version: "1.0.0"},
		{allow: []string{"xn--bcher-kva.test:*/*/*"}, address: "bücher.test:8443/acme/db", version: "1.0.0"},
		{deny: []string{"acme/db < 2.0"}, address: "acme/db", version: "2.0.0"},
		{deny: []string{"acme/db<2.0"}, address: "acme/db", version: "1.5.0-beta1", refusal: "1.5.0-beta1 is refused"},
		{deny: []string{"acme/db 1.2.3"}, address: "acme/db", version: "1.2.3+again", refusal: "deny acme/db 1.2.3"},
		{deny: []string{"acme/db 1.2.3-RC1"}, address: "acme/db", version: "1.2.3-RC1", refusal: "deny acme/db 1.2.3-RC1"},
		{allow: []string{"acme/*"}, address: "acme/db", version: "1.0.0-rc1"},
		{allow: []string{"acme/*", "x/y"}, address: "other/db", version: "1.0.0", refusal: "allow acme/*; allow x/y"},
		{allow: []string{"acme/db ~> 1.2", "acme/db >= 3, < 4"}, address: "acme/db", version: "3.1.0"},
		{allow: []string{"acme/db ~> 1.2", "x/y"}, address: "acme/db", version: "2.0.0", refusal: "rules: allow acme/db ~> 1.2"},
		{allow: []string{"acme/db"}, deny: []string{"*/* 1.0.0"}, address: "acme/db", version: "1.0.0", refusal: "deny */* 1.0.0"},
	} {
		set, err := parse(c.allow, c.deny)
		if err != nil {
			t.Fatal(err)
		}
		err = judge(t, set, c.address, c.version)
		_, refused := errors.AsType[*Refusal](err)
		if refused != (c.refusal != "") || refused && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestABadRuleIsNamed(t *testing.T) {
	for _, text := range []string{"", "aws", "a/b/c/d", "acme/db@latest", "acme/db >= banana", "acme/[a", "acme/db 99999999999999999999", "https://example.com/a/b",
		"xn--bcher-*.test/a/b", "acme/terraform-provider-db", "example.com/acme", "example.com:http/a/b", "/a/b", "a/b?"} {
		if _, err := parse(nil, []string{text}); err == nil || !strings.Contains(err.Error(), `--deny-provider "`+text+`"`) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzADenyRuleRefusesWhatItWouldAllow(f *testing.F) {
	for _, seed := range []string{"acme/db", "*/*/* >= 1, < 2", "acme/d* ~> 1.2.0", "x/y != 1.2.3-a+b", "İ/é 1", "acme/db\t1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		allowing, err := parse([]string{text}, nil)
		if err != nil {
			return
		}
		denying, _ := parse(nil, []string{text})
		if allowed, denied := judge(t, allowing, "acme/db", "1.2.3") == nil, judge(t, denying, "acme/db", "1.2.3") != nil; allowed != denied {
			t.Errorf("%q allows: %t, denies: %t", text, allowed, denied)
		}
	})
}
