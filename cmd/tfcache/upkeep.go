package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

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

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// printJSON prints a list, and an empty one as [].
func printJSON[T any](w io.Writer, list []T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(append([]T{}, list...))
}

// printTable aligns rows of cells.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}
