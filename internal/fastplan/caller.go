package fastplan

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// caller is the process that connects to an attachment's proxies.
//
// The program that tfcache starts may be a version manager or a script, which
// can add credentials before it starts the real client. A provider inherits its
// client's environment, so that is read from the process which has connected.
type caller struct {
	command   command
	onConnect func() error // may be nil

	mu     sync.Mutex
	pid    int // 0 until the first connection
	itsEnv client.Env
}

// admit accepts the client's connections, and refuses those of any program that
// has only inherited TF_REATTACH_PROVIDERS.
func (c *caller) admit(connection net.Conn) error {
	pid, err := peerOf(connection)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pid == 0 {
		if c.itsEnv, err = c.inspect(pid); err != nil {
			return err
		}
		if c.onConnect != nil {
			if err := c.onConnect(); err != nil {
				return err
			}
		}
		c.pid = pid
	}
	if pid != c.pid {
		return errors.New("a second program has connected to a provider")
	}
	return nil
}

// inspect returns a process's environment, if that process is running the
// command that tfcache checked, in the place where tfcache would start a provider.
func (c *caller) inspect(pid int) (client.Env, error) {
	proc := fmt.Sprintf("/proc/%d/", pid)
	args, argsErr := readList(proc + "cmdline")
	env, envErr := readList(proc + "environ")
	if err := errors.Join(argsErr, envErr); err != nil {
		return nil, err
	}
	if len(args) == 0 || !slices.Equal(args[1:], c.command.call.Args) {
		return nil, errors.New("the program that has connected has other arguments than the client was given")
	}
	places := map[string]string{"cwd": c.command.root, "root": "/", "ns/mnt": "/proc/self/ns/mnt", "ns/net": "/proc/self/ns/net"}
	for theirs, ours := range places {
		if !sameFile(proc+theirs, ours) {
			return nil, fmt.Errorf("the program that has connected has another %s than expected", theirs)
		}
	}
	given, found := client.Env(c.command.call.Env).Without(client.ReattachVariable), client.Env(env).Without(client.ReattachVariable)
	for _, entry := range slices.Concat(given, found) {
		name, _, _ := strings.Cut(entry, "=")
		// Only behind a known wrapper does a provider wait for the client's environment.
		matters := steersClient(name) || !c.command.call.Client.Wrapper
		if matters && given.Get(name) != found.Get(name) {
			return nil, fmt.Errorf("%s was changed on the way to the client", name)
		}
	}
	return found, nil
}

// steersClient reports whether a variable bears on the checks that tfcache made.
func steersClient(name string) bool {
	prefixes := []string{"TF_CLI_", "TF_LOG", "TF_DATA_DIR", "TERRAFORM_CONFIG", "XDG_CONFIG_HOME", "OTEL_TRACES_EXPORTER"}
	return name == "HOME" || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// env is the environment for a provider. Until the client has connected, it is
// taken to be the one that the client was given.
func (c *caller) env() client.Env {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pid == 0 {
		return c.command.call.Env
	}
	return c.itsEnv
}

func (c *caller) connected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pid != 0
}

// readList reads a file of /proc in which each item ends with a zero byte.
func readList(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	items := strings.Split(string(text), "\x00")
	return items[:len(items)-1], err
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
