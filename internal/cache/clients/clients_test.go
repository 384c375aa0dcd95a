package clients_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/bundle"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// bed has Terraform 1.5.7 and 1.9.8, and OpenTofu 1.9.1.
type bed struct {
	*cachebed.Bed
	makers *registry.Origin
}

func newBed(t *testing.T) bed {
	b := bed{Bed: cachebed.New(t)}
	b.makers = b.Client.Origin(registry.OriginOptions{})
	b.publish("terraform", "1.5.7")
	b.publish("terraform", "1.9.8")
	b.publish("tofu", "1.9.1")
	return b
}

func (b bed) publish(command, version string) {
	testbed.Must(b, b.Origin.PublishClient(testbed.FakeClient(command, version)))
}

// open is a new process that takes the stand-in for the makers.
func (b bed) open(changes ...func(*cache.Options)) *cache.Cache {
	c := b.Open(changes...).Cache
	c.Clients.Keys.StandIn = b.Origin.ClientKey()
	return c
}

func (b bed) elsewhere() func(*cache.Options) { return cachebed.InFolder(testbed.TempDir(b)) }

func exactly(product clientrelease.Product, text string) clients.Request {
	version, _ := registry.ParseVersion(text)
	return clients.Request{Wants: []clientrelease.Want{{Product: product, Exact: &version}}}
}

func within(text string, products ...clientrelease.Product) (request clients.Request) {
	for _, product := range products {
		request.Wants = append(request.Wants, clientrelease.Want{Product: product, Constraints: goversion.MustConstraints(goversion.NewConstraint(text))})
	}
	return request
}

var (
	terraform157 = exactly(clientrelease.Terraform, "1.5.7")
	tofu191      = exactly(clientrelease.OpenTofu, "1.9.1")
)

// installs checks which client a request gives. Any goroutine may call it.
func (b bed) installs(c *cache.Cache, request clients.Request, banner string) clients.Program {
	b.Helper()
	program, err := c.Clients.Install(b.Context(), b.makers, request)
	if text, _ := os.ReadFile(program.Path); err != nil || !strings.Contains(string(text), banner) {
		b.Errorf("%s gave %q, %v; want %s", request, text, err, banner)
	}
	return program
}

func (b bed) refuses(c *cache.Cache, request clients.Request, want error) {
	b.Helper()
	if _, err := c.Clients.Install(b.Context(), b.makers, request); !errors.Is(err, want) {
		b.Errorf("%s gave %v, want %v", request, err, want)
	}
}

func TestOnceAcrossGoroutinesProcessesAndReplicas(t *testing.T) {
	b, bucket := newBed(t), minio.Start(t).Bucket(t)
	shared := func(o *cache.Options) { o.Bucket = bucket.Open(t) }
	var all sync.WaitGroup
	for _, c := range []*cache.Cache{b.open(shared), b.open(shared), b.open(shared, b.elsewhere())} {
		for range 3 {
			all.Go(func() { b.installs(c, terraform157, "Terraform v1.5.7") })
		}
	}
	all.Wait()
	if times := b.Origin.ClientDownloads("terraform", "1.5.7", standin.ThisPlatform); times != 1 {
		t.Errorf("downloaded %v times", times)
	}
	b.Origin.Reset()
	b.installs(b.open(shared, b.elsewhere(), cachebed.WhenOffline), within(">= 1.0", clientrelease.Terraform), "Terraform v1.5.7")
	b.AskedNothing()

	// A bucket is no more trusted than any other place.
	b.refuses(b.Open(shared, b.elsewhere(), cachebed.WhenOffline).Cache, terraform157, cache.ErrNotCached)
}

func TestOnlyTheMakersKeysCountUnlessATestSaysOtherwise(t *testing.T) {
	b := newBed(t)
	t.Setenv(testbed.ClientKeyVariable, b.Origin.ClientKey())
	c := b.Open().Cache
	b.refuses(c, terraform157, clientrelease.ErrUnverified)
	b.refuses(c, tofu191, clientrelease.ErrUnverified)
	b.HoldsNo(".zip", "evidence.json")
}

func TestRefusesWhatItsMakerDidNotSign(t *testing.T) {
	for command, request := range map[string]clients.Request{"terraform": terraform157, "tofu": tofu191} {
		version := request.Wants[0].Exact.String()
		t.Run(command+" by another signer", func(t *testing.T) {
			b, release := newBed(t), testbed.FakeClient(command, version)
			var err error
			release.Signer, err = standin.NewSigner()
			testbed.Must(t, errors.Join(err, b.Origin.PublishClient(release)))
			b.refuses(b.open(), request, clientrelease.ErrUnverified)
			b.HoldsNo(".zip", "evidence.json")
		})
		t.Run(command+" damaged on the way", func(t *testing.T) {
			b := newBed(t)
			b.Origin.SetFault(standin.Corrupt)
			b.refuses(b.open(), request, clientrelease.ErrUnverified)
			b.HoldsNo(".zip")
			b.Origin.SetFault(standin.Healthy)
			b.installs(b.open(), request, version)
		})
		t.Run(command+" with another release's evidence", func(t *testing.T) {
			b := newBed(t)
			b.publish(command, "1.0.0")
			b.Origin.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				r.URL.Path = strings.ReplaceAll(r.URL.Path, version, "1.0.0")
				next.ServeHTTP(w, r)
			})
			b.refuses(b.open(), request, clientrelease.ErrUnverified)
		})
	}
}

func TestARangeKeepsItsReleaseAndAsksNothing(t *testing.T) {
	b, request := newBed(t), within(">= 1.5", clientrelease.Terraform)
	b.publish("terraform", "2.0.0-rc1")
	b.installs(b.open(), terraform157, "v1.5.7")
	b.installs(b.open(), request, "v1.9.8")

	b.publish("terraform", "1.10.0")
	b.Pass(90 * 24 * time.Hour)
	b.Origin.Reset()
	b.installs(b.open(), request, "v1.9.8")
	b.installs(b.open(), terraform157, "v1.5.7")
	b.AskedNothing()

	request.Upgrade = true
	b.installs(b.open(), request, "v1.10.0")
	request.Wants[0].Oldest = true
	b.installs(b.open(), request, "v1.5.7")
	b.refuses(b.open(), within("> 3", clientrelease.Terraform), registry.ErrNotFound)
	b.refuses(b.open(), exactly(clientrelease.Terraform, "1.2.3"), registry.ErrNotFound)
}

func TestTheFirstProductWithSuchAReleaseCounts(t *testing.T) {
	b, either := newBed(t), []clientrelease.Product{clientrelease.OpenTofu, clientrelease.Terraform}
	for range 2 {
		b.Origin.Reset()
		b.Pass(time.Hour)
		b.installs(b.open(), within("< 1.6", either...), "Terraform v1.5.7")
		b.installs(b.open(), within(">= 1.5", either...), "OpenTofu v1.9.1")
	}
	b.AskedNothing()
}

func TestAnOutageIsNoMissAndWhatIsCachedStandsIn(t *testing.T) {
	b, request := newBed(t), within(">= 1.5", clientrelease.Terraform)
	b.installs(b.open(), terraform157, "v1.5.7")
	b.Origin.SetFault(standin.Down)
	b.installs(b.open(), request, "v1.5.7")
	b.Warned("using the cached Terraform 1.5.7")
	_, err := b.open().Clients.Install(t.Context(), b.makers, tofu191)
	b.FailsWith(err, "OpenTofu 1.9.1", "unavailable")
	b.refuses(b.open(cachebed.WhenOffline), within("> 1.6", clientrelease.Terraform), cache.ErrNotCached)
}

func TestNeitherPruneNorEvictionTakesAClientInUse(t *testing.T) {
	b := newBed(t)
	idle, running := b.open(), b.open()
	gone := b.installs(idle, tofu191, "v1.9.1")
	testbed.Must(t, idle.Close())
	kept := b.installs(running, terraform157, "v1.5.7")
	b.Pass(time.Minute)
	tight := b.open(func(o *cache.Options) { o.MaxSize = 1 })
	b.installs(tight, exactly(clientrelease.Terraform, "1.9.8"), "v1.9.8")
	testbed.Must(t, tight.Close())
	if _, err := os.Stat(gone.Path); err == nil {
		t.Error("the idle client was not evicted")
	}

	pruned, err := upkeep.Prune(t.Context(), b.open(), upkeep.PruneOptions{MaxSize: new(int64)})
	testbed.Must(t, err)
	if len(pruned.Removed) != 1 || len(pruned.InUse) != 1 || pruned.InUse[0].Clients[0] != kept.Archive {
		t.Errorf("pruned %+v", pruned)
	}
	_, err = os.Stat(kept.Path)
	testbed.Must(t, err)
}

func TestVerifyFindsAndRepairMendsEachFile(t *testing.T) {
	for _, part := range []string{".zip", "evidence.json", "program"} {
		t.Run(part, func(t *testing.T) {
			b := newBed(t)
			path := b.installs(b.open(), terraform157, "v1.5.7").Path
			if part != "program" {
				path = b.Files(part)[0]
			}
			b.Overwrite(path, []byte("damaged"))
			c := b.open()
			audit, err := upkeep.Verify(t.Context(), c)
			if err != nil || audit.Clients != 1 || len(audit.Damage) != 1 || audit.Damage[0].Client.Archive.Version.String() != "1.5.7" {
				t.Fatalf("found %+v, %v", audit, err)
			}
			sources := func(tfaddr.Provider) ([]source.Source, error) { return []source.Source{b.makers}, nil }
			testbed.Must(t, errors.Join(upkeep.Repair(t.Context(), c, audit.Damage, sources)...))
			if audit, err = upkeep.Verify(t.Context(), c); err != nil || len(audit.Damage) > 0 {
				t.Errorf("left %+v, %v", audit, err)
			}
			b.installs(b.open(cachebed.WhenOffline), terraform157, "v1.5.7")
		})
	}
}

func TestABundleCannotBringItsOwnKey(t *testing.T) {
	b, file := newBed(t), filepath.Join(t.TempDir(), "bundle.tar")
	outside := b.open()
	b.installs(outside, tofu191, "v1.9.1")
	chosen, err := bundle.SelectAll(t.Context(), outside, nil)
	testbed.Must(t, err)
	_, err = bundle.Export(t.Context(), outside, chosen, file)
	testbed.Must(t, err)

	if _, err := bundle.Import(t.Context(), b.Open(b.elsewhere()).Cache, file, nil); !errors.Is(err, clientrelease.ErrUnverified) {
		t.Errorf("with the maker's key, the import gave %v", err)
	}
	inside := b.open(b.elsewhere(), cachebed.WhenOffline)
	_, err = bundle.Import(t.Context(), inside, file, nil)
	testbed.Must(t, err)
	b.installs(inside, tofu191, "v1.9.1")
}
