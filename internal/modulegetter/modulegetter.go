// Package modulegetter fetches modules from S3, GCS, Mercurial and OCI registries.
//
// Their libraries take credentials, endpoints and proxies from the process's
// environment, and each unit may have its own. So every fetch runs in a helper: this
// same program, started with the unit's environment. Package helper is that side.
package modulegetter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Kind is go-getter's name for a kind of source.
type Kind string

// The kinds that a helper fetches.
const (
	S3        Kind = "s3"
	GCS       Kind = "gcs"
	Mercurial Kind = "hg"
	OCI       Kind = "oci"
)

// KindOf returns the kind of an address like "s3::https://…" or "oci://…", or "" if it is of no such kind.
func KindOf(address string) Kind {
	switch name, _, _ := strings.Cut(address, ":"); Kind(name) {
	case S3, GCS, Mercurial, OCI:
		return Kind(name)
	}
	return ""
}

// HelperArgument is the only argument that a helper is started with.
const HelperArgument = "__fetch-module"

var enabled atomic.Bool

// Enable says that this program acts as a helper when it is given [HelperArgument]. Another
// program that uses tfcache as a library does not, and leaves these sources to the client.
func Enable() { enabled.Store(true) }

// Enabled reports whether [Enable] was called.
func Enabled() bool { return enabled.Load() }

// Request is what a helper reads from its standard input.
type Request struct {
	Kind Kind
	// URL is the address less any "kind::". It may hold credentials.
	URL string
	// Format is that of the archive which the address names, if it names one.
	Format string
	// WorkDir is an empty folder, in which the helper fills [Request.Files] or [Request.Source].
	WorkDir string
	// Known is the revision that the caller has, or "". If there is one, the source
	// gets Timeout to say what it has now.
	Known   string
	Timeout time.Duration
}

// Failure is why a fetch failed, as far as the cache has to tell.
type Failure string

// The failures.
const (
	Outage      Failure = "outage"      // the source gave no answer
	Refused     Failure = "refused"     // it has no such module, or not for this caller
	TooLarge    Failure = "too large"   // the module is past a limit
	Unsupported Failure = "unsupported" // only the client can fetch it
)

// Reply is what a helper writes to its standard output.
type Reply struct {
	// Revision tells one content of the address from the next. It may be empty.
	Revision string
	// Pinned is set if the address names this content for good.
	Pinned bool
	// Unchanged is set if the revision is the known one, and nothing was fetched.
	Unchanged bool
	// Source describes what is in the source's folder. If that is an archive, the files are yet to be unpacked.
	Source modulearchive.Source

	Failure Failure
	Error   string
}

// Fetch runs a helper in dir, with env for its whole environment. The error is about the helper
// itself: a fetch that failed is in the reply.
func Fetch(ctx context.Context, request Request, dir string, env []string) (reply Reply, _ error) {
	program, err := os.Executable()
	if err != nil {
		return Reply{}, err
	}
	input, _ := json.Marshal(request) // it cannot fail on these types
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, HelperArgument)
	command.Dir, command.Env, command.Stdin, command.Stderr = dir, env, bytes.NewReader(input), &complaints
	// An interrupt lets the helper end any program that it has started. The kill comes after the delay.
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, time.Second
	output, err := command.Output()
	if ctx.Err() != nil {
		return Reply{}, ctx.Err()
	}
	if json.Unmarshal(output, &reply) != nil {
		return Reply{}, fmt.Errorf("tfcache's helper for %s sources gave no answer: %w: %.500s", request.Kind, cmp.Or(err, io.ErrUnexpectedEOF), inert(complaints.String()))
	}
	reply.Source.Dir, reply.Error = request.Source().Dir, inert(reply.Error)
	return reply, nil
}

// inert makes another party's words safe to show on one line.
func inert(text string) string {
	return usertext.Printable(strings.Join(strings.Fields(redact.Text(text)), " "))
}

// Files is the folder for the module's files.
func (r Request) Files() string { return filepath.Join(r.WorkDir, "files") }

// Source is the folder for what units' copies are made from.
func (r Request) Source() modulearchive.Source {
	return modulearchive.Source{Dir: filepath.Join(r.WorkDir, "source")}
}
