// Package client knows the program that tfcache runs, OpenTofu or Terraform:
// where it is, which version, how it reads its arguments, and where versions
// of it differ.
package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
	"github.com/tfcache/tfcache/registry"
)

// Client is an installed tofu or terraform.
type Client struct {
	Path     string // absolute
	OpenTofu bool
	Version  versions.Version
	Platform registry.Platform // what it was built for, and so installs for

	// Quirks are how this release behaves, and Known says that they come from
	// the list of releases. See [QuirksOf].
	Quirks Quirks
	Known  bool

	// Wrapper is true for a script or a version manager's proxy, which may
	// start another version in another folder. Dir and Env are where it gave
	// this answer, and so where it is sure to start this version.
	Wrapper bool
	Dir     string
	Env     Env
}

// ErrNotInstalled says that there is no client to choose from.
var ErrNotInstalled = remedy.Add(errors.New("neither tofu nor terraform is on PATH"), "install one, give its path with --tf-path, or add --install-client")

// Find locates the client at path, or with none given tofu, else terraform, on
// PATH, and identifies it in the current folder. Package pick finds a unit's client.
func Find(ctx context.Context, path string, memos atomicfile.Folder) (*Client, error) {
	path, err := Locate(path)
	if err != nil {
		return nil, err
	}
	return Identify(ctx, path, Call{}, memos)
}

// Identify asks a program for its version, in the folder and environment of
// where, after any arguments in it. Unless the program is a wrapper, its answer
// is kept in memos, which may be zero, for as long as its file stays the same.
func Identify(ctx context.Context, path string, where Call, memos atomicfile.Folder) (*Client, error) {
	if where.Env == nil {
		where.Env = os.Environ()
	}
	memo := memoName(path, memos)
	if banner, err := os.ReadFile(memos.Path(memo)); err == nil {
		if c, ok := parseBanner(path, banner); ok {
			return c, nil
		}
	}
	banner, err := askVersion(ctx, path, where)
	if err != nil {
		return nil, err
	}
	c, ok := parseBanner(path, banner)
	if !ok {
		return nil, remedy.Add(fmt.Errorf("%s is neither OpenTofu nor Terraform: asked for its version, it printed %.80q", path, banner), "give the client with --tf-path")
	}
	if IsWrapper(path) {
		c.Wrapper, c.Dir, c.Env = true, where.Dir, where.Env
	} else if memo != "" {
		// A memo that cannot be written only costs the question again.
		_ = memos.Write(memo, bannerPattern.Find(banner), 0o600)
	}
	return c, nil
}

// Locate returns the absolute path of the given program, or with none given of
// tofu, else terraform, on PATH.
func Locate(given string) (string, error) {
	if given != "" {
		path, err := LookPath(given)
		if err != nil {
			return "", remedy.Add(fmt.Errorf("cannot run the client %q: %w", given, errors.Unwrap(err)), "check --tf-path")
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"tofu", "terraform"} {
		if path, err := LookPath(name); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", ErrNotInstalled
}

// memoName names the memo for the program as it is now, or is empty.
func memoName(path string, memos atomicfile.Folder) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || memos.Dir == "" {
		return ""
	}
	info, err := os.Stat(target)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%d", target, info.Size(), info.ModTime().UnixNano()))
	return fmt.Sprintf("%x", sum[:16])
}

func askVersion(ctx context.Context, path string, where Call) ([]byte, error) {
	// Even for its version, a client reads the lock file, however large that is.
	args, _ := ParseArgs(append(slices.Clone(where.Args), "version"), nil)
	if _, _, err := lockfile.Read(userpath.From(where.Dir, args.Chdir)); errors.Is(err, userfile.ErrOverLimit) {
		return nil, err
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, path, append(slices.Clone(where.Args), "version")...)
	command.Dir, command.Env = where.Dir, Env(where.Env).WithoutArgs().With("CHECKPOINT_DISABLE", "1")
	command.Stderr = &stderr
	banner, err := command.Output()
	if err != nil && !bannerPattern.Match(banner) {
		err = remedy.Add(fmt.Errorf("cannot ask %s for its version: %w", path, err), "check --tf-path")
		return nil, fmt.Errorf("%w\n%s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return banner, nil
}

var bannerPattern = regexp.MustCompile(`(?m)^(OpenTofu|Terraform) v(\S+)\s*(?:on (\w+))?`)

func parseBanner(path string, banner []byte) (*Client, bool) {
	parts := bannerPattern.FindStringSubmatch(string(banner))
	if parts == nil {
		return nil, false
	}
	version, err := registry.ParseVersion(parts[2])
	if err != nil {
		return nil, false
	}
	platform, err := registry.ParsePlatform(parts[3])
	if err != nil {
		platform = registry.ThisPlatform()
	}
	c := Release(parts[1] == "OpenTofu", version)
	c.Path, c.Platform = path, platform
	return c, true
}

// Release describes a release for this platform, with no program behind it.
func Release(openTofu bool, version versions.Version) *Client {
	c := &Client{OpenTofu: openTofu, Version: version, Platform: registry.ThisPlatform()}
	c.Quirks, c.Known = QuirksOf(openTofu, version)
	return c
}

// NewestOpenTofu stands in for a client where a command can do without one.
func NewestOpenTofu() *Client {
	minor := slices.Max(slices.Collect(maps.Keys(lastKnownOpenTofu)))
	return Release(true, versions.Version{Major: 1, Minor: minor, Patch: lastKnownOpenTofu[minor]})
}

// IsWrapper reports whether a program only starts a client. It goes by name and
// size, as packagers strip the build information. Scripts and proxies are far
// smaller, and a version manager that is as large has its own name.
func IsWrapper(path string) bool {
	const leastSize = 50 << 20
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return true
	}
	info, err := os.Stat(target)
	name := strings.ToLower(filepath.Base(target))
	return err != nil || info.Size() <= leastSize || !strings.Contains(name, "tofu") && !strings.Contains(name, "terraform")
}

// Name is the client's usual command: "tofu" or "terraform".
func (c *Client) Name() string {
	if c.OpenTofu {
		return "tofu"
	}
	return "terraform"
}

// DefaultHost is the registry of an address that names none.
func (c *Client) DefaultHost() svchost.Hostname {
	if c.OpenTofu {
		return registry.OpenTofuHost
	}
	return registry.TerraformHost
}

func (c *Client) String() string {
	if c.OpenTofu {
		return "OpenTofu " + c.Version.String()
	}
	return "Terraform " + c.Version.String()
}

// Command prepares a run of the client. It starts nothing.
func (c *Client) Command(call Call) *exec.Cmd {
	command := exec.Command(c.Path, call.Args...)
	command.Dir, command.Env = call.Dir, call.Env
	command.Stdin, command.Stdout, command.Stderr = call.Stdin, call.Stdout, call.Stderr
	return command
}
