package bundle

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/registry"
)

func open(t testing.TB, options cache.Options) *cache.Cache {
	t.Helper()
	if options.Offline = true; options.Dir == "" {
		options.Dir = testbed.TempDir(t)
	}
	c, err := cache.Open(t.Context(), options)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func stored(t testing.TB, c *cache.Cache) (names []string) {
	t.Helper()
	entries, err := upkeep.Archives(t.Context(), c)
	testbed.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Package.String())
	}
	return names
}

func write(t testing.TB, path string, content []byte) string {
	t.Helper()
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(t, os.WriteFile(path, content, 0o644))
	return path
}

func fixture(t testing.TB) []byte {
	t.Helper()
	content, err := os.ReadFile(fixtureBundle)
	testbed.Must(t, err)
	return content
}

// refuses checks that an import fails for the right reason, and leaves nothing.
func refuses(t *testing.T, path, want string) {
	t.Helper()
	c := open(t, cache.Options{})
	if _, err := Import(t.Context(), c, path, nil); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want %s", err, want)
	}
	staged, _ := filepath.Glob(filepath.Join(c.Dir(), "v1", "local", "tmp", "*", "*"))
	if _, err := os.Stat(filepath.Join(c.Dir(), "v1", "providers")); err == nil || len(staged) > 0 {
		t.Errorf("something was added, or %q left", staged)
	}
}

type member struct {
	name    string
	content []byte
}

// members reads the fixture's files, less its first and last.
func members(t testing.TB) (all []member) {
	archive := tar.NewReader(bytes.NewReader(fixture(t)))
	for {
		head, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all[1 : len(all)-1]
		}
		testbed.Must(t, err)
		content, err := io.ReadAll(archive)
		testbed.Must(t, err)
		all = append(all, member{head.Name, content})
	}
}

// repack makes a bundle whose list of checksums is right, whatever it holds.
func repack(t *testing.T, all []member) string {
	var out bytes.Buffer
	p, err := newPacker(&out)
	testbed.Must(t, err)
	for _, m := range all {
		testbed.Must(t, p.add(m.name, bytes.NewReader(m.content), int64(len(m.content))))
	}
	testbed.Must(t, p.close())
	return write(t, filepath.Join(t.TempDir(), "bundle.tar"), out.Bytes())
}

// lastEvidence is the place of the fixture's last signed package, so that sound ones precede it.
func lastEvidence(t *testing.T, all []member) (int, registry.Evidence) {
	for i, m := range slices.Backward(all) {
		var evidence registry.Evidence
		if strings.HasPrefix(m.name, providersFolder) && json.Unmarshal(m.content, &evidence) == nil && !evidence.Mirrored {
			return i, evidence
		}
	}
	t.Fatal("the fixture has no signed package")
	return 0, registry.Evidence{}
}

func TestVerifiedImportJudgesEveryPackageAgain(t *testing.T) {
	t.Parallel()
	changed := func(change func(*registry.Evidence, *member)) string {
		all := members(t)
		at, evidence := lastEvidence(t, all)
		change(&evidence, &all[at+1])
		all[at].content, _ = json.Marshal(evidence)
		return repack(t, all)
	}
	refuses(t, changed(func(e *registry.Evidence, _ *member) { e.Sums = append(e.Sums, '\n') }), "signature")
	refuses(t, changed(func(_ *registry.Evidence, archive *member) { archive.content = []byte("other") }), "lacks the package")
	refuses(t, changed(func(e *registry.Evidence, archive *member) {
		archive.content = []byte("other")
		e.Digest = sha256.Sum256(archive.content)
		archive.name = archiveName(e.Digest)
	}), "failed verification")
	refuses(t, repack(t, append(members(t), member{providersFolder + "a.json", []byte("{")})), "not valid")
}

func TestVerifiedNoDamagedByteGoesUnnoticed(t *testing.T) {
	t.Parallel()
	good, kept := fixture(t), filepath.Join(t.TempDir(), "kept")
	// Each file takes the last one's place, which is enough for unpack.
	stage := func(r io.Reader) (staging.File, error) {
		content, err := io.ReadAll(r)
		return staging.File{Path: write(t, kept, content), Digest: sha256.Sum256(content), Size: int64(len(content))}, err
	}
	want, err := unpack(t.Context(), bytes.NewReader(good), stage)
	testbed.Must(t, err)
	for at := 0; at < len(good); at += 97 {
		if _, err := unpack(t.Context(), bytes.NewReader(good[:at]), stage); err == nil {
			t.Fatalf("a bundle cut at %d passed", at)
		}
		bad := bytes.Clone(good)
		bad[at] ^= 4
		// Only tar's padding means nothing.
		if got, err := unpack(t.Context(), bytes.NewReader(bad), stage); err == nil && (good[at] != 0 || !slices.Equal(got.entries, want.entries)) {
			t.Fatalf("a change at %d passed", at)
		}
	}
}

func TestImportRefusesEntriesThatLeadElsewhereOrPassALimit(t *testing.T) {
	t.Parallel()
	for want, head := range map[string]tar.Header{
		`"../escape" is not the name`: {Name: "../escape"},
		`"/escape" is not the name`:   {Name: "/escape"},
		"not a plain file":            {Name: "link", Typeflag: tar.TypeSymlink, Linkname: ".."},
		"twice":                       {Name: headerName},
		"larger than the limit":       {Name: "huge", Size: maxArchiveSize + 1},
	} {
		var out bytes.Buffer
		p, err := newPacker(&out)
		testbed.Must(t, errors.Join(err, p.tar.WriteHeader(&head)))
		refuses(t, write(t, filepath.Join(t.TempDir(), "bundle.tar"), out.Bytes()), want)
	}
	refuses(t, write(t, filepath.Join(t.TempDir(), "bundle.tar"), append(fixture(t), "more"...)), "follows its end")
}

func TestImportPassesOverWhatALaterVersionAdds(t *testing.T) {
	t.Parallel()
	c := open(t, cache.Options{})
	_, err := Import(t.Context(), c, repack(t, append(members(t), member{"policies/a.json", []byte("{}")})), nil)
	if got := stored(t, c); err != nil || !slices.Equal(got, fixturePackages) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestImportIntoABucketAndExportFromIt(t *testing.T) {
	t.Parallel()
	bucket := minio.Start(t).Bucket(t)
	options := cache.Options{Bucket: bucket.Open(t)}
	c := open(t, options)
	bucket.SetDown(true)
	if _, err := Import(t.Context(), c, fixtureBundle, nil); err == nil || !strings.Contains(err.Error(), "import it again") {
		t.Fatalf("with the bucket down: %v", err)
	}
	bucket.SetDown(false)
	imported, err := Import(t.Context(), open(t, options), fixtureBundle, nil)
	testbed.Must(t, err)

	other := open(t, options)
	chosen, err := SelectAll(t.Context(), other, nil)
	testbed.Must(t, err)
	if digest, err := Export(t.Context(), other, chosen, filepath.Join(t.TempDir(), "again.tar")); err != nil || digest != imported.Digest {
		t.Errorf("the bucket gave another bundle: %s, %v", digest, err)
	}
}

func TestExportReplacesOnlyABundle(t *testing.T) {
	c := open(t, cache.Options{})
	for old, replaced := range map[string]bool{"": true, string(fixture(t)): true, `provider "x" {}`: false} {
		path := write(t, filepath.Join(t.TempDir(), "out"), []byte(old))
		_, err := Export(t.Context(), c, Selection{}, path)
		if now, _ := os.ReadFile(path); (err == nil) != replaced || (string(now) != old) != replaced {
			t.Errorf("over %.20q it gave %v, and left %.20q", old, err, now)
		}
	}
}

func zipOf(t *testing.T, names ...string) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, name := range names {
		_, err := archive.Create(name)
		testbed.Must(t, err)
	}
	testbed.Must(t, archive.Close())
	return out.Bytes()
}

func TestImportReadsMirrorsAsPeopleKeepThem(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, "example.test", "acme", name) }
	same := zipOf(t, "terraform-provider-a")
	write(t, at("a/terraform-provider-a_1.0.0_linux_amd64.zip"), same)
	write(t, at("a/Terraform-Provider-A_1.0.0_Darwin_arm64.ZIP"), same)
	write(t, at("a/files/b c.zip"), same)
	write(t, at("a/2.0.0.json"), fmt.Appendf(nil, "\ufeff{\"archives\": {\r\n\"linux_amd64\": {\"url\": \"files/b%%20c.zip\", \"hashes\": [\"zh:%x\"]}}}", sha256.Sum256(same)))
	write(t, at("a/3.0.0/linux_amd64/terraform-provider-a"), nil)
	write(t, at("a/3.0.0/linux_amd64.lock"), nil)
	write(t, at("a/terraform-provider-a_3.1.0-RC1_linux_amd64.zip"), same)
	write(t, at("a/3.1.0-RC1.json"), []byte(`{"archives": {"linux_amd64": {"url": "terraform-provider-a_3.1.0-RC1_linux_amd64.zip"}}}`))
	stray := write(t, at("a/terraform-provider-a_latest.zip"), same)
	write(t, filepath.Join(root, ".git", "a", "b", "c.zip"), nil)

	c := open(t, cache.Options{})
	imported, err := Import(t.Context(), c, root, nil)
	want := []string{"example.test/acme/a 1.0.0 (darwin_arm64)", "example.test/acme/a 1.0.0 (linux_amd64)", "example.test/acme/a 2.0.0 (linux_amd64)", "example.test/acme/a 3.0.0 (linux_amd64)",
		"example.test/acme/a 3.1.0-RC1 (linux_amd64)"}
	if got := stored(t, c); err != nil || !slices.Equal(got, want) || imported.Unsigned != 5 || !slices.Equal(imported.Skipped, []string{stray}) {
		t.Fatalf("got %q, %+v, %v", got, imported, err)
	}

	write(t, filepath.Join(root, "example.test", "outside.zip"), same)
	write(t, at("a/4.0.0.json"), []byte(`{"archives": {"linux_amd64": {"url": "../../outside.zip"}}}`))
	refuses(t, root, "no such file")
	write(t, at("a/terraform-provider-a_4.0.0_linux_amd64.zip"), zipOf(t, "../escape"))
	refuses(t, root, "outside its folder")
	write(t, at("a/4.0.0.json"), []byte(`<html>`))
	refuses(t, root, "not a mirror's index")
}

// Clients hash a mirror's zip with its entries for folders, and a tree without.
func TestMirrorWithFolderEntriesComesBackIn(t *testing.T) {
	t.Parallel()
	first, second, c := t.TempDir(), t.TempDir(), open(t, cache.Options{})
	write(t, filepath.Join(first, "example.test/acme/a/terraform-provider-a_1.0.0_linux_amd64.zip"), zipOf(t, "docs/", "docs/a", "terraform-provider-a"))
	_, err := Import(t.Context(), c, first, nil)
	testbed.Must(t, err)
	chosen, err := SelectAll(t.Context(), c, nil)
	testbed.Must(t, errors.Join(err, ExportMirror(t.Context(), c, chosen, second)))
	_, err = Import(t.Context(), open(t, cache.Options{}), second, nil)
	testbed.Must(t, err)
}

func FuzzImport(f *testing.F) {
	f.Add(fixture(f))
	f.Add([]byte(headerName))
	f.Fuzz(func(t *testing.T, content []byte) {
		c := open(t, cache.Options{})
		_, err := Import(t.Context(), c, write(t, filepath.Join(t.TempDir(), "bundle.tar"), content), nil)
		if audit, _ := upkeep.Verify(t.Context(), c); len(audit.Damage) > 0 || err != nil && audit.Packages > 0 {
			t.Errorf("after %v the cache has %+v", err, audit)
		}
	})
}

func FuzzMirrorIndex(f *testing.F) {
	f.Add([]byte(`{"archives": {"linux_amd64": {"url": "a.zip", "hashes": ["h1:a"]}}}`))
	f.Add([]byte(`{"archives": {"a_b": {"url": "%2e%2e/a"}, "../c_d": null, "e_f": {"url": "//host/a"}}}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		root := t.TempDir()
		dir := filepath.Dir(write(t, filepath.Join(root, "example.test/acme/a/1.0.0.json"), content))
		packages, _, _ := searchLayout(root)
		for _, f := range packages {
			if !strings.HasPrefix(f.path, dir) {
				t.Errorf("%s is outside the provider's folder", f.path)
			}
		}
	})
}
