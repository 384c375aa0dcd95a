package testbed

import (
	"path/filepath"

	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// WriteDist writes a provider's signed release to a folder, and returns the arguments
// with which tfcache publishes it. They lack only --server.
func (s Shell) WriteDist(dir string, provider standin.Provider) (args []string) {
	s.t.Helper()
	files, err := provider.Dist()
	Must(s.t, err)
	for name, content := range files {
		s.Write(filepath.Join(dir, name), string(content))
	}
	return []string{"publish", "provider", provider.Address, provider.Version, s.Path(dir), "--key", s.Path(filepath.Join(dir, standin.KeyFile))}
}
