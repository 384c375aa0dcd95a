package modulelock

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tfcache/tfcache/internal/modulearchive"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder writes files. A text like "-> target" makes a link.
func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return dir
}

func hashOf(t *testing.T, files map[string]string) Hash {
	contents, err := OfFolder(folder(t, files))
	must(t, err)
	return contents.Hash()
}

func TestTheHashIsTheSameOnEverySystem(t *testing.T) {
	long := strings.Repeat("x", 64<<10-1) // its line ends where the buffer does
	unix := map[string]string{"main.tf": "a\nb\n", "long": long + "\n", "caf\u00e9": "c", "sub/link": "-> ../main.tf", "alias": "-> sub"}
	other := map[string]string{"main.tf": "a\r\nb\r\n", "long": long + "\r\n", "cafe\u0301": "c", "sub/link": "../main.tf", "alias": "sub", ".git/HEAD": "x"}
	var packed bytes.Buffer
	must(t, modulearchive.Files{Dir: folder(t, unix)}.Pack(&packed))
	stored, err := OfArchive(io.NewSectionReader(bytes.NewReader(packed.Bytes()), 0, int64(packed.Len())))
	must(t, err)
	if want := hashOf(t, unix); hashOf(t, other) != want || stored.Hash() != want {
		t.Errorf("got %s and %s; want %s", hashOf(t, other), stored.Hash(), want)
	}
}

// Files that are committed hold these hashes, so the scheme can never change.
func TestTheHashOfAKnownPackage(t *testing.T) {
	if got := hashOf(t, map[string]string{"main.tf": "a\n"}); got != "m1:LenYQgYq1I4IjC2a9XU0o7SoMdwzI9aOnF8VOP7v328=" {
		t.Errorf("got %s", got)
	}
}

func TestOtherContentHasAnotherHash(t *testing.T) {
	seen := map[Hash]bool{}
	for _, files := range []map[string]string{
		{"a": "x\n"}, {"b": "x\n"}, {"a": "y\n"}, {"a": "x\r"}, {"a": "x"}, {"a": "x\n", ".hidden": ""}, {"a": "\x00\r\n"}, {"a": "\x00\n"},
	} {
		hash := hashOf(t, files)
		if seen[hash] {
			t.Errorf("%q has an earlier package's hash", files)
		}
		seen[hash] = true
	}
}

var example = File{
	{Call: Call{Key: "app", Source: "acme/app/aws", Constraints: "~> 1.0"}, Version: "1.2.0", Hash: Contents{}.Hash()},
	{Call: Call{Key: "app.net", Source: `git::https://example.com/${x}"é.git?ref=v1`}, Commit: strings.Repeat("ab", 20), Hash: Contents{}.Hash()},
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	text := string(example.Bytes())
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	must(t, err)
	for name, saved := range map[string]string{
		"as written": text, "BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
		"CR": strings.ReplaceAll(text, "\n", "\r"), "UTF-16": utf16, "merged twice": text + text,
	} {
		file, _, err := Read(folder(t, map[string]string{Name: saved}))
		if err != nil || !slices.Equal(file, example) {
			t.Errorf("%s: got %v, %v", name, file, err)
		}
	}
}

func TestABadFileIsAnErrorThatNamesIt(t *testing.T) {
	text := string(example.Bytes())
	for want, saved := range map[string]string{
		"merge conflict":   "<<<<<<< ours\n" + text,
		"not a version":    strings.Replace(text, "1.2.0", "new", 1),
		"whole commit":     strings.Replace(text, "abab", "", 1),
		"not a hash":       strings.Replace(text, "m1:", "m2:", 1),
		"locked twice":     text + strings.Replace(text, "1.2.0", "1.3.0", 1),
		"not a string":     strings.Replace(text, `"1.2.0"`, "1", 1),
		"Unsupported":      text + "provider {}\n",
		"no such file or ": "-> nowhere",
	} {
		_, found, err := Read(folder(t, map[string]string{Name: saved}))
		if !found || err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), Name) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestALockedVersionStaysWhileItMeetsTheConstraints(t *testing.T) {
	for constraints, want := range map[string]bool{"~> 1.0": true, ">= 1.1": true, "": true, "~> 2.0": false} {
		if _, found := example.Find(Call{Key: "app", Source: "acme/app/aws", Constraints: constraints}); found != want {
			t.Errorf("%q: found is %t", constraints, found)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example.Bytes())
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := Parse(Name, text)
		if err != nil {
			return
		}
		if again, err := Parse(Name, file.Bytes()); err != nil || !slices.Equal(again, file) {
			t.Errorf("%v came back as %v, %v", file, again, err)
		}
	})
}
