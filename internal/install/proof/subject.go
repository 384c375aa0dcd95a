package proof

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// subject is the program that a proof is about.
type subject struct {
	client *client.Client
	// behind is the file that a wrapper starts, if that can be told.
	behind string
}

func identify(ctx context.Context, c *client.Client) (s subject, err error) {
	s.client = c
	if c.Wrapper {
		s.behind, _, err = askWrapper(ctx, c, client.Call{Dir: c.Dir, Env: c.Env})
	}
	return s, err
}

var (
	releaseLine = regexp.MustCompile(`(?m)^(OpenTofu|Terraform) v(\S+)`)
	// A client logs its arguments as it starts, and the first is its own path.
	loggedPath = regexp.MustCompile(`CLI args: \[\]string\{("(?:[^"\\]|\\.)*")`)
)

// askWrapper reports whether a script or a version manager starts c's release
// in the call's folder and environment, and if so from which file.
func askWrapper(ctx context.Context, c *client.Client, call client.Call) (path string, sameRelease bool, _ error) {
	call.Args = append(call.Args, "version")
	call.Env = client.Env(call.Env).WithoutArgs().Without("TF_LOG_PATH", "TF_LOG_CORE").With("TF_LOG", "info").With("CHECKPOINT_DISABLE", "1")
	ran, err := run(ctx, c, call)
	release := releaseLine.FindStringSubmatch(ran.stdout)
	if err != nil || release == nil || release[1]+" "+release[2] != c.String() {
		return "", false, err
	}
	if match := loggedPath.FindStringSubmatch(ran.stderr); match != nil {
		path, _ = strconv.Unquote(match[1]) // a path that cannot be read is left out
	}
	return path, true, nil
}

// verdictName changes with the program, with the one behind it, and with
// tfcache, whose checks or whose own rules may have changed.
func (s subject) verdictName(checks []check) string {
	sum := sha256.New()
	fmt.Fprintln(sum, s.client, s.client.Platform, fileIdentity(s.client.Path), fileIdentity(s.behind))
	fmt.Fprintf(sum, "%d %+v\n", revision, s.client.Quirks)
	for _, c := range checks {
		fmt.Fprintln(sum, c.name)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		fmt.Fprintln(sum, build.Main.Version)
	}
	return fmt.Sprintf("verdict-%x", sum.Sum(nil)[:16])
}

// fileIdentity tells one file from another without reading it.
func fileIdentity(path string) string {
	target, _ := filepath.EvalSymlinks(path) // Stat then fails too
	info, err := os.Stat(target)
	if err != nil || !filepath.IsAbs(path) {
		return path
	}
	return fmt.Sprintf("%q %d %d", target, info.Size(), info.ModTime().UnixNano())
}
