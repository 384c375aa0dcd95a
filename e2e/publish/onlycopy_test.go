package publish

import (
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
)

var release = flag.String("release", "", "also try the upkeep of the earlier tfcache at this absolute `path`")

// store is where a test's servers keep what is published.
type store struct {
	env    []string
	bucket *minio.Bucket // nil for a folder
}

func (w *world) newStore(buckets *minio.Server) store {
	s := store{env: []string{"TFCACHE_CACHE_DIR=" + filepath.Join(testbed.TempDir(w.t), "cache")}}
	if buckets != nil {
		s.bucket = buckets.Bucket(w.t)
		s.env = slices.Concat(s.env, s.bucket.Env(), []string{"TFCACHE_STORAGE=" + s.bucket.URL, "TFCACHE_S3_ENDPOINT=" + s.bucket.Endpoint})
	}
	return s
}

func (s store) folder() string { return strings.TrimPrefix(s.env[0], "TFCACHE_CACHE_DIR=") }

// serveFrom starts a server on a store. On a bucket, each has a folder of its own.
func (w *world) serveFrom(s store, flags ...string) *testbed.Server {
	if s.bucket == nil {
		flags = append(flags, "--cache-dir", s.folder())
	}
	server := w.With(s.env...).Serve(append([]string{"--no-tls", "--token-file", "tokens"}, flags...)...)
	w.behind.Store(server)
	return server
}

func TestTheOnlyCopy(t *testing.T) {
	t.Parallel()
	buckets := minio.Start(t)
	for name, buckets := range map[string]*minio.Server{"in a folder": nil, "in a bucket": buckets} {
		t.Run("outlasts upkeep "+name, func(t *testing.T) { outlastsUpkeep(newWorld(t), buckets) })
	}
	t.Run("is backed up, and restored to a bucket", func(t *testing.T) { isBackedUpAndRestored(newWorld(t), buckets) })
	t.Run("is whole or absent when a replica is killed", func(t *testing.T) { outlastsAKill(newWorld(t), buckets) })
}

func outlastsUpkeep(w *world, buckets *minio.Server) {
	s := w.newStore(buckets)
	w.serveFrom(s, "--max-size", "1")
	w.publish("1.0.0")
	operator := w.With(s.env...)
	for _, program := range slices.DeleteFunc([]string{"tfcache", *release}, func(path string) bool { return path == "" }) {
		operator.OK(program, "warm", "--max-size", "1", "acme/gadget", "hashicorp/null", host+"/corp/db")
		operator.OK(program, "verify", "--repair")
		operator.OK(program, "prune", "--force", "--max-size", "0")
		operator.OK(program, "prune", "--force", "--older-than", "0s")
		operator.Run(program, "prune", "--force", "corp/db", host+"/corp/db", host+"/corp/network/aws")
	}
	w.want(w.follow("tfcache verify\ntfcache ls published", s.env...), 0, "Checked 2 published versions", "corp/db (published)")
	server := w.serveFrom(s)
	unit := w.unit("unit", "1.0.0", "1.0.0")
	unit.OK("tofu", "init")
	w.wantInstalled(unit, "1.0.0 1.0.0")
	if buckets != nil {
		w.want(operator.Run("tfcache", "prune", "--older-than", "0s", "--cache-dir", server.CacheDir), 0, "local copy of published archive")
		w.unit("again", "1.0.0", "1.0.0").OK("tofu", "init")
	}
}

func isBackedUpAndRestored(w *world, buckets *minio.Server) {
	first := w.newStore(nil)
	w.serveFrom(first)
	w.publish("1.0.0", "1.1.0")
	w.OK("tfcache", "withdraw", "provider", "corp/db", "1.1.0", "--reason", "drops indexes", "--server", address)
	lists := func() string {
		_, providers := w.get("/api/v1/published/providers/corp/db")
		_, module := w.get("/api/v1/published/modules/corp/network/aws/1.1.0")
		return providers + module
	}
	before := lists()
	w.want(w.follow("tfcache export --published", first.env...), 0, "Exported 4 published versions")
	operator := w.With(first.env...)
	w.want(operator.Run("tfcache", "export", "all.tar", "--all"), 0, "4 published versions")

	archives, _ := filepath.Glob(filepath.Join(first.folder(), "published/archives/*.zip"))
	w.Write(archives[0], "rotten")
	testbed.Must(w.t, os.RemoveAll(filepath.Join(first.folder(), "published/versions/modules/corp/network/aws/1.1.0")))
	w.want(operator.Run("tfcache", "verify", "--repair"), 1, archives[0], "its record is missing", "2 faults", "import a backup")
	if w.Read(archives[0]) != "rotten" {
		w.t.Error("the repair touched the only copy")
	}
	w.want(operator.Run("tfcache", "export", "--published", "backup.tar"), 1, "damaged")
	w.want(operator.Run("tfcache", "export", "--published", "rest.tar", "--allow-incomplete"), 0, "Skipped module corp/network/aws 1.1.0", "Exported 2 published versions")

	for _, target := range []store{first, w.newStore(buckets)} {
		w.want(w.follow("tfcache import", target.env...), 0, "Imported 4 published versions", "Checked 4 published versions")
		w.serveFrom(target)
		if after := lists(); after != before || !strings.Contains(after, "drops indexes") {
			w.t.Errorf("the lists were\n%s\nand are\n%s", before, after)
		}
	}
	unit := w.unit("unit", "~> 1.0", "~> 1.0")
	unit.OK("tofu", "init")
	w.wantInstalled(unit, "1.0.0 1.1.0")
}

func outlastsAKill(w *world, buckets *minio.Server) {
	s := w.newStore(buckets)
	// The record is the write that publishes, and the index comes after it.
	for _, kill := range []struct {
		version, before string
		listed          bool
	}{{"1.0.0", "/published/versions/", false}, {"1.1.0", "/published/index/", true}} {
		victim := w.serveFrom(s)
		s.bucket.Use(func(writer http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodPut && strings.Contains(r.URL.Path, kill.before) {
				_ = victim.Kill()
				<-victim.Done()
				return
			}
			next.ServeHTTP(writer, r)
		})
		publish := w.provider(kill.version)
		w.want(w.Run("tfcache", publish...), 1, "again is safe")
		s.bucket.Use(nil)

		w.serveFrom(s).Until("the list is as the records say", func() bool {
			_, list := w.get("/v1/published/providers/corp/db/versions")
			return strings.Contains(list, kill.version) == kill.listed
		})
		if status, _ := w.get("/v1/published/providers/corp/db/" + kill.version + "/download/freebsd/arm"); (status == http.StatusOK) != kill.listed {
			w.t.Errorf("after a kill before %s, the package has status %d", kill.before, status)
		}
		w.With(s.env...).OK("tfcache", "verify")
		w.OK("tfcache", publish...)
	}
}
