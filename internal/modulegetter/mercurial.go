package modulegetter

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/process"
)

// Hg is a user's Mercurial.
type Hg struct {
	// Env is its whole environment, and Dir the folder that it starts in.
	Env []string
	Dir string
}

// Installed reports whether the environment's PATH leads to it.
func (h Hg) Installed() bool {
	_, err := h.program()
	return err == nil
}

func (h Hg) program() (string, error) { return process.LookPath("hg", getenv(h.Env, "PATH"), h.Dir) }

// Output runs a command, in Mercurial's mode for scripts, and returns what it printed.
func (h Hg) Output(ctx context.Context, args ...string) (string, error) {
	program, err := h.program()
	if err != nil {
		return "", err
	}
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.Env, command.Stderr = h.Dir, slices.Concat(h.Env, []string{"HGPLAIN=1"}), &complaints
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("hg %s: %w: %.500s", args[0], err, inert(complaints.String()))
	}
	return strings.TrimSpace(string(output)), nil
}

// Clone makes a unit's clone from a cached bundle, with the user's settings. remote is
// the repository as the unit's call names it.
func (h Hg) Clone(ctx context.Context, source modulearchive.Source, remote, folder string) error {
	if _, err := h.Output(ctx, "clone", "--config=subrepos.allowed=false", "--updaterev="+source.Commit, "--", source.Archive(), folder); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, ".hg", "hgrc"), []byte("[paths]\ndefault = "+remote+"\n"), 0o666)
}

// MercurialRemote returns the repository in an address as a clone records it, which is
// with no password. It is "" for an address of another kind.
func MercurialRemote(address string) string {
	text, isMercurial := strings.CutPrefix(address, "hg::")
	remote, err := url.Parse(text)
	if !isMercurial || err != nil {
		return ""
	}
	if remote.User != nil {
		remote.User = url.User(remote.User.Username())
	}
	remote.RawQuery = ""
	return remote.String()
}
