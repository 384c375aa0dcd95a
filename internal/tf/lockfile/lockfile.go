// Package lockfile reads and writes .terraform.lock.hcl, and the version
// constraints in it, exactly as the clients do.
package lockfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/hashicorp/hcl/v2/hclwrite"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

// Name is the lock file's name in a unit's folder.
const Name = ".terraform.lock.hcl"

// File is the content of a lock file.
type File map[tfaddr.Provider]Entry

// Entry is one provider's block.
type Entry struct {
	Version     versions.Version
	Constraints Constraints
	// Hashes is a set: order and repeats make no difference.
	Hashes []registry.Hash
}

// Read returns the lock file in dir and its bytes. With no such file, the File
// is empty and the bytes are nil.
func Read(dir string) (File, []byte, error) {
	path := filepath.Join(dir, Name)
	raw, err := userfile.ReadRegular(path, userfile.LockFile)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := Parse(path, raw)
	return file, raw, err
}

// Checkable returns the hashes of the schemes that clients know. When a client
// installs a package it ignores the others, and drops them from the entry.
func (e Entry) Checkable() []registry.Hash {
	return slices.DeleteFunc(slices.Clone(e.Hashes), func(h registry.Hash) bool {
		return !h.OfTree() && !strings.HasPrefix(string(h), "zh:")
	})
}

func (e Entry) hashSet() []registry.Hash {
	return slices.Compact(slices.Sorted(slices.Values(e.Hashes)))
}

// Providers returns the locked providers in the file's order.
func (f File) Providers() []tfaddr.Provider {
	return slices.SortedFunc(maps.Keys(f), CompareProviders)
}

// Inherited reports whether OpenTofu takes this provider, in a lock file that
// Terraform wrote, for its own build of the same one.
func Inherited(provider tfaddr.Provider) bool {
	return provider.Hostname == registry.TerraformHost && provider.Namespace == "hashicorp"
}

// CompareProviders orders addresses by host, namespace and type.
func CompareProviders(a, b tfaddr.Provider) int {
	switch {
	case a == b:
		return 0
	case a.LessThan(b):
		return -1
	default:
		return 1
	}
}

// Has reports whether the provider is locked.
func (f File) Has(provider tfaddr.Provider) bool {
	_, locked := f[provider]
	return locked
}

// EntryFor returns the entry that locks a package's version, or else one with no hashes.
func (f File) EntryFor(pkg registry.Package) (_ Entry, locked bool) {
	if entry, ok := f[pkg.Provider]; ok && entry.Version == pkg.Version {
		return entry, true
	}
	return Entry{Version: pkg.Version}, false
}

// Same reports whether both lock the same providers alike.
func (f File) Same(other File) bool { return maps.EqualFunc(f, other, Entry.Same) }

// Same ignores constraints, as init never rewrites a file for their sake.
func (e Entry) Same(other Entry) bool {
	return e.Version == other.Version && slices.Equal(e.hashSet(), other.hashSet())
}

// Bytes returns the file as OpenTofu, or else Terraform, writes it. The two
// differ in the header alone.
func (f File) Bytes(openTofu bool) []byte {
	program := "terraform"
	if openTofu {
		program = "tofu"
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "# This file is maintained automatically by \"%s init\".\n", program)
	out.WriteString("# Manual edits may be lost in future updates.\n")
	for _, provider := range f.Providers() {
		entry := f[provider]
		fmt.Fprintf(&out, "\nprovider %s {\n", quote(provider.String()))
		if constraints := entry.Constraints.String(); constraints != "" {
			fmt.Fprintf(&out, "  version     = %s\n  constraints = %s\n", quote(entry.Version.String()), quote(constraints))
		} else {
			fmt.Fprintf(&out, "  version = %s\n", quote(entry.Version.String()))
		}
		if len(entry.Hashes) > 0 {
			out.WriteString("  hashes = [\n")
			for _, hash := range entry.hashSet() {
				fmt.Fprintf(&out, "    %s,\n", quote(string(hash)))
			}
			out.WriteString("  ]\n")
		}
		out.WriteString("}\n")
	}
	return out.Bytes()
}

func quote(text string) []byte { return hclwrite.TokensForValue(cty.StringVal(text)).Bytes() }
