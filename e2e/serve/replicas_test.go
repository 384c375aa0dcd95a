package serve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	fleetURL   = "https://tfcache.example.test"
	fleetToken = "fleet-token"
)

// fleet is replicas on one bucket, behind a balancer at fleetURL that takes them
// in turn and retries nothing.
type fleet struct {
	*testbed.Bed
	bucket *minio.Bucket

	mu       sync.Mutex
	replicas []*testbed.Server
	turn     int
	busy     map[*testbed.Server]*sync.WaitGroup // requests that have yet to reach it
}

func newFleet(t *testing.T, store *minio.Server, size int) *fleet {
	t.Parallel()
	f := &fleet{Bed: testbed.New(t), bucket: store.Bucket(t), busy: map[*testbed.Server]*sync.WaitGroup{}}
	f.Shell = f.With(f.bucket.Env()...)
	f.Write("tokens", fleetToken)
	for range size {
		f.add()
	}
	transport := f.Registry.Transport()
	f.Registry.Handle(strings.TrimPrefix(fleetURL, "https://"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.turn++
		replica := f.replicas[f.turn%len(f.replicas)]
		f.busy[replica].Add(1)
		reached := sync.OnceFunc(f.busy[replica].Done)
		f.mu.Unlock()
		defer reached()
		target, _ := url.Parse(replica.URL)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.Transport, proxy.ModifyResponse = transport, func(*http.Response) error { reached(); return nil }
		proxy.ServeHTTP(w, r)
	}))
	return f
}

func (f *fleet) add(flags ...string) *testbed.Server {
	replica := f.Serve(slices.Concat([]string{"--no-tls", "--token-file", "tokens"}, f.bucket.Flags(), flags)...)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas, f.busy[replica] = append(f.replicas, replica), &sync.WaitGroup{}
	return replica
}

// retire does with a gate what --drain-delay does with time: the replica stops
// once the balancer has turned away from it, with its replies still under way.
func (f *fleet) retire(replica *testbed.Server) {
	f.mu.Lock()
	f.replicas = slices.DeleteFunc(f.replicas, func(s *testbed.Server) bool { return s == replica })
	busy := f.busy[replica]
	f.mu.Unlock()
	busy.Wait()
	replica.Stop()
}

// install does what a client does, more cheaply. Any goroutine may call it.
func (f *fleet) install(t *testing.T, base, address, version string) {
	listing, _ := url.Parse(base + "/v1/mirror/registry.opentofu.org/" + address + "/" + version + ".json")
	var reply struct {
		Archives map[string]struct{ URL string }
	}
	if status, body := get(f.Bed, listing.String(), fleetToken); status != 200 || json.Unmarshal([]byte(body), &reply) != nil {
		t.Errorf("%s: %d %s", listing, status, body)
		return
	}
	archive, _ := listing.Parse(reply.Archives[standin.ThisPlatform].URL)
	if status, body := get(f.Bed, archive.String(), ""); body != string(f.Registry.Archive(address, version, standin.ThisPlatform)) {
		t.Errorf("%s: %d %.300q", archive, status, body)
	}
}

func (f *fleet) uploaded(replica *testbed.Server) {
	replica.Until("its uploads are done", func() bool {
		_, metrics := get(f.Bed, replica.URL+"/metrics", fleetToken)
		return strings.Contains(metrics, "tfcache_pending_uploads 0\n")
	})
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	store := minio.Start(t)

	t.Run("Once for 100 clients, and WorksOffline on a new replica", func(t *testing.T) {
		f := newFleet(t, store, 3)
		shell := through(f.Bed, fleetURL, fleetToken)
		var inits []*testbed.Process
		for _, client := range testbed.Clients(t) {
			inits = append(inits, unit(shell, client.Name, "registry.opentofu.org/acme/gadget 1.9.0").Start(client.Path, "init"))
		}
		var clients sync.WaitGroup
		for range 100 {
			clients.Go(func() { f.install(t, fleetURL, "acme/gadget", "1.9.0") })
		}
		clients.Wait()
		succeeds(t, inits...)
		if got := f.Registry.Downloads("acme/gadget", "1.9.0"); got != 1 {
			t.Errorf("it was downloaded %v times", got)
		}

		f.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if "https://"+r.Host == fleetURL {
				next.ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		old := slices.Clone(f.replicas)
		f.add()
		for _, replica := range old {
			f.retire(replica)
		}
		unit(shell, "later", "acme/gadget 1.9.0").OK("tofu", "init")
	})

	t.Run("NeverStuck when the one that is downloading is killed", func(t *testing.T) {
		f := newFleet(t, store, 2)
		var first atomic.Bool
		f.Registry.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Host == standin.CDNHost && strings.HasSuffix(r.URL.Path, ".zip") && first.CompareAndSwap(false, true) {
				<-r.Context().Done()
				return
			}
			next.ServeHTTP(w, r)
		})
		doomed, heir := f.replicas[0], f.replicas[1]
		go get(f.Bed, doomed.URL+"/v1/files/providers/registry.opentofu.org/acme/gadget/1.0.0/"+standin.ThisPlatform+
			"/default/terraform-provider-gadget_1.0.0_"+standin.ThisPlatform+".zip", fleetToken)
		doomed.Until("it is downloading", first.Load)
		testbed.Must(t, doomed.Signal(syscall.SIGKILL))
		doomed.Wait()
		f.mu.Lock()
		f.replicas = []*testbed.Server{heir}
		f.mu.Unlock()
		unit(through(f.Bed, fleetURL, fleetToken), "unit", "acme/gadget 1.0.0").OK("tofu", "init")
	})

	t.Run("serve through the bucket's outage, and upload afterwards", func(t *testing.T) {
		f := newFleet(t, store, 1)
		shell := through(f.Bed, fleetURL, fleetToken)
		unit(shell, "before", "acme/gadget 1.0.0").OK("tofu", "init")
		f.uploaded(f.replicas[0])
		f.bucket.SetDown(true)
		unit(shell, "held", "acme/gadget 1.0.0").OK("tofu", "init")
		unit(shell, "cold", "acme/gadget 1.9.0").OK("tofu", "init")
		f.bucket.SetDown(false)
		f.uploaded(f.replicas[0])
		f.install(t, f.add("--offline").URL, "acme/gadget", "1.9.0")
	})

	t.Run("a missing bucket or a wrong key stops the start", func(t *testing.T) {
		f := newFleet(t, store, 0)
		serve := slices.Concat([]string{"serve", "--listen", "127.0.0.1:0", "--until-file", "."}, f.bucket.Flags())
		for want, result := range map[string]testbed.Result{
			"no-such-bucket": f.Run("tfcache", append(serve, "--storage", "s3://no-such-bucket")...),
			"key":            f.With("AWS_SECRET_ACCESS_KEY=wrong-secret").Run("tfcache", serve...),
		} {
			if result.Exit != 1 || !strings.Contains(result.Stderr, want) {
				t.Error(result)
			}
		}
	})

	t.Run("a rolling restart under load fails no install", func(t *testing.T) {
		f := newFleet(t, store, 3)
		shell := through(f.Bed, fleetURL, fleetToken)
		for round, old := range slices.Clone(f.replicas) {
			// Each round has a cold package, so that a drain meets downloads and leases too.
			version := fmt.Sprintf("5.%d.0", round)
			testbed.Must(t, f.Registry.Publish(standin.Provider{Address: fmt.Sprint("acme/new", round), Version: version}))
			f.add()
			var inits []*testbed.Process
			for _, client := range testbed.Clients(t) {
				inits = append(inits, unit(shell, client.Name+version, fmt.Sprint("acme/new", round), "acme/widget").Start(client.Path, "init"))
			}
			var load sync.WaitGroup
			var installs atomic.Int32
			for range 4 {
				load.Go(func() {
					for range 500 {
						f.install(t, fleetURL, fmt.Sprint("acme/new", round), version)
						installs.Add(1)
						select {
						case <-old.Done():
							return
						case <-time.After(5 * time.Millisecond):
						}
					}
				})
			}
			testbed.Until(t, "the load is on", func() bool { return installs.Load() >= 8 })
			f.retire(old)
			load.Wait()
			succeeds(t, inits...)
		}
	})
}
