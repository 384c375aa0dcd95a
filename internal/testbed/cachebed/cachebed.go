// Package cachebed gives the tests of the cache and its parts a stand-in registry,
// a cache folder and a clock.
package cachebed

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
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

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// Bed is a stand-in registry with acme/thing 1.0.0, a cache folder, and a clock
// that a test can move.
type Bed struct {
	*testing.T
	Origin *standin.Registry
	Client *registry.Client
	Dir    string
	Pkg    registry.Package
	log    *zap.Logger
	Logs   *observer.ObservedLogs
	ahead  atomic.Int64
}

// The provider that a bed has, and the program in its archives.
const (
	Thing        = "acme/thing"
	ThingProgram = "terraform-provider-thing"
)

// New starts the stand-in, until the test ends.
func New(t *testing.T) *Bed {
	t.Helper()
	origin, err := standin.Start(t.TempDir())
	testbed.Must(t, err)
	t.Cleanup(origin.Close)
	core, logs := observer.New(zap.WarnLevel)
	r := &Bed{T: t, Origin: origin, Dir: filepath.Join(testbed.TempDir(t), "cache"), log: zap.New(core), Logs: logs}
	r.Client = registry.NewClient(registry.Options{Transport: origin.Transport(), RetryWait: time.Millisecond, StallTimeout: time.Minute})
	r.Pkg = r.Publish("1.0.0", ThingZip(t, 1))
	return r
}

// Zipped is one entry of a test's archive.
type Zipped struct {
	Name, Content string
	Mode          fs.FileMode
	Stored        bool
}

// ZipOf makes an archive.
func ZipOf(t testing.TB, entries ...Zipped) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, entry := range entries {
		header := &zip.FileHeader{Name: entry.Name, Method: zip.Deflate}
		if entry.Stored {
			header.Method = zip.Store
		}
		if entry.Mode != 0 {
			header.SetMode(entry.Mode)
		}
		to, err := writer.CreateHeader(header)
		testbed.Must(t, err)
		_, err = io.WriteString(to, entry.Content)
		testbed.Must(t, err)
	}
	testbed.Must(t, writer.Close())
	return archive.Bytes()
}

// Noise does not compress.
func Noise(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

// ThingZip is a package of about 100 kB, whose bytes follow from seed.
func ThingZip(t testing.TB, seed byte) []byte {
	return ZipOf(t, Zipped{Name: "docs/LICENSE", Content: "free", Mode: 0o644}, Zipped{Name: ThingProgram, Content: Noise(seed, 100_000), Mode: 0o755})
}

// ThingAt names a version of acme/thing for this platform.
func ThingAt(t testing.TB, version string) registry.Package {
	provider, err := registry.ParseProvider(Thing, "registry.example.test")
	testbed.Must(t, err)
	parsed, err := registry.ParseVersion(version)
	testbed.Must(t, err)
	return registry.Package{Provider: provider, Version: parsed, Platform: registry.ThisPlatform()}
}

// Publish adds a version of acme/thing to the stand-in.
func (r *Bed) Publish(version string, archive []byte) registry.Package {
	testbed.Must(r, r.Origin.Publish(standin.Provider{Address: Thing, Version: version, Archive: archive, Platforms: []string{standin.ThisPlatform}}))
	return ThingAt(r, version)
}

// Pass moves the caches' clock.
func (r *Bed) Pass(duration time.Duration) { r.ahead.Add(int64(duration)) }

// Open is a new process on the bed's folder, as far as a cache can tell. It waits
// for the origin and the bucket however loaded the machine is.
func (r *Bed) Open(changes ...func(*cache.Options)) *View {
	r.Helper()
	options := cache.Options{Dir: r.Dir, Log: r.log, Now: func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }}
	options.BucketPatience = store.Patience{Glance: time.Hour, Lookup: time.Hour, Other: time.Hour}
	for _, change := range changes {
		change(&options)
	}
	c, err := cache.Open(r.Context(), options)
	testbed.Must(r, err)
	r.Cleanup(func() { _ = c.Close() })
	c.Sources.Patience = time.Hour
	return From(c, r.Client.Origin(registry.OriginOptions{}))
}

// WhenOffline is a change for Open.
func WhenOffline(o *cache.Options) { o.Offline = true }

// Hooked is a change for Open.
func Hooked(hook filesys.Hook) func(*cache.Options) {
	return func(o *cache.Options) { o.Files.Hook = hook }
}

// InFolder is a change for Open.
func InFolder(dir string) func(*cache.Options) { return func(o *cache.Options) { o.Dir = dir } }

// TreeOf gets the evidence, and then the tree.
func TreeOf(ctx context.Context, v *View, pkg registry.Package, hashes ...registry.Hash) (cache.Tree, error) {
	evidence, err := v.Evidence(ctx, pkg, cache.Choice{Hashes: hashes})
	if err != nil {
		return cache.Tree{}, err
	}
	return v.Tree(ctx, evidence)
}

// ArchiveOf gets the evidence, and then the archive's bytes.
func ArchiveOf(ctx context.Context, v *View, pkg registry.Package) ([]byte, error) {
	evidence, err := v.Evidence(ctx, pkg, cache.Choice{})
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

// Tree gets a tree, and checks its hash as a client would.
func (r *Bed) Tree(v *View, pkg registry.Package, hashes ...registry.Hash) cache.Tree {
	r.Helper()
	tree, err := TreeOf(r.Context(), v, pkg, hashes...)
	testbed.Must(r, err)
	if want, err := dirhash.HashDir(tree.Dir, "", dirhash.Hash1); err != nil || string(tree.Hash) != want {
		r.Fatalf("the tree is said to have hash %s, and has %s, %v", tree.Hash, want, err)
	}
	return tree
}

// Serves checks that a view gives the origin's bytes. Any goroutine may call it.
func (r *Bed) Serves(v *View, pkg registry.Package) {
	r.Helper()
	got, err := ArchiveOf(r.Context(), v, pkg)
	if err != nil || !bytes.Equal(got, r.Origin.Archive(Thing, pkg.Version.String(), standin.ThisPlatform)) {
		r.Errorf("%s: got %d bytes, %v", pkg, len(got), err)
	}
}

// Lists checks the versions that a view lists.
func (r *Bed) Lists(v *View, want cache.Freshness, versions string) {
	r.Helper()
	list, err := v.Versions(r.Context(), r.Pkg.Provider, want)
	var got []string
	for _, version := range list.Versions() {
		got = append(got, version.String())
	}
	if err != nil || strings.Join(got, " ") != versions {
		r.Errorf("listed %q, %v; want %s", got, err, versions)
	}
}

// Downloaded checks how often 1.0.0 was downloaded.
func (r *Bed) Downloaded(times float64) {
	r.Helper()
	if got := r.Origin.Downloads(Thing, "1.0.0"); got != times {
		r.Errorf("the archive was downloaded %v times; want %v", got, times)
	}
}

// AskedNothing checks that the stand-in had no request.
func (r *Bed) AskedNothing() {
	r.Helper()
	if requests := r.Origin.Requests(); len(requests) > 0 {
		r.Errorf("the origin was asked: %v", requests)
	}
}

// Warned checks that a warning had these words.
func (r *Bed) Warned(words string) {
	r.Helper()
	if r.Logs.FilterMessageSnippet(words).Len() == 0 {
		r.Errorf("no warning says %q: %v", words, r.Logs.All())
	}
}

// FailsWith checks that an error has each of the words.
func (r *Bed) FailsWith(err error, words ...string) {
	r.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			r.Errorf("got %v; want an error that says %q", err, word)
		}
	}
}

// Files lists the files in the cache folder whose path holds part.
func (r *Bed) Files(part string) (paths []string) {
	_ = filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(filepath.ToSlash(strings.TrimPrefix(path, r.Dir)), part) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// HoldsNo checks that no file's path in the cache folder holds any of the parts.
func (r *Bed) HoldsNo(parts ...string) {
	r.Helper()
	for _, part := range parts {
		if left := r.Files(part); len(left) > 0 {
			r.Errorf("the cache holds %q", left)
		}
	}
}

// Overwrite writes through a read-only mode, as root would.
func (r *Bed) Overwrite(path string, content []byte) {
	r.Helper()
	_ = os.Chmod(path, 0o600)
	testbed.Must(r, os.WriteFile(path, content, 0o600))
}

// Barrier holds back requests until it is lifted.
type Barrier struct {
	Waiting atomic.Int32
	lifted  chan struct{}
	Lift    func()
}

// NewBarrier makes one that is lifted when the test ends, if not before.
func NewBarrier(t testing.TB) *Barrier {
	b := &Barrier{lifted: make(chan struct{})}
	b.Lift = sync.OnceFunc(func() { close(b.lifted) })
	t.Cleanup(b.Lift)
	return b
}

func (b *Barrier) wait(ctx context.Context) {
	b.Waiting.Add(1)
	select {
	case <-b.lifted:
	case <-ctx.Done():
	}
}

// Reached waits until so many are held back.
func (b *Barrier) Reached(t testing.TB, by int32) {
	t.Helper()
	testbed.Until(t, "the barrier to be reached", func() bool { return b.Waiting.Load() >= by })
}

// Bar holds back the origin's requests whose path ends so.
func (r *Bed) Bar(suffix string) *Barrier {
	b := NewBarrier(r)
	r.Origin.Use(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, suffix) && request.Host != standin.ReleasesHost {
			b.wait(request.Context())
		}
		next.ServeHTTP(w, request)
	})
	return b
}

// scripted is a source whose downloads a test writes itself.
type scripted struct {
	source.Source
	download func(context.Context, registry.Sink) error
}

func (s scripted) Download(ctx context.Context, _ registry.Services, _ registry.Evidence, sink registry.Sink) error {
	return s.download(ctx, sink)
}

// Halting sends half of an archive, and the rest when the barrier is lifted.
func Halting(archive []byte, b *Barrier) func(context.Context, registry.Sink) error {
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

// UnreachableOrigin is for a test with no stand-in. It needs no discovery for
// acme/thing's host, and can dial nothing.
func UnreachableOrigin() source.Source {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("this test has no network")
	}}
	return registry.NewClient(registry.Options{Transport: transport}).Server(&url.URL{Scheme: "https", Host: "server.example.test"})
}

// Refused checks that an error is a failure to verify.
func (r *Bed) Refused(err error) {
	r.Helper()
	if _, ok := errors.AsType[*registry.VerifyError](err); !ok {
		r.Errorf("got %v; want a failure to verify", err)
	}
}

// Mirror serves acme/thing 1.0.0 as a network mirror that names these hashes.
func (r *Bed) Mirror(v *View, archive []byte, hashes ...registry.Hash) *View {
	r.Origin.Handle("hashes.example.test", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, ".zip") {
			http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(archive))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"archives": map[string]any{standin.ThisPlatform: map[string]any{"url": "a.zip", "hashes": hashes}}})
	}))
	return From(v.Cache, r.Client.Mirror(&url.URL{Scheme: "https", Host: "hashes.example.test", Path: "/"}))
}

// Branch is the address of a branch of a git module.
func (r *Bed) Branch(name string) registry.Location {
	location, err := r.Client.Location("git::https://git.example.test/net.git?ref=" + name)
	testbed.Must(r, err)
	return location
}

// ImportBranches imports one archive, which follows from the commit, for each branch.
func (r *Bed) ImportBranches(c *cache.Cache, commit string, names ...string) {
	r.Helper()
	dir, archive, pending := r.TempDir(), new(bytes.Buffer), c.StartImport()
	defer pending.Discard()
	testbed.Must(r, os.WriteFile(filepath.Join(dir, "main.tf"), []byte("# "+commit), 0o600))
	testbed.Must(r, modulearchive.Pack(archive, dir))
	file, err := pending.Stage(archive)
	testbed.Must(r, err)
	for _, name := range names {
		at := r.Branch(name)
		testbed.Must(r, pending.AddModule(modules.Module{Address: at.String(), ID: at.ID(), Revision: commit, Digest: file.Digest}, file))
	}
	testbed.Must(r, pending.Commit(r.Context()))
}

// BranchIsAt checks the commit that a cache gives for a branch.
func (r *Bed) BranchIsAt(c *cache.Cache, name, commit string) {
	r.Helper()
	archive, err := c.Modules.OpenAt(r.Context(), r.Branch(name), nil, time.Now())
	testbed.Must(r, err)
	defer archive.Close()
	if archive.Revision != commit {
		r.Errorf("%s is at %s; want %s", name, archive.Revision, commit)
	}
}

// View is a cache in front of a source, with both at hand.
type View struct {
	*cache.View
	Cache  *cache.Cache
	Source source.Source
}

// From is [cache.Cache.From].
func From(c *cache.Cache, from source.Source) *View { return &View{c.From(from), c, from} }

// Script gives a view's source other downloads.
func Script(v *View, download func(context.Context, registry.Sink) error) *View {
	return From(v.Cache, scripted{v.Source, download})
}
