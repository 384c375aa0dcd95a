package serverapi

import (
	"time"

	"github.com/tfcache/tfcache/registry"
)

// JobRequest asks for each provider on each platform.
type JobRequest struct {
	Providers []Want              `json:"providers"`
	Platforms []registry.Platform `json:"platforms"`
}

// Want names the newest version of a provider that meets a constraint.
type Want struct {
	// Address is "host/namespace/type".
	Address string `json:"address"`
	// Version is an exact version or a constraint. Empty means the newest release.
	Version string `json:"version,omitempty"`
	// Hashes are a lock file's. They choose among the builds of a republished version.
	Hashes []registry.Hash `json:"hashes,omitempty"`
}

// State is how far a job or one of its items has come.
type State string

// A job has failed if any item has, and is running until all have ended.
const (
	Running State = "running"
	Done    State = "done"
	Failed  State = "failed"
)

// Job is a server's work on one request.
type Job struct {
	ID      string    `json:"id"`
	State   State     `json:"state"`
	Updated time.Time `json:"updated"`
	Items   []Item    `json:"items"`
}

// Item is one wanted provider on one platform.
type Item struct {
	Want
	Platform registry.Platform `json:"platform"`
	State    State             `json:"state"`
	// Chosen is the version that met the constraint, once that is known.
	Chosen string `json:"chosen,omitempty"`
	Size   int64  `json:"size,omitempty"`
	Error  string `json:"error,omitempty"`
}
