package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/cache"
)

// withCache opens the cache for a command that runs no client. It ignores
// --max-size, so that looking at a cache never removes anything from it.
func withCache(cmd *cobra.Command, g *globals, work func(context.Context, *cache.Cache) error) error {
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	bucket, err := g.bucket().open(ctx)
	if err != nil {
		return err
	}
	opened, err := cache.Open(ctx, cache.Options{Dir: g.cacheDir, Offline: g.Offline, Bucket: bucket, Log: g.Log})
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, opened), opened.Close())
}
