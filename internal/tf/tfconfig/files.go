package tfconfig

import (
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/tfcache/tfcache/internal/userfile"
)

// suffix is a kind of file that both clients read, and the spelling that only
// OpenTofu reads, and prefers.
type suffix struct{ shared, tofu string }

var (
	configSuffixes = []suffix{{".tf", ".tofu"}, {".tf.json", ".tofu.json"}}
	testSuffixes   = []suffix{{".tftest.hcl", ".tofutest.hcl"}, {".tftest.json", ".tofutest.json"}}
)

// IsConfigFile reports whether the client takes a file of this name for
// configuration.
func (d Dialect) IsConfigFile(name string) bool {
	_, _, ok := d.split(name, configSuffixes)
	return ok && !strings.HasPrefix(name, ".")
}

func (d Dialect) split(name string, kinds []suffix) (stem string, kind suffix, ok bool) {
	for _, kind := range kinds {
		if stem, ok := strings.CutSuffix(name, kind.shared); ok {
			return stem, kind, true
		}
		if stem, ok := strings.CutSuffix(name, kind.tofu); ok && d.OpenTofu && !d.IgnoresTofuFiles {
			return stem, kind, true
		}
	}
	return "", suffix{}, false
}

// list returns the sorted names of the files of these kinds that the client reads.
func (d Dialect) list(dir string, kinds []suffix, hidden bool) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if _, _, ok := d.split(name, kinds); ok && !entry.IsDir() && (hidden || !strings.HasPrefix(name, ".")) {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		stem, kind, _ := d.split(name, kinds)
		_, shadowed := slices.BinarySearch(names, stem+kind.tofu)
		return shadowed && name != stem+kind.tofu
	}), nil
}

func (d Dialect) configFiles(dir string) (primary, overrides []string, err error) {
	names, err := d.list(dir, configSuffixes, false)
	for _, name := range names {
		if stem, _, _ := d.split(name, configSuffixes); stem == "override" || strings.HasSuffix(stem, "_override") {
			overrides = append(overrides, filepath.Join(dir, name))
		} else {
			primary = append(primary, filepath.Join(dir, name))
		}
	}
	return primary, overrides, err
}

// testFiles returns paths relative to root.
func (d Dialect) testFiles(root, testDir string) ([]string, error) {
	if d.IgnoresTestFiles {
		return nil, nil
	}
	paths, err := d.list(root, testSuffixes, false)
	if err != nil {
		return nil, err
	}
	names, err := d.list(filepath.Join(root, testDir), testSuffixes, d.ReadsHiddenTests)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(".", testDir, name))
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// Memo remembers parsed files by their content, so that a module which fifty
// units call or copy is parsed once, and an edit is never missed. It is safe for
// concurrent use. The zero value is ready, and a nil one remembers nothing.
type Memo struct {
	files sync.Map // memoKey to func() *file
}

type memoKey struct {
	content    [sha256.Size]byte
	dialect    Dialect
	json, test bool
}

// read returns what a file declares. The result is shared: never change it.
func (m *Memo) read(path string, dialect Dialect, decode func(*decoder, hcl.Body)) *file {
	raw, err := userfile.ReadRegular(path, userfile.Configuration)
	if err != nil {
		return &file{doubts: []Doubt{{Reason: "cannot be read: " + userfile.Cause(err).Error()}}, overLimit: errors.Is(err, userfile.ErrOverLimit)}
	}
	isJSON := strings.HasSuffix(path, ".json")
	parse := func() *file { return parseFile(raw, isJSON, dialect, decode) }
	if m == nil {
		return parse()
	}
	_, _, isTest := dialect.split(path, testSuffixes)
	once, _ := m.files.LoadOrStore(memoKey{sha256.Sum256(raw), dialect, isJSON, isTest}, sync.OnceValue(parse))
	return once.(func() *file)()
}

func parseFile(raw []byte, isJSON bool, dialect Dialect, decode func(*decoder, hcl.Body)) *file {
	name := "" // the result serves every file of this content
	if isJSON {
		name = ".json"
	}
	syntax, diags := userfile.ParseHCL(raw, name)
	d := &decoder{dialect: dialect}
	d.check(diags)
	d.overLimit = userfile.OverLimit(diags) != nil
	decode(d, syntax.Body)
	return &d.file
}
