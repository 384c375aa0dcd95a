package clientrelease

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/opentofu/tofudl"
)

// IndexName is the name of HashiCorp's JSON for a product, and for each release.
const IndexName = "index.json"

// Index is HashiCorp's JSON for one release.
type Index struct {
	Name       string       `json:"name"`
	Version    string       `json:"version"`
	Sums       string       `json:"shasums"`
	Signature  string       `json:"shasums_signature"`
	Signatures []string     `json:"shasums_signatures"`
	Builds     []IndexBuild `json:"builds"`
}

// IndexBuild is one archive in an [Index].
type IndexBuild struct {
	Name     string `json:"name"`
	Version  string `json:"version"`
	OS       string `json:"os"`
	Arch     string `json:"arch"`
	Filename string `json:"filename"`
	URL      string `json:"url"`
}

// IndexOf describes a release of Terraform. Its URLs are HashiCorp's own, since
// hc-install and tenv both put their mirror's address in place of that site.
func IndexOf(r Release, archives []Archive) Index {
	index := Index{Name: string(r.Product), Version: r.Version.String(), Sums: r.SumsName(), Signature: r.SignatureName(), Signatures: []string{r.SignatureName()}}
	for _, a := range archives {
		index.Builds = append(index.Builds, IndexBuild{index.Name, index.Version, a.Platform.OS, a.Platform.Arch, a.Name(), r.file(a.Name()).URL.String()})
	}
	return index
}

// terraformList is HashiCorp's JSON for all releases.
type terraformList struct {
	Name     string           `json:"name"`
	Versions map[string]Index `json:"versions"`
}

// ByRelease groups archives, which are in the order of [Compare].
func ByRelease(archives []Archive) (groups [][]Archive) {
	for i, a := range archives {
		if i == 0 || a.Release != archives[i-1].Release {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], a)
	}
	return groups
}

// EncodeList writes a product's list of releases as its maker does. The archives
// are in the order of [Compare].
func EncodeList(product Product, archives []Archive) ([]byte, error) {
	if product == Terraform {
		list := terraformList{string(product), map[string]Index{}}
		for _, group := range ByRelease(archives) {
			list.Versions[group[0].Version.String()] = IndexOf(group[0].Release, group)
		}
		return json.Marshal(list)
	}
	list := tofudl.APIResponse{Versions: []tofudl.VersionWithArtifacts{}}
	for _, group := range slices.Backward(ByRelease(archives)) {
		r := group[0].Release
		entry := tofudl.VersionWithArtifacts{ID: tofudl.Version(r.Version.String()), Files: slices.Sorted(maps.Keys(new(Evidence).fields(r)))}
		for _, a := range group {
			entry.Files = append(entry.Files, a.Name())
		}
		if entry.ID.Validate() == nil { // tofudl panics on a list that has any other
			list.Versions = append(list.Versions, entry)
		}
	}
	return json.Marshal(list)
}

// parseList returns the archives that a maker's list names, in the order of [Compare].
func parseList(product Product, raw []byte) (archives []Archive, _ error) {
	names, err := namesInList(product, raw)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if a, ok := ParseArchive(name); ok && a.Product == product {
			archives = append(archives, a)
		}
	}
	slices.SortFunc(archives, Compare)
	return archives, nil
}

var errNoList = errors.New(`it has no "versions"`)

func namesInList(product Product, raw []byte) (names []string, err error) {
	if product == Terraform {
		var list terraformList
		if err = json.Unmarshal(raw, &list); err == nil && list.Versions == nil {
			err = errNoList
		}
		for _, index := range list.Versions {
			for _, build := range index.Builds {
				names = append(names, build.Filename)
			}
		}
		return names, err
	}
	var list tofudl.APIResponse
	if err = json.Unmarshal(raw, &list); err == nil && list.Versions == nil {
		err = errNoList
	}
	for _, version := range list.Versions {
		names = append(names, version.Files...)
	}
	return names, err
}
