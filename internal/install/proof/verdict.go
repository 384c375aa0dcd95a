package proof

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// Verdict is what a proof found.
type Verdict struct {
	// Quirks are the measured ones, and for the rest those of the nearest known
	// release. They allow each fast path whose checks all passed.
	Quirks client.Quirks `json:"quirks"`
	// Failures are in the order of the checks.
	Failures []Failure `json:"failures,omitempty"`
}

// Failure is a check that the client did not pass.
type Failure struct {
	Check  string `json:"check"`
	Detail string `json:"detail"`
	// Effect is what the user loses by it.
	Effect string `json:"effect"`
}

// Summary continues a sentence that begins with the client's name.
func (f Failure) Summary() string {
	return fmt.Sprintf("failed the check %q, so %s", f.Check, f.Effect)
}

// verdictFile is where one program's verdict is remembered.
type verdictFile struct {
	folder atomicfile.Folder
	name   string
}

// read takes a damaged file for a missing one.
func (f verdictFile) read() (verdict Verdict, ok bool) {
	if f.folder.Dir == "" {
		return Verdict{}, false
	}
	path := f.folder.Path(f.name)
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &verdict) != nil {
		return Verdict{}, false
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // pruning takes the files that are long unused
	return verdict, true
}

func (f verdictFile) write(verdict Verdict) error {
	text, err := json.Marshal(verdict)
	if err != nil || f.folder.Dir == "" {
		return err
	}
	return f.folder.Write(f.name, text, 0o600)
}

// lock keeps other processes from proving the same program. It only saves work,
// so the caller goes on without it where locks fail, or once ctx has ended.
func (f verdictFile) lock(ctx context.Context) (unlock func()) {
	if f.folder.Dir == "" {
		return func() {}
	}
	lock := flock.New(f.folder.Path(f.name + ".lock"))
	_, _ = lock.TryLockContext(ctx, 25*time.Millisecond)
	return func() { _ = lock.Close() }
}
