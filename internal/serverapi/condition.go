package serverapi

import (
	"time"

	"github.com/tfcache/tfcache/registry"
)

// Condition is the part of a server's status that says how it is doing.
type Condition struct {
	// Problems are whole sentences.
	Problems []string `json:"problems"`
	// Failures are the downloads of the last hour that have not succeeded since, newest first.
	Failures []Failure `json:"failures"`
	// HasBucket is false if what is published lives in the server's cache folder.
	HasBucket bool `json:"has_bucket"`
}

// Failure is a download of a provider or of a module that did not succeed.
type Failure struct {
	Provider string            `json:"provider,omitempty"`
	Module   string            `json:"module,omitempty"`
	Version  string            `json:"version"`
	Platform registry.Platform `json:"platform,omitzero"`
	At       time.Time         `json:"at"`
	Error    string            `json:"error"`
}

// Redirect says where a server with --redirect sends this caller. Both are empty without that flag.
type Redirect struct {
	// Bucket has only a scheme and a host.
	Bucket string `json:"bucket,omitempty"`
	// Error says why the server sends archives itself.
	Error string `json:"error,omitempty"`
}
