// Package userfile reads and parses the files that users name, within limits of
// size and nesting. Whatever a file holds, the answer comes in seconds and in
// bounded memory. docs/limits.md states the limits.
package userfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Kind is a kind of file. Its value is the size of the largest one, in bytes.
type Kind int64

const mebibyte = 1 << 20

// The kinds of file.
const (
	Settings      Kind = 1 * mebibyte   // config files, version files and keys
	Estate        Kind = 4 * mebibyte   // tfcache.hcl
	LockFile      Kind = 4 * mebibyte   // .terraform.lock.hcl
	List          Kind = 16 * mebibyte  // tokens, providers and trusted certificates
	Configuration Kind = 32 * mebibyte  // .tf, .tfvars and -backend-config files
	Record        Kind = 64 * mebibyte  // indexes, manifests and journals
	State         Kind = 256 * mebibyte // a local state
)

// ErrOverLimit matches every refusal for the sake of a limit.
var ErrOverLimit = errors.New("over a limit")

// limitError says which limit was passed. It reads on from the name of a file.
type limitError string

func (e limitError) Error() string { return string(e) }

func (limitError) Is(target error) bool { return target == ErrOverLimit }

var errNotRegular = errors.New("it is not a regular file")

// Read returns the bytes of a file, which may be a pipe. Its error is or wraps
// an [*fs.PathError].
func Read(path string, kind Kind) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > int64(kind) {
		return nil, kind.tooLarge(path)
	}
	// A pipe or a device has no size, and a file may grow.
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := content.ReadFrom(io.LimitReader(file, int64(kind)+1)); err != nil {
		return nil, err
	}
	if content.Len() > int(kind) {
		return nil, kind.tooLarge(path)
	}
	return content.Bytes(), nil
}

func (k Kind) tooLarge(path string) error {
	cause := limitError(fmt.Sprintf("it is larger than the limit of %d MiB", k/mebibyte))
	return remedy.Add(&fs.PathError{Op: "read", Path: path, Err: cause}, "check that this is the right file")
}

// Cause is why a read failed, for a message that names the file in its own way.
func Cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// ReadRegular is [Read] for a file that the client reads too. It does not open
// a pipe, since that could wait for ever, and would leave the client nothing.
func ReadRegular(path string, kind Kind) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errNotRegular}
	}
	return Read(path, kind)
}

// ReadText is [Read] for tfcache's own kinds of file, which it decodes with
// [usertext.Decode]. A file of the client's must be read by the client's rules.
func ReadText(path string, kind Kind) ([]byte, error) {
	raw, err := Read(path, kind)
	if err != nil {
		return nil, err
	}
	text, err := usertext.Decode(raw)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: remedy.Add(err, "save it as UTF-8")}
	}
	return text, nil
}
