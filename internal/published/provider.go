package published

import (
	"archive/zip"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// The limits of a provider's upload, which docs/publishing.md states.
const (
	MaxProviderUpload = 8 << 30
	maxPlatforms      = 64
	maxSmallFile      = 1 << 20
)

// ReleaseFiles names the files of a provider's release, as goreleaser does.
type ReleaseFiles struct{ stem string }

// FilesOf names the files of one version of a provider.
func FilesOf(name Name, version Version) ReleaseFiles {
	return ReleaseFiles{fmt.Sprintf("terraform-provider-%s_%s_", path.Base(name.Address), version)}
}

// Sums is the name of the list of checksums.
func (f ReleaseFiles) Sums() string { return f.stem + "SHA256SUMS" }

// Signature is the name of that list's signature.
func (f ReleaseFiles) Signature() string { return f.Sums() + ".sig" }

// Manifest is the name of the file that says which plugin protocols the provider speaks.
func (f ReleaseFiles) Manifest() string { return f.stem + "manifest.json" }

// Zip is the name of one platform's archive.
func (f ReleaseFiles) Zip(platform registry.Platform) string {
	return f.stem + platform.String() + ".zip"
}

// PlatformOf undoes [ReleaseFiles.Zip].
func (f ReleaseFiles) PlatformOf(file string) (registry.Platform, bool) {
	platform, err := registry.ParsePlatform(strings.TrimSuffix(strings.TrimPrefix(file, f.stem), ".zip"))
	return platform, err == nil && f.Zip(platform) == file
}

// ParseSums returns the digest of each file that a list of checksums names. It refuses
// any line that would keep clients from recording every platform in a lock file.
func ParseSums(sums []byte) (map[string]registry.Digest, error) {
	digests, number := map[string]registry.Digest{}, 0
	for line := range strings.Lines(string(sums)) {
		number++
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		digest, err := registry.ParseDigest(fields[0])
		if err != nil || len(fields) != 2 || strings.HasPrefix(fields[1], "*") {
			return nil, remedy.Add(fmt.Errorf("line %d of SHA256SUMS is not a checksum, two spaces and a file's name", number),
				"write the file with sha256sum, as plain text with no byte order mark, and sign it again")
		}
		if _, twice := digests[fields[1]]; twice {
			return nil, fmt.Errorf("SHA256SUMS names %q twice", fields[1])
		}
		digests[fields[1]] = digest
	}
	return digests, nil
}

// ProviderUpload gathers the files of a provider's release, in any order.
type ProviderUpload struct {
	store *Store
	names ReleaseFiles
	draft Draft
	key   []byte
	small map[string][]byte
	zips  map[registry.Platform]staging.File
}

// NewProviderUpload begins an upload. Call Discard when done with it and its draft.
func (s *Store) NewProviderUpload(name Name, version Version) *ProviderUpload {
	return &ProviderUpload{
		store: s, names: FilesOf(name, version), small: map[string][]byte{}, zips: map[registry.Platform]staging.File{},
		draft: Draft{&Record{Name: name, Version: version}, map[registry.Digest]staging.File{}},
	}
}

// Discard removes what is left of the staged files.
func (u *ProviderUpload) Discard() {
	for _, file := range u.zips {
		file.Discard()
	}
}

// AddKey takes the signer's public key.
func (u *ProviderUpload) AddKey(content io.Reader) (err error) {
	u.key, err = readSmall("the key", content)
	return err
}

// AddFile takes one of the [ReleaseFiles]. An archive goes to the disk as it arrives.
func (u *ProviderUpload) AddFile(name string, content io.Reader) error {
	platform, isZip := u.names.PlatformOf(name)
	_, hasZip := u.zips[platform]
	_, hasSmall := u.small[name]
	switch {
	case isZip && hasZip, hasSmall:
		return InvalidError{fmt.Errorf("the upload has %s twice", name)}
	case isZip && len(u.zips) == maxPlatforms:
		return fmt.Errorf("the upload is %w: the limit is %d platforms", registry.ErrTooLarge, maxPlatforms)
	case isZip:
		file, err := u.store.stage(content)
		u.zips[platform] = file
		return err
	case name != u.names.Sums() && name != u.names.Signature() && name != u.names.Manifest():
		return InvalidError{remedy.Add(fmt.Errorf("%q is not a file of %s", name, u.draft.Record),
			fmt.Sprintf("send only %[1]sOS_ARCH.zip, %[1]sSHA256SUMS, its .sig, and %[1]smanifest.json", u.names.stem))}
	}
	raw, err := readSmall(name, content)
	u.small[name] = raw
	return err
}

func readSmall(what string, content io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(content, maxSmallFile+1))
	if len(raw) > maxSmallFile {
		return nil, fmt.Errorf("%s is %w: the limit is %s", what, registry.ErrTooLarge, quantity.Size(maxSmallFile))
	}
	return raw, err
}

// Finish checks the release as a client would, and also that it is whole.
func (u *ProviderUpload) Finish() (Draft, error) {
	err := u.check()
	if err != nil && !filesys.Failed(err) {
		err = InvalidError{err}
	}
	return u.draft, err
}

func (u *ProviderUpload) check() (err error) {
	record := u.draft.Record
	for _, name := range []string{u.names.Sums(), u.names.Signature()} {
		if len(u.small[name]) == 0 {
			return fmt.Errorf("the upload lacks %s", name)
		}
	}
	if record.Signing, err = NewSigning(u.small[u.names.Sums()], u.small[u.names.Signature()], u.key); err != nil {
		return err
	}
	digests, err := ParseSums(record.Sums)
	if err != nil {
		return err
	}
	if record.Protocols, err = u.protocols(digests); err != nil {
		return err
	}
	for _, platform := range slices.SortedFunc(maps.Keys(u.zips), func(a, b registry.Platform) int { return cmp.Compare(a.String(), b.String()) }) {
		file := u.zips[platform]
		record.Archives, u.draft.files[file.Digest] = append(record.Archives, Archive{platform, file.Digest, file.Size}), file
	}
	record.Content = record.content()
	if err := record.checkProvider(); err != nil {
		return err
	}
	for _, archive := range record.Archives {
		if err := checkZip(u.zips[archive.Platform], path.Base(record.Address)); err != nil {
			return fmt.Errorf("%s: %w", u.names.Zip(archive.Platform), err)
		}
	}
	return nil
}

// content leaves out the signature, since signing the same files again gives another.
func (s Signing) content() registry.Digest {
	return sha256.Sum256(slices.Concat([]byte(s.Signer+"\n"), s.Sums))
}

// protocols reads the manifest. With none, the public registries assume protocol 5 too.
func (u *ProviderUpload) protocols(digests map[string]registry.Digest) ([]string, error) {
	name := u.names.Manifest()
	raw, sent := u.small[name]
	if !sent {
		return []string{"5.0"}, nil
	}
	if want, listed := digests[name]; listed && want != sha256.Sum256(raw) {
		return nil, mismatch(name, sha256.Sum256(raw), want)
	}
	var manifest struct {
		Metadata struct {
			Protocols []string `json:"protocol_versions"`
		} `json:"metadata"`
	}
	text, err := usertext.Decode(raw)
	if err == nil {
		err = userfile.DecodeJSON(text, &manifest)
	}
	if count := len(manifest.Metadata.Protocols); err == nil && (count == 0 || len(strings.Join(manifest.Metadata.Protocols, "")) > 64) {
		err = errors.New(`its metadata.protocol_versions must be a short list like ["6.0"]`)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", name, err)
	}
	return manifest.Metadata.Protocols, nil
}

func mismatch(file string, got, want registry.Digest) error {
	return remedy.Add(fmt.Errorf("%s has checksum %s, but SHA256SUMS gives %s", file, got, want), "build the release again")
}

// checkProvider checks that a record has exactly the archives that were signed, and that clients accept it.
func (r *Record) checkProvider() error {
	names := FilesOf(r.Name, r.Version)
	digests, err := ParseSums(r.Sums)
	if err != nil {
		return err
	}
	for _, file := range slices.Sorted(maps.Keys(digests)) {
		if platform, isZip := names.PlatformOf(file); isZip {
			if _, err := r.ArchiveFor(platform); err != nil {
				return remedy.Add(fmt.Errorf("%s is in SHA256SUMS, but is missing", file), "publish every platform at once, since none can be added later")
			}
		}
	}
	if len(r.Archives) == 0 {
		return fmt.Errorf("there is no archive named like %sOS_ARCH.zip", names.stem)
	}
	for _, archive := range r.Archives {
		file := names.Zip(archive.Platform)
		if want, listed := digests[file]; !listed {
			return remedy.Add(fmt.Errorf("SHA256SUMS has no checksum for %s", file), "build the release again")
		} else if want != archive.Digest {
			return mismatch(file, archive.Digest, want)
		}
	}
	// The platforms differ in nothing else that a client checks. This policy takes a key or a
	// signature that has expired since [NewSigning] took it, so that a backup never goes stale.
	verdict, err := r.Evidence(r.Archives[0]).Verify(registry.Policy{})
	if refusal, ok := errors.AsType[*registry.VerifyError](err); ok {
		return errors.New("clients would refuse it: " + refusal.Reason)
	}
	if err == nil && (verdict.Signer != r.Signer || r.Content != r.content()) {
		return errors.New("the record does not agree with its signature")
	}
	return err
}

// Evidence is what the provider registry protocol says of one archive. It names no real host.
func (r *Record) Evidence(archive Archive) registry.Evidence {
	type key struct {
		ID    string `json:"key_id"`
		Armor string `json:"ascii_armor"`
	}
	filename := FilesOf(r.Name, r.Version).Zip(archive.Platform)
	record, _ := json.Marshal(struct { // nothing in it can fail to encode
		Protocols []string         `json:"protocols"`
		OS        string           `json:"os"`
		Arch      string           `json:"arch"`
		Filename  string           `json:"filename"`
		Shasum    registry.Digest  `json:"shasum"`
		Keys      map[string][]key `json:"signing_keys"`
	}{r.Protocols, archive.Platform.OS, archive.Platform.Arch, filename, archive.Digest, map[string][]key{"gpg_public_keys": {{r.Signer, r.Key}}}})
	return registry.Evidence{
		Package:  registry.Package{Provider: r.ProviderAt(anyHost), Version: r.Version.Semantic(), Platform: archive.Platform},
		Filename: filename, Digest: archive.Digest, Record: record, Sums: r.Sums, Signature: r.Signature,
	}
}

// checkZip refuses an archive that no client could install, since it could never be replaced.
func checkZip(staged staging.File, providerType string) error {
	file, err := staged.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	archive, err := zip.NewReader(file, staged.Size)
	if err != nil {
		return err
	}
	program, found := "terraform-provider-"+providerType, false
	for _, entry := range archive.File {
		if slices.Contains(strings.FieldsFunc(entry.Name, func(r rune) bool { return r == '/' || r == '\\' }), "..") {
			return fmt.Errorf("entry %q leads out of the archive", entry.Name)
		}
		rest, named := strings.CutPrefix(path.Clean(entry.Name), program)
		found = found || named && !entry.FileInfo().IsDir() && !strings.Contains(rest, "/") && (rest == "" || rest[0] == '_' || rest[0] == '.')
	}
	if !found {
		return fmt.Errorf("it has no program named %s at its top", program)
	}
	return nil
}
