// Package orchestrator runs OpenTofu or Terraform across many root modules
// ("units"), with every provider downloaded and unpacked once.
package orchestrator

import (
	"io"
	"net/url"

	"go.uber.org/zap"
)

// Options are the settings that all of this package's functions share. The
// zero value works on the current folder with the user's own cache and client.
type Options struct {
	// Dir is the folder whose units are worked on. Default: the current one.
	Dir string
	// CacheDir is the cache folder. Default: tfcache in the user's cache folder.
	CacheDir string
	// MaxSize bounds the cache folder in front of a bucket, in bytes. 0: no bound.
	MaxSize int64
	// Offline forbids every request: only what is cached is used.
	Offline bool
	// Server is a tfcache server to fetch from in place of the origins.
	Server *url.URL
	// ServerOnly makes an unreachable Server an error, not a reason to go to the origin.
	ServerOnly bool

	// ClientPath names the client. Default: tofu, else terraform.
	ClientPath string
	// Parallelism is how many clients run at once. Default: the number of CPUs, and at least 4.
	Parallelism int
	// Route is how the client reaches the cache: "registry" (the default) or "mirror".
	Route string
	// Link is how units get their providers: "auto" (the default), "symlink" or "copy".
	Link string
	// OrdinaryInit turns the fast init off.
	OrdinaryInit bool

	// Env is the environment of every child. Default: this process's.
	Env []string
	// Stdin, Stdout and Stderr default to this process's.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Log gets warnings and debug lines. Default: none.
	Log *zap.Logger
	// UserAgent is sent with every request.
	UserAgent string
}
