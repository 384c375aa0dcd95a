package client

import (
	"os"
	"regexp"

	"github.com/tfcache/tfcache/internal/userpath"
)

// Pipes splits off the flags whose file can be read only once, as in
// -var-file=<(sops -d secrets). A second reader finds it empty, and the client
// then goes on with the defaults. Relative paths start at root.
func (a Args) Pipes(root string) (piped []Flag, rest Args) {
	rest, rest.Flags = a, nil
	for _, flag := range a.Flags {
		if (flag.Name == "var-file" || flag.Name == "backend-config") && isPipe(root, flag.Value) {
			piped = append(piped, flag)
		} else {
			rest.Flags = append(rest.Flags, flag)
		}
	}
	return piped, rest
}

func isPipe(root, path string) bool {
	info, err := os.Stat(userpath.From(root, path))
	return NamesDescriptor(path) || err == nil && info.Mode()&os.ModeNamedPipe != 0
}

var descriptorPath = regexp.MustCompile(`^/(dev/std(in|out|err)$|dev/fd/|proc/self/fd/)`)

// NamesDescriptor reports whether a path leads to a file that a process has open,
// and so to another file in each process.
func NamesDescriptor(path string) bool { return descriptorPath.MatchString(path) }
