package terragrunt

import (
	"cmp"
	"crypto/sha1"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/userpath"
)

// DataDirs returns the data folders that clients have left in the unit's working
// folders. It passes over what it cannot read.
func (u *Unit) DataDirs() (found []string) {
	env := u.program.Env
	downloads := userpath.From(u.Dir, cmp.Or(env.Get("TG_DOWNLOAD_DIR"), u.config.DownloadDir, ".terragrunt-cache"))
	if filepath.Dir(downloads) != u.Dir {
		// Units may share that folder. Terragrunt names each one's part of it by a digest of its path.
		digest := sha1.Sum([]byte(filepath.ToSlash(u.Dir)))
		downloads = filepath.Join(downloads, base64.RawURLEncoding.EncodeToString(digest[:]))
	}
	name := filepath.Base(cmp.Or(env.Get("TF_DATA_DIR"), datadir.DefaultName))
	_ = fs.WalkDir(os.DirFS(downloads), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || entry.Name() != name {
			return nil
		}
		found = append(found, filepath.Join(downloads, path))
		return fs.SkipDir
	})
	// Before 1.0, Terragrunt ran a unit with no source in the unit's own folder.
	return append(found, filepath.Join(u.Dir, name))
}
