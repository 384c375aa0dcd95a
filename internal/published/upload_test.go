package published

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func mustBeRefused(t *testing.T, store *Store, err error, cause string) {
	t.Helper()
	if _, invalid := errors.AsType[InvalidError](err); !invalid || !strings.Contains(err.Error(), cause) {
		t.Errorf("want a refusal that says %q, and got: %v", cause, err)
	}
	for info := range store.vault.List(t.Context(), "published") {
		t.Errorf("%q left %s", cause, info.Key)
	}
}

func TestAReleaseIsVerifiedBeforeAnythingIsStored(t *testing.T) {
	const stem = "terraform-provider-db_1.0.0_"
	store := newSite(t, false).open()
	expired, err := standin.NewExpiredSigner()
	testbed.Must(t, err)
	type files = map[string][]byte
	for cause, spoil := range map[string]func(files){
		"is not by key":                     func(f files) { f[standin.KeyFile] = release(t, standin.Provider{})[standin.KeyFile] },
		"not an OpenPGP key":                func(f files) { f[standin.KeyFile] = []byte("ssh-ed25519 AAAA") },
		"there is no key":                   func(f files) { delete(f, standin.KeyFile) },
		"is not valid":                      func(f files) { f[stem+"SHA256SUMS"] = append(f[stem+"SHA256SUMS"], '\n') },
		"lacks " + stem + "SHA256SUMS.sig":  func(f files) { delete(f, stem+"SHA256SUMS.sig") },
		"freebsd_arm.zip has checksum":      func(f files) { f[stem+"freebsd_arm.zip"] = []byte("other") },
		"manifest.json has checksum":        func(f files) { f[stem+"manifest.json"] = []byte("{}") },
		"is in SHA256SUMS, but is missing":  func(f files) { delete(f, stem+"freebsd_arm.zip") },
		"no checksum for " + stem + "plan9": func(f files) { f[stem+"plan9_arm.zip"] = f[stem+"freebsd_arm.zip"] },
		"is not a file of":                  func(f files) { f["notes.txt"] = nil },
	} {
		spoiled := release(t, standin.Provider{})
		spoil(spoiled)
		_, err := publishProvider(t.Context(), store, spoiled)
		mustBeRefused(t, store, err, cause)
	}
	for cause, provider := range map[string]standin.Provider{
		"no longer counts":     {Signer: expired},
		"not a valid zip":      {Archive: []byte("no zip")},
		"has no program named": {Archive: cachebed.ZipOf(t, cachebed.Zipped{Name: "bin/terraform-provider-db"})},
	} {
		_, err := publishProvider(t.Context(), store, release(t, provider))
		mustBeRefused(t, store, err, cause)
	}
}

func TestAModuleThatNoClientCouldInstallIsRefused(t *testing.T) {
	store := newSite(t, false).open()
	for cause, files := range map[string]map[string]string{
		"no .tf or .tofu file":     {"README.md": "", ".terraform/main.tf": ""},
		"not a path inside":        {"main.tf": "", "../main.tf": ""},
		"main.tf:1":                {"main.tf": `variable "a" {`},
		"both a file and a folder": {"main.tf": "", "main.tf/inner.tf": ""},
		`"main.tf" is there twice`: {"main.tf": "", "./main.tf": ""},
		"written with slashes":     {`sub\main.tf`: ""},
	} {
		_, err := publishModule(t.Context(), store, "1.0.0", files)
		mustBeRefused(t, store, err, cause)
	}

	var linked bytes.Buffer
	zipped := gzip.NewWriter(&linked)
	entries := tar.NewWriter(zipped)
	testbed.Must(t, errors.Join(entries.WriteHeader(&tar.Header{Name: "main.tf", Typeflag: tar.TypeSymlink, Linkname: "other.tf"}), entries.Close(), zipped.Close()))
	whole, err := standin.Tarball(map[string]string{"main.tf": ""})
	testbed.Must(t, err)
	for cause, archive := range map[string][]byte{"is a link": linked.Bytes(), "not a tar.gz": []byte("PK, a zip file"), "unexpected EOF": whole[:len(whole)-4]} {
		_, err := store.ReceiveModule(network, "1.0.0", bytes.NewReader(archive))
		mustBeRefused(t, store, err, cause)
	}
}

func TestAModuleIsDescribedAndItsStateLeftOut(t *testing.T) {
	store := newSite(t, false).open()
	files := map[string]string{
		"README.md": "\uFEFF# Network <b>",
		"main.tf": "\uFEFFvariable \"zones\" {\r\n type = list(string)\r\n default = [\"a\"]\r\n description = \"Where\"\r\n}\r\n" +
			"variable \"secret\" {\n default = \"hunter2\"\n sensitive = true\n}\n",
		"more.tf.json": `{"variable": {"cidr": {"type": "string"}}, "output": {"id": {"value": 1, "description": "The id"}}}`,
		"sub/main.tf":  `variable "inner" {}`,
	}
	record, err := publishModule(t.Context(), store, "1.0.0", files)
	testbed.Must(t, err)
	want := Docs{Readme: "# Network <b>", Outputs: []Output{{Name: "id", Description: "The id"}}, Inputs: []Input{
		{Name: "cidr", Type: "string", Required: true}, {Name: "secret", Sensitive: true}, {Name: "zones", Type: "list(string)", Description: "Where", Default: `["a"]`},
	}}
	if difference := cmp.Diff(want, record.Docs); difference != "" {
		t.Error(difference)
	}
	// With these, it is still the same version.
	files[".git/config"], files["sub/terraform.tfstate.backup"], files["sub/.terraform/x"] = "", "", ""
	_, err = publishModule(t.Context(), store, "1.0.0", files)
	testbed.Must(t, err)
	files["remote.tfstate.tf"] = ""
	if _, err := publishModule(t.Context(), store, "1.0.0", files); !errors.Is(err, ErrConflict) {
		t.Errorf("a configuration file was taken for state: %v", err)
	}
}

func TestNamesAndVersionsHaveOneSpelling(t *testing.T) {
	if name, err := ParseName(Provider, "Corp/DB"); err != nil || name != db {
		t.Error(name, err)
	}
	for _, address := range []string{"db", "host.test/corp/db", "corp/..", "corp/d_b", "corp/terraform-provider-db", "corp/dé"} {
		if name, err := ParseName(Provider, address); err == nil {
			t.Errorf("%q gave %v", address, name)
		}
	}
	if version, err := ParseVersion("v1.4.0-rc.1"); err != nil || version != "1.4.0-rc.1" {
		t.Error(version, err)
	}
	for _, text := range []string{"", "1.4", "01.4.0", "1.4.0+build", "0.0.0", "latest", "1.0.0-a..b", "1.0.0-a/b", "99999999999999999999.0.0"} {
		if version, err := ParseVersion(text); err == nil {
			t.Errorf("%q gave %v", text, version)
		}
	}
}

func FuzzReadModule(f *testing.F) {
	f.Add("main.tf", `variable "a" { default = [1] }`)
	f.Add("./sub/../main.tf.json", `{"output": {"a": {"description": null}}}`)
	f.Fuzz(func(t *testing.T, name, text string) {
		tarball, err := standin.Tarball(map[string]string{name: text})
		if err != nil {
			t.Skip("no tar can hold that name")
		}
		var stored bytes.Buffer
		zipped := gzip.NewWriter(&stored)
		first, err := readModule(bytes.NewReader(tarball), zipped)
		if err != nil {
			return
		}
		testbed.Must(t, zipped.Close())
		// A restore reads the stored form again, and must find the same module.
		if again, err := readModule(&stored, io.Discard); err != nil || again.content() != first.content() {
			t.Fatal("the stored form is another module:", err)
		}
	})
}
