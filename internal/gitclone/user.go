package gitclone

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/redact"
)

var (
	folderRule = regexp.MustCompile(`^includeif\.gitdir`)
	// An include that depends on the remote's URL is not listed, and may rewrite it.
	rewriteRule = regexp.MustCompile(`^url\..*\.insteadof$|^includeif\.hasconfig:`)
)

// placedPrefix starts the name of a folder that is made beside a unit's modules.
const placedPrefix = ".tfcache-git-"

// User is a user's git, with the settings that hold in one unit. The zero value
// stands for someone whose settings do not matter, such as a server.
type User struct {
	Git Git

	settings settings
	// place is set if the settings depend on the folder. It is a folder that the
	// unit's modules are in or below.
	place string
}

// ReadUser reads the settings that a clone below place would have, or with no
// place, those that hold in every folder. A user who has no git has none.
func ReadUser(ctx context.Context, git Git, place string) (*User, error) {
	u := &User{Git: git}
	err := u.readSettings(ctx)
	if err == nil && u.settings.has(folderRule) {
		u.place = place
		atomicfile.SweepNamed(place, placedPrefix)
		err = u.readSettings(ctx)
	}
	if errors.Is(err, exec.ErrNotFound) {
		return u, nil
	}
	return u, err
}

func (u *User) readSettings(ctx context.Context) error {
	return u.inPlace(func(git Git) (err error) {
		u.settings, err = git.settings(ctx)
		return err
	})
}

// inPlace calls use with a git that has the settings of a new clone in the unit.
func (u *User) inPlace(use func(Git) error) error {
	if u.place == "" {
		return use(u.Git.WithEnv("GIT_DIR=" + os.DevNull))
	}
	dir, err := u.WorkDir(nil)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	git, err := u.Git.asNewClone(dir)
	if err != nil {
		return err
	}
	return use(git)
}

// WorkDir makes a folder to fetch in, which the caller removes. If the user's
// settings depend on the folder, as a work account's key often does, it is in the
// unit. Otherwise it is what usual makes.
func (u *User) WorkDir(usual func() (string, error)) (string, error) {
	if u.place == "" {
		return usual()
	}
	if err := os.MkdirAll(u.place, 0o777); err != nil {
		return "", err
	}
	return os.MkdirTemp(u.place, placedPrefix)
}

// MayRewrite reports whether [User.Rewrite] can be other than "".
func (u *User) MayRewrite() bool { return u.settings.has(rewriteRule) }

// Rewrite names the place that the user's "insteadOf" rules send a remote to. It
// is a digest, or "" if they leave the remote as it is or only add a login.
func (u *User) Rewrite(ctx context.Context, remote string) (string, error) {
	if remote == "" || !u.MayRewrite() {
		return "", nil
	}
	var rewritten string
	err := u.inPlace(func(git Git) (err error) {
		rewritten, err = git.WithSetting("remote.origin.url="+remote).output(ctx, "ls-remote", "--get-url", "origin")
		return err
	})
	if err != nil || redact.Address(rewritten) == redact.Address(remote) {
		return "", err
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(redact.Address(rewritten)))), nil
}

// Fingerprint is the same for two users only if a fetch for one goes just as it
// would for the other. It is for memory alone, as it is a digest of secrets.
func (u *User) Fingerprint() [sha256.Size]byte {
	// A fetch has no use for what tfcache tells each unit's client. The CLI config may hold a login for an OCI registry.
	env := slices.DeleteFunc(slices.Clone(u.Git.Env), func(entry string) bool {
		return strings.HasPrefix(entry, "TF_") && !strings.HasPrefix(entry, "TF_CLI_CONFIG_FILE=") ||
			strings.HasPrefix(entry, "TFCACHE_") || strings.HasPrefix(entry, "PWD=")
	})
	return sha256.Sum256(fmt.Appendf(nil, "%q %q", env, u.settings))
}
