package estate

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// walker lists an estate's folders.
type walker struct {
	*Estate
	described description
	used      map[string]bool // the exclude patterns that have matched
	hidden    []string        // the patterns that name a hidden folder
}

// walk fills in Folders and Terragrunt. It follows no link to a folder, as that
// would make two units of one.
func (e *Estate) walk(described description) error {
	w := walker{Estate: e, described: described, used: map[string]bool{}}
	for _, block := range described.units {
		if strings.Contains("/"+block.pattern, "/.") {
			w.hidden = append(w.hidden, block.pattern)
		}
	}
	if err := w.visit(Folder{Name: ".", Dir: e.Root}); err != nil {
		return err
	}
	for _, exclude := range described.excludes {
		e.excludes = append(e.excludes, exclude.text)
		if !w.used[exclude.text] && !e.exists(exclude.text) {
			return remedy.Add(fmt.Errorf("%s: exclude: %q matches nothing", exclude.at, exclude.text), fmt.Sprintf("patterns start from %s", e.Root))
		}
	}
	slices.SortFunc(e.Folders, func(a, b *Folder) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

func (w walker) visit(folder Folder) error {
	for _, exclude := range w.described.excludes {
		if matches(exclude.text, folder.Name) {
			w.used[exclude.text], folder.excludedBy = true, exclude.at
		}
	}
	counts := folder.skippedBy == "" && folder.excludedBy == "" && w.InScope(folder.Name)
	entries, err := os.ReadDir(folder.Dir)
	if err != nil && counts {
		return remedy.Add(fmt.Errorf("cannot look for units: %w", err), fmt.Sprintf("make it readable, or exclude %q in %s", folder.Name, FileName))
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
	}
	if path.Base(folder.Name) == "modules" && has("modules.json") {
		return nil // the client's downloads, in a TF_DATA_DIR that is not hidden
	}
	if counts && folder.Name != "." && has(FileName) {
		return remedy.Add(fmt.Errorf("%s/%s describes an estate of its own", folder.Name, FileName), fmt.Sprintf("give that folder as --dir, or exclude it in a %s here", FileName))
	}
	if counts && !w.options.Only && (has("terragrunt.hcl") || has("terragrunt.hcl.json") || has("terragrunt.stack.hcl")) {
		w.Terragrunt = append(w.Terragrunt, folder.Name)
	}
	if w.namedByChdir(folder.Name) || w.holdsConfiguration(folder.Dir, entries) {
		found := folder
		found.locked = has(lockfile.Name)
		found.hasTests = has("tests") || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.Contains(entry.Name(), "test.") })
		w.Folders, w.byName[found.Name] = append(w.Folders, &found), &found
	}
	if w.options.Only && len(w.described.units) == 0 && folder.Name == w.Scope {
		return nil
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		below := folder
		below.Name, below.Dir = path.Join(folder.Name, entry.Name()), filepath.Join(folder.Dir, entry.Name())
		switch hidden := strings.HasPrefix(entry.Name(), "."); {
		case Within(w.Scope, below.Name): // the user asked for it, or for one inside it
		case hidden && !w.namedByPattern(below.Name):
			continue
		case hidden || slices.Contains([]string{"examples", "test", "tests", "fixtures", "templates"}, entry.Name()):
			below.skippedBy, below.testFolder = entry.Name(), ""
			if entry.Name() == "test" && folder.skippedBy == "" {
				below.testFolder = below.Name
			}
		}
		if err := w.visit(below); err != nil {
			return err
		}
	}
	return nil
}

// holdsConfiguration asks for a folder's dialect only if it has .tofu files and no others.
func (w walker) holdsConfiguration(dir string, entries []fs.DirEntry) bool {
	hasFileOf := func(dialect tfconfig.Dialect) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !entry.IsDir() && dialect.IsConfigFile(entry.Name()) })
	}
	return hasFileOf(tfconfig.Dialect{}) || hasFileOf(tfconfig.Dialect{OpenTofu: true}) && hasFileOf(w.options.Dialect(dir))
}

// namedByPattern reports whether a unit block leads into a hidden folder by naming
// its dot, as a shell's patterns must.
func (w walker) namedByPattern(name string) bool {
	depth := strings.Count(name, "/") + 1
	return slices.ContainsFunc(w.hidden, func(pattern string) bool {
		parts := strings.Split(pattern, "/")
		return len(parts) >= depth && strings.HasPrefix(parts[depth-1], ".") && matches(path.Join(parts[:depth]...), name)
	})
}

func (e *Estate) namedByChdir(name string) bool { return e.options.Only && name == e.Scope }
