package cache

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// rig is a stand-in registry with acme/thing 1.0.0, a cache folder, and a clock
// that a test can move.
type rig struct {
	*testing.T
	origin *standin.Registry
	client *registry.Client
	dir    string
	pkg    registry.Package
	log    *zap.Logger
	logs   *observer.ObservedLogs
	ahead  atomic.Int64
}

const thing, thingProgram = "acme/thing", "terraform-provider-thing"

func newRig(t *testing.T) *rig {
	t.Helper()
	origin, err := standin.Start(t.TempDir())
	testbed.Must(t, err)
	t.Cleanup(origin.Close)
	core, logs := observer.New(zap.WarnLevel)
	r := &rig{T: t, origin: origin, dir: filepath.Join(testbed.TempDir(t), "cache"), log: zap.New(core), logs: logs}
	r.client = registry.NewClient(registry.Options{Transport: origin.Transport(), RetryWait: time.Millisecond, StallTimeout: time.Minute})
	r.pkg = r.publish("1.0.0", thingZip(t, 1))
	return r
}

// zipped is one entry of a test's archive.
type zipped struct {
	name, content string
	mode          fs.FileMode
	stored        bool
}

func zipOf(t testing.TB, entries ...zipped) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, entry := range entries {
		header := &zip.FileHeader{Name: entry.name, Method: zip.Deflate}
		if entry.stored {
			header.Method = zip.Store
		}
		if entry.mode != 0 {
			header.SetMode(entry.mode)
		}
		to, err := writer.CreateHeader(header)
		testbed.Must(t, err)
		_, err = io.WriteString(to, entry.content)
		testbed.Must(t, err)
	}
	testbed.Must(t, writer.Close())
	return archive.Bytes()
}

// noise does not compress.
func noise(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

// thingZip is a package of about 100 kB, whose bytes follow from seed.
func thingZip(t testing.TB, seed byte) []byte {
	return zipOf(t, zipped{name: "docs/LICENSE", content: "free", mode: 0o644}, zipped{name: thingProgram, content: noise(seed, 100_000), mode: 0o755})
}

func thingAt(t testing.TB, version string) registry.Package {
	provider, err := registry.ParseProvider(thing, "registry.example.test")
	testbed.Must(t, err)
	parsed, err := registry.ParseVersion(version)
	testbed.Must(t, err)
	return registry.Package{Provider: provider, Version: parsed, Platform: registry.ThisPlatform()}
}

func (r *rig) publish(version string, archive []byte) registry.Package {
	testbed.Must(r, r.origin.Publish(standin.Provider{Address: thing, Version: version, Archive: archive, Platforms: []string{standin.ThisPlatform}}))
	return thingAt(r, version)
}

func (r *rig) pass(duration time.Duration) { r.ahead.Add(int64(duration)) }

// open is a new process on the rig's folder, as far as a cache can tell. It waits
// for the origin however loaded the machine is.
func (r *rig) open(changes ...func(*Options)) *View {
	r.Helper()
	options := Options{Dir: r.dir, Log: r.log, Now: func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }}
	for _, change := range changes {
		change(&options)
	}
	c, err := Open(r.Context(), options)
	testbed.Must(r, err)
	r.Cleanup(func() { _ = c.Close() })
	c.pace.patience = time.Hour
	return c.From(r.client.Origin(registry.OriginOptions{}))
}

func whenOffline(o *Options) { o.Offline = true }

func inFolder(dir string) func(*Options) { return func(o *Options) { o.Dir = dir } }

func treeOf(ctx context.Context, v *View, pkg registry.Package, hashes ...registry.Hash) (Tree, error) {
	evidence, err := v.Evidence(ctx, pkg, Choice{Hashes: hashes})
	if err != nil {
		return Tree{}, err
	}
	return v.Tree(ctx, evidence)
}

func archiveOf(ctx context.Context, v *View, pkg registry.Package) ([]byte, error) {
	evidence, err := v.Evidence(ctx, pkg, Choice{})
	if err != nil {
		return nil, err
	}
	file, err := v.Archive(ctx, evidence)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// tree gets a tree, and checks its hash as a client would.
func (r *rig) tree(v *View, pkg registry.Package, hashes ...registry.Hash) Tree {
	r.Helper()
	tree, err := treeOf(r.Context(), v, pkg, hashes...)
	testbed.Must(r, err)
	if want, err := dirhash.HashDir(tree.Dir, "", dirhash.Hash1); err != nil || string(tree.Hash) != want {
		r.Fatalf("the tree is said to have hash %s, and has %s, %v", tree.Hash, want, err)
	}
	return tree
}

// serves checks that a view gives the origin's bytes. Any goroutine may call it.
func (r *rig) serves(v *View, pkg registry.Package) {
	r.Helper()
	got, err := archiveOf(r.Context(), v, pkg)
	if err != nil || !bytes.Equal(got, r.origin.Archive(thing, pkg.Version.String(), standin.ThisPlatform)) {
		r.Errorf("%s: got %d bytes, %v", pkg, len(got), err)
	}
}

func (r *rig) lists(v *View, want Freshness, versions string) {
	r.Helper()
	list, err := v.Versions(r.Context(), r.pkg.Provider, want)
	var got []string
	for _, version := range list.Versions() {
		got = append(got, version.String())
	}
	if err != nil || strings.Join(got, " ") != versions {
		r.Errorf("listed %q, %v; want %s", got, err, versions)
	}
}

func (r *rig) downloaded(times float64) {
	r.Helper()
	if got := r.origin.Downloads(thing, "1.0.0"); got != times {
		r.Errorf("the archive was downloaded %v times; want %v", got, times)
	}
}

func (r *rig) askedNothing() {
	r.Helper()
	if requests := r.origin.Requests(); len(requests) > 0 {
		r.Errorf("the origin was asked: %v", requests)
	}
}

func (r *rig) warned(words string) {
	r.Helper()
	if r.logs.FilterMessageSnippet(words).Len() == 0 {
		r.Errorf("no warning says %q: %v", words, r.logs.All())
	}
}

func (r *rig) failsWith(err error, words ...string) {
	r.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			r.Errorf("got %v; want an error that says %q", err, word)
		}
	}
}

// files lists the files in the cache folder whose path holds part.
func (r *rig) files(part string) (paths []string) {
	_ = filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(filepath.ToSlash(strings.TrimPrefix(path, r.dir)), part) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (r *rig) holdsNo(parts ...string) {
	r.Helper()
	for _, part := range parts {
		if left := r.files(part); len(left) > 0 {
			r.Errorf("the cache holds %q", left)
		}
	}
}

// overwrite writes through a read-only mode, as root would.
func (r *rig) overwrite(path string, content []byte) {
	r.Helper()
	_ = os.Chmod(path, 0o600)
	testbed.Must(r, os.WriteFile(path, content, 0o600))
}

// barrier holds back requests until it is lifted.
type barrier struct {
	waiting atomic.Int32
	lifted  chan struct{}
	lift    func()
}

func newBarrier(t testing.TB) *barrier {
	b := &barrier{lifted: make(chan struct{})}
	b.lift = sync.OnceFunc(func() { close(b.lifted) })
	t.Cleanup(b.lift)
	return b
}

func (b *barrier) wait(ctx context.Context) {
	b.waiting.Add(1)
	select {
	case <-b.lifted:
	case <-ctx.Done():
	}
}

func (b *barrier) reached(t testing.TB, by int32) {
	t.Helper()
	testbed.Until(t, "the barrier to be reached", func() bool { return b.waiting.Load() >= by })
}

// bar holds back the origin's requests whose path ends so.
func (r *rig) bar(suffix string) *barrier {
	b := newBarrier(r)
	r.origin.Use(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, suffix) && request.Host != standin.ReleasesHost {
			b.wait(request.Context())
		}
		next.ServeHTTP(w, request)
	})
	return b
}

// scripted is a source whose downloads a test writes itself.
type scripted struct {
	Source
	download func(context.Context, registry.Sink) error
}

func (s scripted) Download(ctx context.Context, _ registry.Services, _ registry.Evidence, sink registry.Sink) error {
	return s.download(ctx, sink)
}

func script(v *View, download func(context.Context, registry.Sink) error) *View {
	return v.cache.From(scripted{v.source, download})
}

// halting sends half of an archive, and the rest when the barrier is lifted.
func halting(archive []byte, b *barrier) func(context.Context, registry.Sink) error {
	return func(ctx context.Context, sink registry.Sink) error {
		half := len(archive) / 2
		sink.Total(int64(len(archive)))
		if _, err := sink.WriteAt(archive[:half], 0); err != nil {
			return err
		}
		if b.wait(ctx); ctx.Err() != nil {
			return ctx.Err()
		}
		_, err := sink.WriteAt(archive[half:], int64(half))
		return err
	}
}

// unreachableOrigin is for a test with no stand-in. It needs no discovery for
// acme/thing's host, and can dial nothing.
func unreachableOrigin() Source {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("this test has no network")
	}}
	return registry.NewClient(registry.Options{Transport: transport}).Server(&url.URL{Scheme: "https", Host: "server.example.test"})
}
