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
	// where has the folder and the environment in which the user runs it.
	where client.Call
	// behind is what a wrapper starts there.
	behind startedClient
}

// startedClient is a client's account of itself.
type startedClient struct {
	release string // "Terraform v1.17.0"
	path    string // empty if it does not say
}

func identify(ctx context.Context, c *client.Client) (subject, error) {
	s := subject{client: c, where: client.Call{Dir: ".", Env: os.Environ()}}
	if !c.Wrapper {
		return s, nil
	}
	s.where = client.Call{Dir: c.Dir, Env: c.Env}
	var err error
	s.behind, err = askWrapper(ctx, c, s.where)
	return s, err
}

var (
	releaseLine = regexp.MustCompile(`(?m)^(?:OpenTofu|Terraform) v\S+`)
	// A client logs its arguments as it starts, and the first is its own path.
	loggedPath = regexp.MustCompile(`CLI args: \[\]string\{("(?:[^"\\]|\\.)*")`)
)

// askWrapper finds out which client a script or a version manager starts.
func askWrapper(ctx context.Context, c *client.Client, call client.Call) (started startedClient, _ error) {
	call.Args = append(call.Args, "version")
	call.Env = client.Env(call.Env).WithoutArgs().Without("TF_LOG_PATH", "TF_LOG_CORE").With("TF_LOG", "info").With("CHECKPOINT_DISABLE", "1")
	ran, err := run(ctx, c, call)
	if err != nil {
		return started, err
	}
	started.release = releaseLine.FindString(ran.stdout)
	if match := loggedPath.FindStringSubmatch(ran.stderr); match != nil {
		started.path, _ = strconv.Unquote(match[1]) // a path that cannot be read is left out
	}
	return started, nil
}

// verdictName changes with the program, with the one behind it, and with
// tfcache, whose checks or whose own rules may have changed.
func (s subject) verdictName(checks []check) string {
	sum := sha256.New()
	fmt.Fprintln(sum, s.client, s.client.Platform, fileIdentity(s.client.Path), fileIdentity(s.behind.path))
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
