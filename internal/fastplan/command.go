package fastplan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/userfile"
)

// errOtherCommand is the reason for a command that never runs behind the proxy.
var errOtherCommand = errors.New("it is not plan, validate or the show of a plan")

// Flags, by what they mean for the fast plan. Any other flag leaves the command
// to the plain client.
var (
	// harmlessFlags change nothing in how the client uses its providers.
	harmlessFlags = []string{
		"compact-warnings", "concise", "consolidate-errors", "consolidate-warnings", "deprecation", "destroy", "detailed-exitcode",
		"input", "json", "lock", "lock-timeout", "no-color", "no-tests", "parallelism", "refresh", "refresh-only", "replace",
		"show-sensitive", "test-directory", "var",
	}
	// partialFlags make the client decode resources for which it calls no
	// provider, so nothing would reveal that one has a stubbed type.
	partialFlags = []string{"target", "target-file", "exclude", "exclude-file"}
	// inputFlags and outputFlags name a file.
	inputFlags  = []string{"var-file", "target-file", "exclude-file", "state", "plan"}
	outputFlags = []string{"out", "generate-config-out"}
)

// command is a call, as its client will read it.
type command struct {
	call client.Call
	args client.Args
	root string
	data datadir.Dir
}

// MayPay reports whether a call is worth preparing, if only to log why it runs plainly.
// It takes a few system calls, and needs neither the cache nor the call's Client.
func MayPay(call client.Call) bool {
	c, err := readCommand(call)
	return !errors.Is(err, errOtherCommand) && c.hasLargePackage()
}

// readCommand returns an error for a call that its arguments or its environment rule out.
func readCommand(call client.Call) (c command, err error) {
	c.call = call
	if c.args, err = client.ParseArgs(call.Args, call.Env); err != nil {
		return c, errOtherCommand
	}
	plans := c.args.Command == "plan" || c.args.Command == "validate"
	if c.args.Help || (!plans || len(c.args.Positional) > 0) && c.shownPlan() == "" {
		return c, errOtherCommand
	}
	root, data, err := call.Folders(c.args)
	if err != nil {
		return c, err
	}
	c.root, c.data = root, datadir.Dir(data)
	return c, errors.Join(c.checkFlags(), c.checkEnvironment(), c.checkFiles())
}

// shownPlan is the file that a show command is given, or "".
func (c command) shownPlan() string {
	switch {
	case c.args.Command != "show":
		return ""
	case len(c.args.Positional) == 1:
		return c.args.Positional[0]
	}
	return c.args.Value("plan")
}

func (c command) checkFlags() error {
	if c.args.Has("destroy") && !c.args.Off("destroy") {
		// A destroy plan configures each provider twice, and the client never closes an attached one.
		return errors.New("it plans a destroy")
	}
	known := slices.Concat(harmlessFlags, partialFlags, inputFlags, outputFlags)
	for _, flag := range c.args.Flags {
		if !slices.Contains(known, flag.Name) {
			return fmt.Errorf("it has the flag -%s", flag.Name)
		}
	}
	return nil
}

func (c command) checkEnvironment() error {
	env := client.Env(c.call.Env)
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		// The providers' logs and traces would be missing from the client's.
		observed := strings.HasPrefix(name, "TF_LOG") || name == "OTEL_TRACES_EXPORTER"
		if (observed || name == client.ReattachVariable) && env.Get(name) != "" {
			return fmt.Errorf("%s is set", name)
		}
	}
	return nil
}

// checkFiles refuses pipes and devices, which a second run could not read or write again.
func (c command) checkFiles() error {
	paths := slices.Clone(c.args.Positional)
	for _, flag := range slices.Concat(inputFlags, outputFlags) {
		paths = append(paths, c.args.Values(flag)...)
	}
	automatic, _ := fs.Glob(os.DirFS(c.root), "*.tfvars*")
	for _, path := range append(paths, automatic...) {
		info, err := os.Stat(c.path(path))
		if client.NamesDescriptor(path) || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			return fmt.Errorf("%s can be used only once", path)
		}
	}
	for _, path := range append(c.args.Values("var-file"), automatic...) {
		text, err := userfile.Read(c.path(path), userfile.Configuration)
		if errors.Is(err, userfile.ErrOverLimit) { // The client reports any other failure.
			return err
		}
		if err := c.checkForStdin(path, text); err != nil {
			return err
		}
	}
	return c.checkForStdin("a variable", []byte(strings.Join(slices.Concat(c.call.Args, c.call.Env), "\n")))
}

// stdinPath matches a path to standard input, whose slashes JSON may have escaped.
var stdinPath = regexp.MustCompile(`dev\\?/stdin|(dev|self)\\?/fd\\?/0\b`)

// checkForStdin refuses text through which a function such as file could read
// standard input. The client behind the proxy has none.
func (c command) checkForStdin(where string, text []byte) error {
	if c.call.Stdin != nil && stdinPath.Match(text) {
		return fmt.Errorf("%s names standard input", where)
	}
	return nil
}

// path places a file that the command line names.
func (c command) path(file string) string {
	if filepath.IsAbs(file) {
		return file
	}
	return c.root + string(filepath.Separator) + file // Join would clean ".." away, before any link is followed.
}
