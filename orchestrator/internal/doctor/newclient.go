package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/fastplan"
	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/install/proof"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// checkProof reports the verdict on a release that tfcache does not know. A
// client that failed is tried again, since the cause may have been mended.
func (e *examination) checkProof(ctx context.Context, c *client.Client) {
	options := proof.Options{RetryFailed: true, Scratch: func() (string, error) { return atomicfile.TempDir(os.TempDir(), probePrefix) }}
	// Later runs go by this verdict, unless there is no cache yet to keep it in.
	if nearestFolder(e.CacheDir) == e.CacheDir {
		if opened, err := cache.Open(ctx, cache.Options{Dir: e.CacheDir, Offline: true}); err == nil {
			defer opened.Close()
			options.Verdicts, options.Scratch = opened.Local("clients"), opened.Scratch
		}
	}
	prover := proof.NewProver(ctx, options)
	defer prover.Close()
	verdict, err := prover.Verdict(ctx, c)
	switch {
	case err != nil:
		e.add(Warning, fmt.Sprintf("%s is new to tfcache and could not be checked: %v", c, err), "mend that; each run tries again, and until then takes the ordinary init")
	case len(verdict.Failures) == 0:
		e.ok("%s is new to tfcache, and passed its checks", c)
	}
	for _, failure := range verdict.Failures {
		e.add(Warning, fmt.Sprintf("%s %s: %s", c, failure.Summary(), failure.Detail), "upgrade tfcache, or report this finding if you have the newest")
	}
}

// checkFastPlan reports a check that a client failed before its first fast plan.
func (e *examination) checkFastPlan(c *client.Client) {
	local := atomicfile.Folder{Dir: filepath.Join(e.CacheDir, layout.Local)}
	if failure := fastplan.RememberedFailure(records.In(local), c); failure != "" {
		e.add(Warning, fmt.Sprintf("%s gets no fast plan, because it failed a check: %s", c, failure), "upgrade tfcache, or report this finding if you have the newest")
	}
}
