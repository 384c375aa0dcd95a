package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

// The client's mirror layout has a folder HOST/NAMESPACE/TYPE for each
// provider. In it are zip files, with the JSON of the network mirror protocol
// beside them, or else unpacked packages in VERSION/OS_ARCH.

// versionIndex is index.json.
type versionIndex struct {
	Versions map[string]struct{} `json:"versions"`
}

// archiveIndex is VERSION.json. Its archives are by platform.
type archiveIndex struct {
	Archives map[string]listedArchive `json:"archives"`
}

type listedArchive struct {
	Hashes []registry.Hash `json:"hashes"`
	URL    string          `json:"url"`
}

func providerFolder(root string, provider tfaddr.Provider) string {
	return filepath.Join(root, provider.Hostname.ForDisplay(), provider.Namespace, provider.Type)
}

// readIndex leaves index as it is if there is no such file.
func readIndex[T versionIndex | archiveIndex](path string, index *T) error {
	text, err := userfile.ReadText(path, userfile.Record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := userfile.DecodeJSON(text, index); err != nil {
		return remedy.Add(fmt.Errorf("%s is not a mirror's index: %w", path, err), "mend or remove it")
	}
	return nil
}

func writeIndex[T versionIndex | archiveIndex](path string, index T) error {
	text, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text, 0o644)
}

// listArchive adds a package whose zip is in dir to its version's index there.
func listArchive(dir string, pkg registry.Package, hash registry.Hash) error {
	path, index := filepath.Join(dir, pkg.Version.String()+".json"), archiveIndex{}
	if err := readIndex(path, &index); err != nil {
		return err
	}
	if index.Archives == nil {
		index.Archives = map[string]listedArchive{}
	}
	index.Archives[pkg.Platform.String()] = listedArchive{[]registry.Hash{hash}, pkg.ArchiveName()}
	return writeIndex(path, index)
}

// listVersions adds to the index of the provider in dir.
func listVersions(dir string, versions map[string]struct{}) error {
	path, index := filepath.Join(dir, "index.json"), versionIndex{}
	if err := readIndex(path, &index); err != nil {
		return err
	}
	maps.Copy(versions, index.Versions)
	return writeIndex(path, versionIndex{versions})
}
