package detect

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// inputFile is a file of settings that may be meant for -backend-config or -var-file.
type inputFile struct {
	// name is its path from the estate's root.
	name string
	// anchor is the nearest folder above it that is a unit or holds one. The file is for units there.
	anchor string
	// below is its path from the anchor.
	below string
	// sets names the settings or variables in it, sorted.
	sets []string
	// mentions holds the words of below that are the name of some unit's folder, or of one above it.
	mentions []string
}

func (f *inputFile) isVarFile() bool {
	return strings.HasSuffix(strings.TrimSuffix(f.name, ".json"), ".tfvars")
}

// isAutomatic reports whether the client loads the file by itself, if it is in the unit's folder.
func (f *inputFile) isAutomatic() bool {
	return !strings.Contains(f.below, "/") && tfconfig.IsAutomaticVarFile(f.below)
}

func (f *inputFile) setsAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(f.sets, name) })
}

// inputFiles are an estate's files of settings, and of other data.
type inputFiles struct {
	byAnchor map[string][]*inputFile
	// unitsAt counts the units at or below each folder.
	unitsAt map[string]int
	// data holds the paths of JSON and YAML files, by their name without its extension.
	data map[string][]string
}

var (
	settingsExtensions = []string{".tfvars", ".tfbackend", ".backend", ".hcl", ".conf", ".config", ".cfg"}
	dataExtensions     = []string{".json", ".yaml", ".yml"}
	// sampleWords mark a file or a folder that is only there to be copied, or to be tested with.
	sampleWords = []string{"example", "examples", "sample", "samples", "template", "templates", "fixtures", "tests", "testdata", "dist"}
)

// findInputFiles reads the files of settings below an estate's root, except those of modules.
func findInputFiles(e *estate.Estate, units []*estate.Unit) (inputFiles, error) {
	found := inputFiles{byAnchor: map[string][]*inputFile{}, unitsAt: map[string]int{}, data: map[string][]string{}}
	isUnit, folderNames, foreign := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, unit := range units {
		isUnit[unit.Name] = true
		for _, folder := range foldersUpFrom(unit.Name) {
			found.unitsAt[folder]++
			folderNames[path.Base(folder)] = true
		}
	}
	// A folder of environments may hold a stray .tf file that the units link to, so of a
	// folder that is no unit only its own files are passed over.
	isModule := map[string]bool{}
	for _, folder := range e.Folders {
		foreign[folder.Name] = folder.Unit != nil && !isUnit[folder.Name]
		isModule[folder.Name] = folder.Unit == nil && found.unitsAt[folder.Name] == 0
	}
	err := filepath.WalkDir(e.Root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == e.Root {
			return nil // a folder that cannot be read is one that finding the units has let pass
		}
		relative, err := filepath.Rel(e.Root, file)
		name, extension := filepath.ToSlash(relative), path.Ext(entry.Name())
		ignored := strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(entry.Name(), "modules") || foreign[name] || hasAnyWord(entry.Name(), sampleWords)
		switch {
		case entry.IsDir() && ignored && found.unitsAt[name] == 0:
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || entry.Name() == estate.FileName || entry.Name() == modulelock.Name:
		case slices.Contains(settingsExtensions, path.Ext(strings.TrimSuffix(name, ".json"))):
			if !ignored && !isModule[path.Dir(name)] {
				found.add(name, file, isUnit, folderNames)
			}
		case slices.Contains(dataExtensions, extension):
			stem := strings.TrimSuffix(entry.Name(), extension)
			found.data[stem] = append(found.data[stem], name)
		}
		return err
	})
	return found, err
}

func (found inputFiles) add(name, file string, isUnit, folderNames map[string]bool) {
	keys, _ := parse(file).JustAttributes() // it complains of a block, and still returns the rest
	if keys["sops"] != nil {
		return // it is encrypted, and no use to a client as it is
	}
	folders := foldersUpFrom(path.Dir(name))
	at := slices.IndexFunc(folders, func(folder string) bool { return found.unitsAt[folder] > 0 })
	if at < 0 {
		return
	}
	f := &inputFile{name: name, anchor: folders[at], below: strings.TrimPrefix(name, folders[at]+"/"), sets: slices.Sorted(maps.Keys(keys))}
	if !isUnit[f.anchor] || found.unitsAt[f.anchor] > 1 {
		for _, phrase := range phrases(f.below) {
			if folderNames[phrase] && !isFiller(phrase) {
				f.mentions = append(f.mentions, phrase)
			}
		}
	}
	found.byAnchor[f.anchor] = append(found.byAnchor[f.anchor], f)
}

// foldersUpFrom returns a folder, and each above it up to the root.
func foldersUpFrom(name string) (folders []string) {
	for ; name != "."; name = path.Dir(name) {
		folders = append(folders, name)
	}
	return append(folders, ".")
}

// candidate is a file that may be meant for one unit.
type candidate struct {
	*inputFile
	// start names the anchor, and rest the way from there, as that unit's blocks would.
	start, rest template
	// shared is set if other units can have the same file.
	shared bool
}

func (c candidate) template() template { return c.start + c.rest }

// candidates returns the files that may be meant for a unit: those in its folder, and those
// in or beside the folders above it that do not name another unit. The farthest come first.
func (found inputFiles) candidates(unit *estate.Unit, isUnit func(name string) bool) (all []candidate) {
	own := strings.Split(unit.Name, "/")
	for _, anchor := range slices.Backward(foldersUpFrom(unit.Name)) {
		for _, f := range found.byAnchor[anchor] {
			// A longer name that it mentions, like "app-db", has the shorter "app" inside it.
			namesAnother := slices.ContainsFunc(f.mentions, func(phrase string) bool {
				return !slices.ContainsFunc(f.mentions, func(mine string) bool { return slices.Contains(own, mine) && strings.Contains(mine, phrase) })
			})
			c := candidate{inputFile: f, rest: abstract(f.below, unit.Name)}
			switch addressed := c.rest != template(f.below); {
			case anchor == unit.Name && (len(f.mentions) == 0 || !namesAnother):
				c.start = field("path") + "/"
			case namesAnother || isUnit(anchor) && !addressed:
				continue
			case anchor == ".":
			case anchor == path.Dir(unit.Name):
				c.start = field("path") + "/../"
			default:
				c.start = template(anchor + "/")
			}
			c.shared = anchor != unit.Name && found.unitsAt[anchor] > 1 && !c.rest.has("name") && !c.rest.has("path")
			all = append(all, c)
		}
	}
	return all
}
