package published

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tfcache/tfcache/registry"
)

// Record is all that is stored about a version, beside its archives. It never changes.
type Record struct {
	Name
	Version   Version   `json:"version"`
	Published time.Time `json:"published"`
	// Publisher is the caller's name, on a server that has tokens.
	Publisher string `json:"publisher,omitempty"`
	// Content is the same for two uploads of the same bytes, and for no others.
	Content  registry.Digest `json:"content"`
	Archives []Archive       `json:"archives"`

	Signing
	Docs
}

// Archive is a provider's zip for one platform, or a module's tar.gz.
type Archive struct {
	Platform registry.Platform `json:"platform,omitzero"`
	Digest   registry.Digest   `json:"sha256"`
	Size     int64             `json:"size"`
}

// Signing is what a client needs to verify a provider.
type Signing struct {
	Protocols []string `json:"protocols,omitempty"`
	Sums      []byte   `json:"sums,omitempty"`
	Signature []byte   `json:"signature,omitempty"`
	// Signer is the id of Key, which is in ASCII armor.
	Signer string `json:"signer,omitempty"`
	Key    string `json:"key,omitempty"`
}

// Docs is what a module says of itself. All of it is the publisher's text.
type Docs struct {
	Readme  string   `json:"readme,omitempty"`
	Inputs  []Input  `json:"inputs,omitempty"`
	Outputs []Output `json:"outputs,omitempty"`
}

// Input is a module's variable.
type Input struct {
	Name        string `json:"name"`
	Type        string `json:"type,omitempty"`
	Description string `json:"description,omitempty"`
	// Default is JSON text. A sensitive variable's is left out.
	Default   string `json:"default,omitempty"`
	Required  bool   `json:"required"`
	Sensitive bool   `json:"sensitive,omitempty"`
}

// Output is a module's output.
type Output struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Sensitive   bool   `json:"sensitive,omitempty"`
}

// Withdrawal says why a version has left the lists.
type Withdrawal struct {
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at"`
	By     string    `json:"by,omitempty"`
}

// Summary is what lists say of a version.
type Summary struct {
	Version   Version             `json:"version"`
	Published time.Time           `json:"published"`
	Publisher string              `json:"publisher,omitempty"`
	Size      int64               `json:"size"`
	Platforms []registry.Platform `json:"platforms,omitempty"`
	Protocols []string            `json:"protocols,omitempty"`
	Signer    string              `json:"signer,omitempty"`
	Withdrawn bool                `json:"withdrawn,omitempty"`
	Reason    string              `json:"reason,omitempty"`
}

// Summary describes the version. withdrawal is nil unless it is withdrawn.
func (r *Record) Summary(withdrawal *Withdrawal) Summary {
	summary := Summary{Version: r.Version, Published: r.Published, Publisher: r.Publisher, Protocols: r.Protocols, Signer: r.Signer}
	for _, archive := range r.Archives {
		summary.Size += archive.Size
		if r.Kind == Provider {
			summary.Platforms = append(summary.Platforms, archive.Platform)
		}
	}
	if withdrawal != nil {
		summary.Withdrawn, summary.Reason = true, withdrawal.Reason
	}
	return summary
}

func (r *Record) String() string { return fmt.Sprintf("%s %s", r.Name, r.Version) }

// ArchiveFor returns a provider's archive for a platform, or with the zero platform a module's.
func (r *Record) ArchiveFor(platform registry.Platform) (Archive, error) {
	for _, archive := range r.Archives {
		if archive.Platform == platform {
			return archive, nil
		}
	}
	return Archive{}, fmt.Errorf("a package for %s was %w in %s", platform, registry.ErrNotFound, r)
}

// storedRecord is a record with a checksum of its own. Without one, damage that left
// valid JSON would pass for the version: into a backup, and past a restore.
type storedRecord struct {
	Record
	Checksum registry.Digest `json:"checksum"`
}

// checksumOf covers every other field of a stored record, even a later release's,
// whatever their order and the space between them.
func checksumOf(raw []byte) (registry.Digest, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return registry.Digest{}, err
	}
	delete(fields, "checksum")
	compact, err := json.Marshal(fields)
	return sha256.Sum256(compact), err
}

// Encode returns the record as it is stored.
func (r *Record) Encode() ([]byte, error) {
	raw, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	checksum, err := checksumOf(raw)
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedRecord{*r, checksum})
}

// ParseRecord undoes [Record.Encode], and checks that the record names a version that can be stored.
func ParseRecord(raw []byte) (*Record, error) {
	var stored storedRecord
	if err := json.Unmarshal(raw, &stored); err != nil {
		return nil, fmt.Errorf("the record cannot be read: %w", err)
	}
	if checksum, err := checksumOf(raw); err != nil || checksum != stored.Checksum {
		return nil, errors.New("the record does not have its checksum")
	}
	record := stored.Record
	name, err := ParseName(record.Kind, record.Address)
	if err != nil || name != record.Name || !record.Version.valid() || len(record.Archives) == 0 {
		return nil, errors.New("the record lacks a valid name, version or archive")
	}
	return &record, nil
}
