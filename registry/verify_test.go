package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// accepting names the policies that accept the evidence.
func accepting(t *testing.T, evidence Evidence) string {
	t.Helper()
	var names []string
	for name, policy := range map[string]Policy{
		"tofu": {}, "terraform": {Terraform: true}, "signed": {EnforceSignature: true}, "fresh": {EnforceExpiry: true}, "1.12": {Packages: true},
	} {
		if _, err := evidence.Verify(policy); err == nil {
			names = append(names, name)
		} else {
			wantError[*VerifyError](t, err, "acme/widget 1.0.0")
		}
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

const everyPolicy = "1.12 fresh signed terraform tofu"

func (w *world) mustEvidence(host svchost.Hostname) Evidence {
	_, evidence, err := w.evidence(w.origin, host)
	testbed.Must(w.t, err)
	return evidence
}

func (e *Evidence) set(field, value string) {
	e.Record = editObject(e.Record, object{field: json.RawMessage(value)})
}

// resign signs the checksums a year ago, with a new key that lists the trust signature.
func (e *Evidence) resign(lifetime time.Duration, trust string) {
	config := &packet.Config{
		Algorithm: packet.PubKeyAlgoEdDSA, SigLifetimeSecs: uint32(lifetime.Seconds()),
		Time: func() time.Time { return time.Now().AddDate(-1, 0, 0).Truncate(time.Hour) },
	}
	entity := must(openpgp.NewEntity("Test", "", "test@example.test", &packet.Config{Algorithm: config.Algorithm, Time: config.Time}))
	var public, signature bytes.Buffer
	armored := must(armor.Encode(&public, openpgp.PublicKeyType, nil))
	must(0, errors.Join(entity.Serialize(armored), armored.Close(), openpgp.DetachSign(&signature, entity, bytes.NewReader(e.Sums), config)))
	e.Signature = signature.Bytes()
	// The signer's key is not the first.
	e.set("signing_keys", fmt.Sprintf(`{"gpg_public_keys":[{"ascii_armor":%s},{"ascii_armor":%s,"trust_signature":%s}]}`,
		encode(partnerKey), encode(public.String()), encode(trust)))
}

func TestVerifiedAsEachClientWould(t *testing.T) {
	w := newWorld(t, Options{})
	w.SendPackages(true)
	good := w.mustEvidence(OpenTofuHost)
	var notHashiCorps bytes.Buffer
	armored := must(armor.Encode(&notHashiCorps, openpgp.SignatureType, nil))
	must(armored.Write(good.Signature))
	armored.Close()

	for name, test := range map[string]struct {
		edit func(*Evidence)
		want string
	}{
		"untouched":          {func(*Evidence) {}, everyPolicy},
		"second key":         {func(e *Evidence) { e.resign(0, "") }, everyPolicy},
		"CRLF checksums":     {func(e *Evidence) { e.Sums = bytes.ReplaceAll(e.Sums, []byte("\n"), []byte("\r\n")); e.resign(0, "") }, everyPolicy},
		"expired signature":  {func(e *Evidence) { e.resign(time.Hour, "") }, "1.12 signed tofu"},
		"false partner":      {func(e *Evidence) { e.resign(0, notHashiCorps.String()) }, "1.12 fresh signed tofu"},
		"no keys":            {func(e *Evidence) { e.set("signing_keys", `{}`) }, "1.12 fresh tofu"},
		"no keys, elsewhere": {func(e *Evidence) { e.set("signing_keys", `{}`); e.Package = widget(TerraformHost) }, ""},
		"null key":           {func(e *Evidence) { e.set("signing_keys", `{"gpg_public_keys":[null]}`) }, ""},
		"another's key":      {func(e *Evidence) { e.resign(0, ""); e.Signature = good.Signature }, ""},
		"no signature":       {func(e *Evidence) { e.Signature = nil }, ""},
		"added line":         {func(e *Evidence) { e.Sums = append(slices.Clone(e.Sums), Digest{}.String()+"  x.zip\n"...) }, ""},
		"other digest":       {func(e *Evidence) { e.Digest[0]++ }, ""},
		"unsummed digest":    {func(e *Evidence) { e.Digest[0]++; e.set("shasum", `"`+e.Digest.String()+`"`) }, ""},
		"unsummed file":      {func(e *Evidence) { e.Filename = "x.zip"; e.set("filename", `"x.zip"`) }, ""},
		"other platform":     {func(e *Evidence) { e.set("os", `"plan9"`) }, ""},
		"no record":          {func(e *Evidence) { e.Record = nil }, ""},
		"old protocol":       {func(e *Evidence) { e.set("protocols", `["4.0"]`) }, ""},
		"old and new":        {func(e *Evidence) { e.set("protocols", `["4","5"]`) }, everyPolicy},
		"packages lack it":   {func(e *Evidence) { e.set("packages", `{"plan9_mips":{"package_size":1}}`) }, "fresh signed terraform tofu"},
	} {
		evidence := good
		test.edit(&evidence)
		if got := accepting(t, evidence); got != test.want {
			t.Errorf("%s: accepted by %q; want %q", name, got, test.want)
		}
	}
}

func TestAnExpiredKeyPassesAndAWrongSignatureDoesNot(t *testing.T) {
	w := newWorld(t, Options{})
	w.publish(standin.Provider{Signer: must(standin.NewExpiredSigner())})
	evidence := w.mustEvidence(TerraformHost)
	if got := accepting(t, evidence); got != "1.12 signed terraform tofu" {
		t.Errorf("an expired key is accepted by %q", got)
	}
	w.SetFault(standin.BadSignature)
	if got := accepting(t, w.mustEvidence(TerraformHost)); got != "" {
		t.Errorf("a wrong signature is accepted by %q", got)
	}
}

func TestOldReleasesOfTerraformHaveTheirOwnRulesForKeys(t *testing.T) {
	oldest, strict := Policy{Terraform: true, OldOpenPGP: true}, Policy{Terraform: true, RefuseExpiredKey: true}
	for name, test := range map[string]struct {
		signer             *standin.Signer
		byOldest, byStrict bool
	}{
		"P-256":   {must(standin.NewSigner()), true, true},
		"Ed25519": {must(standin.NewEd25519Signer()), false, true},
		"expired": {must(standin.NewExpiredSigner()), true, false},
	} {
		w := newWorld(t, Options{})
		w.publish(standin.Provider{Signer: test.signer})
		evidence := w.mustEvidence(TerraformHost)
		for policy, want := range map[Policy]bool{oldest: test.byOldest, strict: test.byStrict} {
			if _, err := evidence.Verify(policy); (err == nil) != want {
				t.Errorf("%s key under %+v: %v", name, policy, err)
			}
		}
	}
	if !readByOldOpenPGP(partnerKey) {
		t.Error("an RSA key is taken for one that Terraform 1.5 cannot read")
	}
}

func TestVerdictHasTheHashesThatTheClientRecords(t *testing.T) {
	w := newWorld(t, Options{})
	w.SendPackages(true)
	for _, test := range []struct {
		host   svchost.Hostname
		policy Policy
		trees  bool
	}{
		{OpenTofuHost, Policy{}, false},
		{OpenTofuHost, Policy{Packages: true}, true},
		{OpenTofuHost, Policy{Packages: true, EnforceSignature: true}, false},
		{TerraformHost, Policy{Packages: true}, false},
	} {
		evidence := w.mustEvidence(test.host)
		verdict := must(evidence.Verify(test.policy))
		archives := slices.DeleteFunc(slices.Clone(verdict.Hashes), Hash.OfTree)
		if len(archives) != bytes.Count(evidence.Sums, []byte("\n")) || (len(archives) < len(verdict.Hashes)) != test.trees ||
			(verdict.Size > 0) != test.policy.Packages || len(verdict.Signer) != 16 {
			t.Errorf("%+v: got %+v", test, verdict)
		}
	}
}

func TestReplyChangesOnlyTheURLs(t *testing.T) {
	evidence := Evidence{Record: withURLs([]byte(`{"extra":{"n":12345678901234567890},"Download_URL":"https://x.test/?sig"}`), nil, nil, nil)}
	want := `{"download_url":"a","extra":{"n":12345678901234567890},"shasums_signature_url":"c","shasums_url":"b"}`
	if got := string(evidence.Reply("a", "b", "c")); got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzVerify(f *testing.F) {
	digest := Digest{1}.String()
	record := fmt.Sprintf(`{"os":%q,"arch":%q,"filename":"a.zip","shasum":%q,"download_url":"a","shasums_url":"b","shasums_signature_url":"c"`, ThisPlatform().OS, ThisPlatform().Arch, digest)
	f.Add(record+"}", digest+"  a.zip\n\n", "")
	f.Add(record+`,"packages":{"a_b":{"hashes":[":"]}},"protocols":["5"]}`, digest+digest+" a.zip", "")
	f.Add(record+`,"signing_keys":{"gpg_public_keys":[{"ascii_armor":`+string(encode(partnerKey))+`}]}}`, digest+" a.zip", "\xc2\x00")
	f.Fuzz(func(t *testing.T, record, sums, signature string) {
		evidence, _, err := parseRecord(widget(OpenTofuHost), parseURL("https://example.test/"), []byte(record))
		if err != nil {
			return
		}
		evidence.Sums, evidence.Signature = []byte(sums), []byte(signature)
		if _, err := evidence.Verify(Policy{Packages: true}); err == nil && !strings.Contains(strings.ToLower(sums), evidence.Digest.String()) {
			t.Error("a digest passed that is not in the checksums")
		}
		if _, err := evidence.Verify(Policy{Terraform: true}); err == nil {
			t.Error("a made-up signature passed")
		}
	})
}

func TestThePartnerKeyIsHashiCorps(t *testing.T) {
	ring := must(openpgp.ReadArmoredKeyRing(strings.NewReader(partnerKey)))
	if got := fmt.Sprintf("%X", ring[0].PrimaryKey.Fingerprint); got != "51890657C5ACDB4B823086567D72D4268E4660FC" {
		t.Errorf("its fingerprint is %s", got)
	}
}
