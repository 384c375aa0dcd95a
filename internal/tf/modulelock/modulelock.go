// Package modulelock reads and writes tfcache.lock.hcl, which holds a unit's
// remote modules to one content each. The clients have no such file of their own.
package modulelock

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Name is the file's name. It is not hidden, because Terragrunt leaves hidden files
// behind when it copies a unit to the folder in which the client runs.
const Name = "tfcache.lock.hcl"

const header = `# "tfcache lock --modules" made this file, and tfcache keeps it up to date. Commit it.` + "\n"

// Call identifies an entry. A source may use variables, so the environments of one
// unit can make different calls under the same key.
type Call struct {
	// Key is the dotted path of calls, as in modules.json.
	Key string
	// Source is the package's address, with no sub-folder and no credential.
	Source string
	// Constraints is the call's "version" argument.
	Constraints string
}

// Entry is what one call is locked to.
type Entry struct {
	Call
	// Version is empty unless the module is from a registry.
	Version string
	// Commit is a git or Mercurial commit, or the digest of an OCI manifest. It may be empty.
	Commit string
	Hash   Hash
}

// File is the entries of a lock file, sorted.
type File []Entry

// Exists reports whether a folder has a lock file. A link that leads nowhere counts, and
// is an error to read: taking it for no file would turn the lock off.
func Exists(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, Name))
	return !errors.Is(err, fs.ErrNotExist)
}

// Read returns the lock file in a folder. found is false if there is none.
func Read(dir string) (file File, found bool, _ error) {
	if !Exists(dir) {
		return nil, false, nil
	}
	path := filepath.Join(dir, Name)
	text, err := userfile.ReadText(path, userfile.LockFile)
	if err == nil {
		file, err = Parse(path, text)
	}
	return file, true, err
}

// Write replaces the lock file in a folder.
func (f File) Write(dir string) error {
	return atomicfile.Write(filepath.Join(dir, Name), f.Bytes(), 0o644)
}

// Bytes is the file's text.
func (f File) Bytes() []byte {
	out := hclwrite.NewEmptyFile()
	for _, entry := range f {
		out.Body().AppendNewline()
		body := out.Body().AppendNewBlock(blockType, []string{entry.Key}).Body()
		for _, field := range entry.fields() {
			if *field.value != "" {
				body.SetAttributeValue(field.name, cty.StringVal(*field.value))
			}
		}
	}
	return append([]byte(header), out.Bytes()...)
}

// Find returns the entry that holds a call. A locked version stays when the
// call's constraints are edited, for as long as it meets them.
func (f File) Find(call Call) (best Entry, found bool) {
	for _, entry := range f.of(call) {
		switch {
		case !entry.meets(call.Constraints):
		case entry.Call == call:
			return entry, true
		case !found || entry.isNewerThan(best):
			best, found = entry, true
		}
	}
	return best, found
}

// FindInstalled is [File.Find] for a call whose constraints only the client can
// work out. It prefers an entry with the version that the client installed.
func (f File) FindInstalled(call Call, version string) (Entry, bool) {
	entries := f.of(call)
	if len(entries) == 0 {
		return Entry{}, false
	}
	return entries[max(0, slices.IndexFunc(entries, func(e Entry) bool { return e.Version == version }))], true
}

// of returns the entries with a call's key and source.
func (f File) of(call Call) (entries File) {
	first, _ := slices.BinarySearchFunc(f, call.Key, func(e Entry, key string) int { return strings.Compare(e.Key, key) })
	for _, entry := range f[first:] {
		if entry.Key != call.Key {
			break
		}
		if entry.Source == call.Source {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (e Entry) meets(constraints string) bool {
	if constraints == "" {
		return true
	}
	terms, termsErr := goversion.NewConstraint(constraints)
	version, versionErr := goversion.NewVersion(e.Version)
	return termsErr == nil && versionErr == nil && terms.Check(version)
}

func (e Entry) isNewerThan(other Entry) bool {
	own, ownErr := goversion.NewVersion(e.Version)
	others, othersErr := goversion.NewVersion(other.Version)
	return ownErr == nil && othersErr == nil && own.GreaterThan(others)
}

// Revision names the locked content as briefly as it can: by its version, its commit or its hash.
func (e Entry) Revision() string {
	const shortLength = 12
	name := cmp.Or(strings.TrimPrefix(e.Commit, "sha256:"), string(e.Hash))
	return cmp.Or(e.Version, name[:min(len(name), shortLength)])
}

func compare(a, b Entry) int {
	return cmp.Or(strings.Compare(a.Key, b.Key), strings.Compare(a.Source, b.Source), strings.Compare(a.Constraints, b.Constraints))
}

// IsAtOrBelow reports whether key is that of the call top, or of one inside its module.
func IsAtOrBelow(key, top string) bool { return key == top || strings.HasPrefix(key, top+".") }
