package changes

import (
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// within reports whether a clean path is a folder, or is below it.
func within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(folder[len(folder)-1]))
}

// upFrom yields a path, and then each folder above it.
func upFrom(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := path; yield(at) && at != filepath.Dir(at); {
			at = filepath.Dir(at)
		}
	}
}

// route is the way that the system takes to a path.
type route struct {
	// links are those that it follows. A change to any of them leads elsewhere.
	links []string
	// end has no link in it, and need not exist.
	end string
}

// routes remembers each path's route.
type routes map[string]route

func (r routes) to(path string) route {
	if known, ok := r[path]; ok {
		return known
	}
	r[path] = route{end: path} // for a link that leads to itself
	if dir := filepath.Dir(path); dir != path {
		r[path] = r.step(r.to(dir), filepath.Base(path))
	}
	return r[path]
}

// step goes on from a folder to one of its entries.
func (r routes) step(from route, name string) route {
	path := filepath.Join(from.end, name)
	target, err := os.Readlink(path)
	if err != nil {
		return route{from.links, path}
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(from.end, target)
	}
	rest := r.to(filepath.Clean(target))
	return route{slices.Concat(from.links, []string{path}, rest.links), rest.end}
}

// linksIn lists the links in a folder and in those below it, apart from hidden ones and those that skip picks.
func linksIn(dir string, skip func(dir string) bool) (links []string) {
	entries, _ := os.ReadDir(dir) // a file, or a folder that is gone, has no links
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case entry.Type()&fs.ModeSymlink != 0:
			links = append(links, path)
		case entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && !skip(path):
			links = append(links, linksIn(path, skip)...)
		}
	}
	return links
}
