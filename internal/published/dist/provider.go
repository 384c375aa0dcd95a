// Package dist reads what a publisher has on the disk, a provider's release or a module's
// folder, and writes it as the body of an upload.
package dist

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"mime/multipart"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

// projectManifest is the manifest's name in a provider's repository. goreleaser gives
// it the release's name in SHA256SUMS, but does not copy it into dist.
const projectManifest = "terraform-registry-manifest.json"

// Release is a provider's release, whose signature has been checked.
type Release struct {
	// Zips are the names of its archives.
	Zips []string

	dir      string
	key      string
	small    map[string][]byte
	boundary string
}

// ReadRelease finds one version's files in a folder, and passes over all else in it.
func ReadRelease(dir, keyFile string, name published.Name, version published.Version) (*Release, error) {
	names := published.FilesOf(name, version)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("cannot read %s: %w", dir, userfile.Cause(err)), "name the folder that has the release's zip files")
	}
	sums, err := userfile.ReadRegular(filepath.Join(dir, names.Sums()), userfile.Settings)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noSums(dir, names.Sums(), entries)
	} else if err != nil {
		return nil, err
	}
	signature, err := userfile.ReadRegular(filepath.Join(dir, names.Signature()), userfile.Settings)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, remedy.Add(fmt.Errorf("%s has no %s, and clients install only what is signed", dir, names.Signature()), "make it with gpg --detach-sign "+names.Sums())
	} else if err != nil {
		return nil, err
	}
	key, err := userfile.Read(keyFile, userfile.Settings)
	if err != nil {
		return nil, fmt.Errorf("--key: %w", err)
	}
	// The server checks all this too. Checking here keeps a private key from being sent.
	signing, err := published.NewSigning(sums, signature, key)
	if err != nil {
		return nil, fmt.Errorf("%s, with --key %s: %w", filepath.Join(dir, names.Signature()), keyFile, err)
	}
	digests, err := published.ParseSums(sums)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", dir, err)
	}
	r := &Release{
		dir: dir, key: signing.Key, boundary: multipart.NewWriter(nil).Boundary(),
		small: map[string][]byte{names.Sums(): sums, names.Signature(): signing.Signature},
	}
	for _, entry := range entries {
		if _, isZip := names.PlatformOf(entry.Name()); isZip {
			r.Zips = append(r.Zips, entry.Name())
		}
	}
	for _, file := range slices.Sorted(maps.Keys(digests)) {
		if _, isZip := names.PlatformOf(file); isZip && !slices.Contains(r.Zips, file) {
			return nil, remedy.Add(fmt.Errorf("%s is in SHA256SUMS, but not in %s", file, dir), "publish every platform at once, since none can be added later")
		}
	}

	manifest, err := userfile.ReadRegular(filepath.Join(dir, names.Manifest()), userfile.Settings)
	if err == nil {
		r.small[names.Manifest()] = manifest
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, folder := range []string{dir, filepath.Join(dir, ".."), "."} {
		manifest, err := userfile.ReadRegular(filepath.Join(folder, projectManifest), userfile.Settings)
		if err == nil && r.small[names.Manifest()] == nil && sha256.Sum256(manifest) == digests[names.Manifest()] {
			r.small[names.Manifest()] = manifest
		}
	}
	return r, nil
}

func noSums(dir, wanted string, entries []fs.DirEntry) error {
	problem := fmt.Errorf("%s has no %s", dir, wanted)
	if i := slices.IndexFunc(entries, func(entry fs.DirEntry) bool { return strings.HasSuffix(entry.Name(), "SHA256SUMS") }); i >= 0 {
		return remedy.Add(fmt.Errorf("%w, but it has %q", problem, entries[i].Name()), "check the provider's name and version")
	}
	return remedy.Add(problem, "name the folder that goreleaser wrote, which is dist by default")
}

// ContentType is that of what Write writes.
func (r *Release) ContentType() string { return "multipart/form-data; boundary=" + r.boundary }

// Write writes the release as a form, holding no archive in memory.
func (r *Release) Write(w io.Writer) error {
	form := multipart.NewWriter(w)
	if err := cmp.Or(form.SetBoundary(r.boundary), form.WriteField("key", r.key)); err != nil {
		return err
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(r.small)), r.Zips) {
		part, err := form.CreateFormFile("file", name)
		if err != nil {
			return err
		}
		if content, ok := r.small[name]; ok {
			_, err = part.Write(content)
		} else {
			err = copyFile(part, filepath.Join(r.dir, name))
		}
		if err != nil {
			return err
		}
	}
	return form.Close()
}

func copyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}
