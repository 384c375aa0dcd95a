package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/storage"
)

// BenchmarkPublish publishes a provider of 200 MB. Its peer is hashing the archive and copying it durably.
func BenchmarkPublish(b *testing.B) {
	const size, mostMB = 200e6, 200
	bed, bucket := testbed.New(b), minio.Start(b).Bucket(b)
	bed.Shell = bed.With(bucket.Env()...)
	archive := cachebed.ZipOf(b, cachebed.Zipped{Name: "terraform-provider-db", Content: cachebed.Noise(1, size), Mode: 0o755, Stored: true})
	publish := bed.WriteDist("dist", standin.Provider{Address: "corp/db", Version: "1.0.0", Archive: archive, Platforms: []string{standin.ThisPlatform}})
	peer := measure(b, bed.Shell, []string{"sh", "-c", "sha256sum dist/*.zip && cp dist/*.zip copy && sync copy"})

	row := table("Publishing 200 MB to", "Time", "`sha256sum`, `cp` and `sync`", "Ratio", "Server's peak memory", "Command's peak memory")
	for _, place := range []struct {
		title string
		flags []string
	}{{"a folder", nil}, {"MinIO", bucket.Flags()}} {
		server := bed.Serve(place.flags...)
		took := measure(b, bed.Shell, append(append([]string{"tfcache"}, publish...), "--server", server.URL))
		peak := peakResidentMB(server.Pid)
		row(place.title, seconds(took), seconds(peer), ratio(took.seconds, peer.seconds), megabytes(peak), megabytes(took.residentMB))
		if peak > mostMB {
			b.Errorf("the server held over %d MB", mostMB)
		}
		server.Stop()
	}
}

// BenchmarkPublishedLists asks a new replica about a bucket that has one provider with 10,000
// versions, and 200 with one each. Its peer is MinIO's own listing of those versions.
func BenchmarkPublishedLists(b *testing.B) {
	versions, others := 10_000, 200
	if testing.Short() {
		versions, others = 20, 2
	}
	bed, bucket := testbed.New(b), minio.Start(b).Bucket(b)
	bed.Shell = bed.With(bucket.Env()...)
	publish := func(server *testbed.Server, version string) {
		bed.OK("tfcache", append(bed.WriteDist("dist", standin.Provider{Address: "corp/db", Version: version}), "--server", server.URL)...)
	}
	first, objects := bed.Serve(bucket.Flags()...), bucket.Open(b)
	publish(first, "1.0.0")
	first.Stop()
	raw, err := store.ReadAll(b.Context(), objects, layout.PublishedRecord([]string{"providers", "corp", "db"}, "1.0.0"))
	testbed.Must(b, err)
	model, err := published.ParseRecord(raw)
	testbed.Must(b, err)
	storeCopies(b, objects, *model, "corp/db", versions)
	for n := range others {
		storeCopies(b, objects, *model, fmt.Sprintf("corp/other%d", n), 1)
	}

	timed := func(work func()) sample {
		start := time.Now()
		work()
		return sample{seconds: time.Since(start).Seconds()}
	}
	peer := timed(func() {
		testbed.Must(b, store.ListAll(b.Context(), objects, func(storage.Info) {}, layout.PublishedVersions))
	})
	server, client := bed.Serve(bucket.Flags()...), &http.Client{Transport: bed.Registry.Transport()}
	row := table("With 10,000 versions in MinIO", "First time", "Later", "MinIO's listing of them", "Ratio, later")
	get := func(path string) func() { return func() { testbed.Must(b, discard(client, server.URL+path, "")) } }
	added := 0
	for _, work := range []struct {
		title string
		do    func()
	}{
		{"A client's list of all 10,000", get("/v1/published/providers/corp/db/versions")},
		{"A client's list of another provider", get("/v1/published/providers/corp/other0/versions")},
		{"The page's catalog", get("/api/v1/published")},
		{"The page's list of all 10,000", get("/api/v1/published/providers/corp/db")},
		{"`ls --server`", func() { bed.OK("tfcache", "ls", "--server", server.URL) }},
		{"Publishing one more", func() { added++; publish(server, fmt.Sprintf("2.0.%d", added)) }},
	} {
		cold := timed(work.do)
		later := median(func() sample {
			time.Sleep(1100 * time.Millisecond) // the server keeps a reply for a second
			return timed(work.do)
		})
		row(work.title, seconds(cold), seconds(later), seconds(peer), ratio(later.seconds, peer.seconds))
	}
}

// storeCopies writes a provider's records and index straight into a bucket, since signing
// and publishing each would take many minutes. They can be listed, but not installed.
func storeCopies(b *testing.B, bucket storage.Bucket, record published.Record, address string, count int) {
	var writes errgroup.Group
	writes.SetLimit(16)
	put := func(key string, raw []byte, err error) {
		testbed.Must(b, err)
		writes.Go(func() error { return bucket.Put(b.Context(), key, bytes.NewReader(raw), int64(len(raw))) })
	}
	record.Address = address
	parts, list := strings.Split(record.Path(), "/"), published.List{}
	for n := range count {
		record.Version = published.Version(fmt.Sprintf("1.%d.0", count-1-n))
		list.Versions = append(list.Versions, record.Summary(nil))
		raw, err := record.Encode()
		put(layout.PublishedRecord(parts, string(record.Version)), raw, err)
	}
	raw, err := json.Marshal(list)
	put(layout.PublishedIndex(parts), raw, err)
	testbed.Must(b, writes.Wait())
}
