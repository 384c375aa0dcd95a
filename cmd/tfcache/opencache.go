package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/internal/cache"
)

// withCache is the frame of the commands that work on the cache itself. It sets
// no bound on the folder, so that looking at a cache never removes from it.
func withCache(cmd *cobra.Command, g *globals, flags *bucketFlags, work func(context.Context, *cache.Cache) error) error {
	ctx, stop := interruptible(cmd.Context())
	defer stop()
	bucket, err := flags.open(ctx)
	if err != nil {
		return err
	}
	opened, err := cache.Open(ctx, cache.Options{Dir: g.cacheDir, Offline: g.offline, Bucket: bucket, Log: g.log})
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, opened), opened.Close())
}
