package modules

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/datadir"
)

// manifest is a unit's modules.json.
type manifest struct {
	data    datadir.Dir
	records map[string]datadir.ModuleRecord
	// callers has the keys that had records below them in the file.
	callers map[string]bool
	// stale is set while the file has records that were dropped here.
	stale bool
}

func readManifest(dataDir string) (*manifest, error) {
	records, err := datadir.Dir(dataDir).ReadManifest()
	if err != nil {
		return nil, err
	}
	records[""] = datadir.ModuleRecord{Dir: "."}
	callers := map[string]bool{}
	for key := range records {
		for dot := strings.LastIndex(key, "."); dot > 0; dot = strings.LastIndex(key[:dot], ".") {
			callers[key[:dot]] = true
		}
	}
	return &manifest{data: datadir.Dir(dataDir), records: records, callers: callers}, nil
}

// drop forgets a module and, with below, the modules that it calls.
func (m *manifest) drop(key string, below bool) {
	before := len(m.records)
	delete(m.records, key)
	if below && m.callers[key] {
		maps.DeleteFunc(m.records, func(other string, _ datadir.ModuleRecord) bool { return strings.HasPrefix(other, key+".") })
	}
	m.stale = m.stale || len(m.records) < before
}

// saveIfStale writes the file if it has dropped records. The client trusts a record
// without looking at the files, so the record must go before they do.
func (m *manifest) saveIfStale() error {
	if !m.stale {
		return nil
	}
	return m.save()
}

// save writes the bytes that the client would.
func (m *manifest) save() error {
	m.stale = false
	return m.data.WriteManifest(m.records)
}

// maxLinks is how many links one path may lead through.
const maxLinks = 255

// withoutLinks is [filepath.EvalSymlinks] as a process in root would see it. The
// client records that, and it stays relative unless a link's target is absolute.
func withoutLinks(root, path string) (string, error) {
	if filepath.IsAbs(path) {
		return filepath.EvalSymlinks(path)
	}
	done, rest := ".", strings.Split(path, string(filepath.Separator))
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(filepath.Join(root, next))
		if err != nil {
			return "", err
		}
		if info.Mode()&os.ModeSymlink == 0 {
			done = next
			continue
		}
		target, err := os.Readlink(filepath.Join(root, next))
		if err != nil {
			return "", err
		}
		links++
		if links > maxLinks {
			return "", &os.PathError{Op: "following links in", Path: path, Err: os.ErrInvalid}
		}
		rest = append(strings.Split(filepath.FromSlash(target), string(filepath.Separator)), rest...)
		if filepath.IsAbs(target) {
			return filepath.EvalSymlinks(strings.Join(rest, string(filepath.Separator)))
		}
	}
	return done, nil
}
