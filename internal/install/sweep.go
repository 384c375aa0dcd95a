package install

import (
	"path/filepath"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// sweep removes what a killed run left unfinished in the unit. The unit may be
// in working order all the same, and then nothing would replace those files.
func (u *unit) sweep(possibleSlots []slot) {
	for _, file := range []string{filepath.Join(u.root, lockfile.Name), u.backendFile(), u.workspaceFile(), tfconfig.ManifestFile(u.data)} {
		atomicfile.Sweep(file)
	}
	for _, s := range possibleSlots {
		atomicfile.SweepNamed(filepath.Dir(s.path), passingPrefix)
	}
}
