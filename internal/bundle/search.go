package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"github.com/klauspost/compress/zip"

	"github.com/tfcache/tfcache/registry"
)

// found is a package in a mirror folder.
type found struct {
	pkg    registry.Package
	path   string
	packed bool
	hashes []registry.Hash // those that the mirror lists, if it does
}

// searchLayout finds the packages below root. skipped names what looks like a
// package and is not in the layout.
func searchLayout(root string) (packages []found, skipped []string, err error) {
	var search func(dir string, parts []string) error
	search = func(dir string, parts []string) error {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		if len(parts) == 3 {
			parts[0] = svchost.ForDisplay(parts[0])
			if provider, err := registry.ParseProvider(strings.Join(parts, "/"), ""); err == nil {
				more, others, err := searchProvider(dir, provider, entries)
				packages, skipped = append(packages, more...), append(skipped, others...)
				return err
			}
			skipped = append(skipped, dir)
			return nil
		}
		for _, entry := range entries {
			switch path := filepath.Join(dir, entry.Name()); {
			case strings.HasPrefix(entry.Name(), "."):
			case isFolder(path):
				if err := search(path, append(slices.Clone(parts), entry.Name())); err != nil {
					return err
				}
			case isZipName(entry.Name()):
				skipped = append(skipped, path)
			}
		}
		return nil
	}
	err = search(root, nil)
	return packages, skipped, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isZipName(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".zip") }

// searchProvider takes a zip before an unpacked copy of the same package.
func searchProvider(dir string, provider tfaddr.Provider, entries []fs.DirEntry) (packages []found, skipped []string, err error) {
	seen, taken := map[registry.Package]bool{}, map[string]bool{}
	add := func(more ...found) {
		for _, f := range more {
			if !seen[f.pkg] {
				seen[f.pkg], taken[f.path], packages = true, true, append(packages, f)
			}
		}
	}
	for _, entry := range entries {
		if version, isIndex := strings.CutSuffix(entry.Name(), ".json"); isIndex {
			listed, err := listedIn(dir, provider, version)
			if err != nil {
				return nil, nil, err
			}
			add(listed...)
		}
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !isZipName(path) || taken[path] || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		rest := strings.TrimPrefix(strings.TrimSuffix(strings.ToLower(entry.Name()), ".zip"), "terraform-provider-"+provider.Type+"_")
		version, platform, _ := strings.Cut(rest, "_")
		if pkg, ok := parsePackage(provider, version, platform); ok {
			add(found{pkg: pkg, path: path, packed: true})
		} else {
			skipped = append(skipped, path)
		}
	}
	for _, entry := range entries {
		platforms, _ := os.ReadDir(filepath.Join(dir, entry.Name())) // a file has none
		for _, platform := range platforms {
			path := filepath.Join(dir, entry.Name(), platform.Name())
			if pkg, ok := parsePackage(provider, entry.Name(), platform.Name()); ok && isFolder(path) {
				add(found{pkg: pkg, path: path})
			} else if isFolder(path) {
				skipped = append(skipped, path)
			}
		}
	}
	return packages, skipped, nil
}

func parsePackage(provider tfaddr.Provider, versionText, platformText string) (registry.Package, bool) {
	version, badVersion := registry.ParseVersion(versionText)
	platform, badPlatform := registry.ParsePlatform(platformText)
	return registry.Package{Provider: provider, Version: version, Platform: platform}, badVersion == nil && badPlatform == nil
}

// listedIn reads VERSION.json. An archive whose URL leads out of the folder is
// sought in it under its usual name.
func listedIn(dir string, provider tfaddr.Provider, version string) (packages []found, err error) {
	if _, err := registry.ParseVersion(version); err != nil {
		return nil, nil // another kind of JSON file, such as index.json
	}
	var index archiveIndex
	if err := readIndex(filepath.Join(dir, version+".json"), &index); err != nil {
		return nil, err
	}
	for _, platform := range slices.Sorted(maps.Keys(index.Archives)) {
		pkg, ok := parsePackage(provider, version, platform)
		if !ok {
			continue
		}
		archive, name := index.Archives[platform], pkg.ArchiveName()
		if link, err := url.Parse(archive.URL); err == nil && !link.IsAbs() && filepath.IsLocal(link.Path) {
			name = link.Path
		}
		packages = append(packages, found{pkg, filepath.Join(dir, name), true, archive.Hashes})
	}
	return packages, nil
}

// zipFolder packs an unpacked package. The same files always give the same
// bytes, and with no entries for folders the zip has the folder's "h1:".
func zipFolder(ctx context.Context, w io.Writer, dir string) error {
	archive, files, empty := zip.NewWriter(w), os.DirFS(dir), true
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := fs.Stat(files, name)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file", name)
		}
		head := &zip.FileHeader{Name: name, Method: zip.Deflate}
		head.SetMode(0o644)
		if info.Mode()&0o100 != 0 {
			head.SetMode(0o755)
		}
		packed, err := archive.CreateHeader(head)
		if err != nil {
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		empty = false
		_, err = io.Copy(packed, cancellable{ctx, file})
		return err
	})
	if err == nil && empty {
		err = errors.New("the folder is empty")
	}
	return errors.Join(err, archive.Close())
}
