package shim

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/uses"
)

// Journal is the file in which shims tell the process that made them what they did.
type Journal string

// Entry is what one shim did.
type Entry struct {
	DataDir string
	Init    bool
	// LeftToTerragrunt is set if the work was left to Terragrunt's provider cache server.
	LeftToTerragrunt  bool
	Downloaded, Saved int64
	// Root is the root module, with what it uses. They are set only if a server is to be told.
	Root     string
	Packages []uses.Package
}

// Add appends an entry in one write, so that shims which run at once do not mix theirs.
func (j Journal) Add(entry Entry) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(string(j), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// Entries returns every entry that was written whole.
func (j Journal) Entries() (entries []Entry) {
	raw, _ := os.ReadFile(string(j))
	for line := range bytes.Lines(raw) {
		var entry Entry
		if json.Unmarshal(line, &entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

// maxSearched bounds the search of a tree that may be far larger than an estate.
const maxSearched = 20_000

// Bypassed returns the folders under root in which a client has installed a
// provider since the given time, and of which no shim left an entry.
func Bypassed(root string, since time.Time, entries []Entry) (dirs []string) {
	noted := map[string]bool{}
	for _, entry := range entries {
		if dir, err := filepath.EvalSymlinks(entry.DataDir); err == nil {
			noted[dir] = true
		}
	}
	root, _ = filepath.Abs(root)
	root, _ = filepath.EvalSymlinks(root)
	searched := 0
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.IsDir() {
			return nil
		}
		searched++
		if searched > maxSearched {
			return fs.SkipAll
		}
		switch name := entry.Name(); {
		case name == datadir.DefaultName:
			if !noted[path] && installedSince(path, since) {
				dirs = append(dirs, filepath.Dir(path))
			}
			return fs.SkipDir
		case name == "node_modules", name[0] == '.' && name != ".terragrunt-cache" && name != ".terragrunt-stack" && path != root:
			return fs.SkipDir
		}
		return nil
	})
	return dirs
}

func installedSince(dataDir string, since time.Time) bool {
	return slices.ContainsFunc(providerFolders(dataDir), func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && info.ModTime().After(since) && !leadsToTree(path)
	})
}
