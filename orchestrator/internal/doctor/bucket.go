package doctor

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/storage"
)

// checkBucket writes nothing, since a runner may have only the right to read.
func (e *examination) checkBucket(ctx context.Context) {
	if e.Storage.URL == "" {
		return
	}
	const advice = "check --storage, the bucket's endpoint and the credentials"
	bucket, err := storage.Open(ctx, e.Storage)
	if err != nil {
		e.explain(Problem, err, advice)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	// Opening passes over an outage.
	if _, err := bucket.Stat(ctx, layout.Format); err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.explain(Problem, err, advice)
		return
	}
	if _, err := bucket.(storage.Signer).SignURL(ctx, layout.Format, time.Minute); err != nil {
		e.ok("%s answers, but \"serve --redirect\" could not use it: %v", bucket, err)
		return
	}
	e.ok("%s answers", bucket)
}
