package modulearchive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
)

func pack(t *testing.T, dir string) []byte {
	var archive bytes.Buffer
	testbed.Must(t, Pack(&archive, dir))
	return archive.Bytes()
}

func TestLinksAreCopiesToClientsAndLinksToUs(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege")
	}
	outside := t.TempDir()
	dir := filepath.Join(outside, "module")
	for name, text := range map[string]string{"../secret": "secret", "a/main.tf": "main", ".git/config": "git", "run.sh": "run"} {
		testbed.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		testbed.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	links := map[string]string{"file": "a/main.tf", "folder": "a", "a/up": "..", "out": "../secret", "dangling": "absent",
		"git": ".git", "login": "git/config"}
	for name, target := range links {
		testbed.Must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	archive := pack(t, dir)

	seen := map[string]string{}
	testbed.Must(t, Walk(bytes.NewReader(archive), func(name string, _ *tar.Header, content io.Reader) error {
		text, err := io.ReadAll(content)
		seen[name] = string(text)
		return err
	}))
	want := map[string]string{
		"a": "", "a/main.tf": "main", "a/up": "", "dangling": "", "file": "main", "out": "", "run.sh": "run",
		"folder": "", "folder/main.tf": "main", "folder/up": "", "git": "", "login": "",
	}
	if diff := cmp.Diff(want, seen); diff != "" {
		t.Error(diff)
	}

	copied := filepath.Join(t.TempDir(), "copy")
	testbed.Must(t, Unpack(bytes.NewReader(archive), copied))
	for name, target := range links {
		if got, err := os.Readlink(filepath.Join(copied, name)); got != target {
			t.Errorf("%s leads to %q, %v", name, got, err)
		}
	}
	for _, name := range []string{"a/main.tf", "run.sh"} {
		testbed.Must(t, os.Chmod(filepath.Join(copied, name), 0o700))
	}
	testbed.Must(t, os.Chtimes(filepath.Join(copied, "run.sh"), time.Unix(1, 0), time.Unix(1, 0)))
	if !bytes.Equal(pack(t, copied), archive) {
		t.Error("the same files gave another archive")
	}
}

func TestModesComeFromTheTreeWhereTheDiskHasNone(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"run.sh": "run", "link": "run.sh", "plain": ""} {
		testbed.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var archive bytes.Buffer
	testbed.Must(t, Files{Dir: dir, Modes: map[string]fs.FileMode{"run.sh": 0o755, "link": fs.ModeSymlink, "plain": 0o644}}.Pack(&archive))
	got := map[string]string{}
	testbed.Must(t, Walk(&archive, func(name string, header *tar.Header, _ io.Reader) error {
		got[name] = fmt.Sprintf("%o %s", header.Mode, header.PAXRecords[linkRecord])
		return nil
	}))
	if diff := cmp.Diff(map[string]string{"run.sh": "755 ", "link": "644 run.sh", "plain": "644 "}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheSourceFollowsTheFilesInAValidArchive(t *testing.T) {
	files, source := Files{Dir: t.TempDir()}, Source{Dir: t.TempDir(), Format: "zip"}
	testbed.Must(t, os.WriteFile(filepath.Join(files.Dir, "main.tf"), []byte("main"), 0o600))
	testbed.Must(t, os.WriteFile(source.Archive(), []byte("as it came"), 0o600))
	var whole bytes.Buffer
	testbed.Must(t, PackWithSource(&whole, files, source))
	split := func(raw []byte) (files, source *io.SectionReader) {
		return Split(io.NewSectionReader(bytes.NewReader(raw), 0, int64(len(raw))))
	}

	first, second := split(whole.Bytes())
	if raw, _ := io.ReadAll(first); !bytes.Equal(raw, pack(t, files.Dir)) {
		t.Error("the first part is not the archive of the files")
	}
	got, err := UnpackSource(second, t.TempDir())
	testbed.Must(t, err)
	if raw, _ := os.ReadFile(got.Archive()); string(raw) != "as it came" || got.Format != "zip" {
		t.Errorf("got %+v, holding %q", got, raw)
	}
	for _, raw := range [][]byte{pack(t, files.Dir), nil, whole.Bytes()[:whole.Len()-1]} {
		if _, none := split(raw); none != nil {
			t.Errorf("%d bytes with no footer have a source", len(raw))
		}
	}

	var names []string
	testbed.Must(t, Walk(bytes.NewReader(whole.Bytes()), func(name string, _ *tar.Header, _ io.Reader) error {
		names = append(names, name)
		return nil
	}))
	zipped, err := gzip.NewReader(&whole)
	testbed.Must(t, err)
	if _, err := io.Copy(io.Discard, zipped); err != nil || len(names) != 1 {
		t.Errorf("a reader that knows of no source found %q, and %v", names, err)
	}
}

func tarOf(headers ...tar.Header) []byte {
	var raw bytes.Buffer
	out := tar.NewWriter(&raw)
	for _, header := range headers {
		_ = out.WriteHeader(&header)
	}
	_ = out.Close()
	return raw.Bytes()
}

// unpackBeside reports whether anything appeared beside the target folder.
func unpackBeside(t *testing.T, raw []byte) (escaped bool, err error) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	_, _ = zipped.Write(raw)
	_ = zipped.Close()
	outside := t.TempDir()
	err = Unpack(&archive, filepath.Join(outside, "module"))
	entries, _ := os.ReadDir(outside)
	return len(entries) != 1, err
}

var hostile = [][]byte{
	tarOf(tar.Header{Name: "../x"}),
	tarOf(tar.Header{Name: "a/../../x"}),
	tarOf(tar.Header{Name: "x", Typeflag: tar.TypeSymlink, Linkname: ".."}),
	tarOf(tar.Header{Name: "up", PAXRecords: map[string]string{linkRecord: ".."}}, tar.Header{Name: "b", PAXRecords: map[string]string{linkRecord: "c"}}, tar.Header{Name: "up/x"}),
	tarOf(tar.Header{Name: "x", PAXRecords: map[string]string{linkRecord: "../x"}}, tar.Header{Name: "x"}),
}

func TestNoEntryReachesOutside(t *testing.T) {
	for i, raw := range hostile {
		if escaped, err := unpackBeside(t, raw); escaped || err == nil {
			t.Errorf("archive %d: escaped %t, %v", i, escaped, err)
		}
	}
	if _, err := unpackBeside(t, tarOf(tar.Header{Name: "x", Size: MaxSize + 1})); !errors.Is(err, ErrTooLarge) {
		t.Errorf("a huge file gave %v", err)
	}
}

func FuzzUnpack(f *testing.F) {
	for _, raw := range hostile {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if escaped, _ := unpackBeside(t, raw); escaped {
			t.Error("an entry reached outside")
		}
	})
}
