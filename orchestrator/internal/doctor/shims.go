package doctor

import (
	"context"

	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// checkShims says whether a typed tofu or terraform would reach the installed shims.
func (e *examination) checkShims(context.Context) {
	path := client.Env(e.Env).Get("PATH")
	dirs := shimfolder.Installed(path)
	if len(dirs) == 0 {
		e.ok(`none installed; after "tfcache shims install", plain tofu and terraform use the cache`)
	}
	for _, dir := range dirs {
		if err := shimfolder.Status(dir, path); err != nil {
			e.explain(Warning, err, `run "tfcache shims install"`)
		} else {
			e.ok("tofu and terraform in %s come first on PATH", dir)
		}
	}
}
