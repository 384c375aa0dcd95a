package client

import (
	"os"
	"strings"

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
	// These name a descriptor, which is not the same file to every client.
	if path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/") {
		return true
	}
	info, err := os.Stat(userpath.From(root, path))
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}
