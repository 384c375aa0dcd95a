package cache_test

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func TestANewVersionIsSeenAtOnceIfNeededAndElseWhenTheListExpires(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	r.Lists(v, cache.Freshness{}, "1.0.0")
	next := r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Origin.Reset()
	r.Lists(v, cache.Freshness{}, "1.0.0")
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0")
	r.AskedNothing()
	r.Lists(v, cache.Freshness{Need: next.Version}, "1.0.0 1.1.0")

	r.Publish("1.2.0", cachebed.ThingZip(t, 3))
	r.Lists(v, cache.Freshness{Refresh: true}, "1.0.0 1.1.0 1.2.0")
	r.Publish("1.3.0", cachebed.ThingZip(t, 4))
	r.Pass(source.FreshFor)
	r.Lists(v, cache.Freshness{}, "1.0.0 1.1.0 1.2.0 1.3.0")
}

func TestAListFromTheFutureIsNotFreshForEver(t *testing.T) {
	r := newRig(t)
	r.Pass(1000 * time.Hour)
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0")
	r.Pass(-1000 * time.Hour)
	r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0 1.1.0")
}

// answering makes the origin answer everything with the status stored, unless that is 0.
func (r *rig) answering() *atomic.Int32 {
	status := new(atomic.Int32)
	r.Origin.Use(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if code := int(status.Load()); code != 0 {
			w.WriteHeader(code)
			return
		}
		next.ServeHTTP(w, request)
	})
	return status
}

func TestWorksOfflineWhateverTheOriginAnswers(t *testing.T) {
	r := newRig(t)
	r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0 1.1.0")
	r.Serves(r.Open(), r.Pkg)
	r.Pass(24 * time.Hour)
	status := r.answering()
	// The 404 comes first, to show that it erases nothing.
	for _, code := range []int32{404, 503, 500, 429, 403} {
		status.Store(code)
		v, want := r.Open(), "1.0.0 1.1.0"
		if code == 404 {
			want = "1.0.0"
		}
		r.Lists(v, cache.Freshness{}, want)
		r.Lists(v, cache.Freshness{Refresh: true}, want)
		r.Tree(v, r.Pkg)
		if services, err := v.Services(t.Context(), r.Pkg.Provider.Hostname); err != nil || services.URLs[registry.ProvidersService] == "" {
			t.Errorf("after %d: services %v, %v", code, services, err)
		}
	}
	r.Warned("using what is cached")

	status.Store(401)
	_, err := r.Open().Versions(t.Context(), r.Pkg.Provider, cache.Freshness{})
	r.FailsWith(err, "401")
}

func TestWorksOfflineWhenTheOriginHangs(t *testing.T) {
	r := newRig(t)
	r.Lists(r.Open(), cache.Freshness{}, "1.0.0")
	r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Pass(time.Hour)
	v, hung := r.Open(), r.Bar("")
	v.Cache.Sources.Patience = 10 * time.Millisecond
	_, err := v.Services(t.Context(), r.Pkg.Provider.Hostname)
	testbed.Must(t, err)
	r.Lists(v, cache.Freshness{}, "1.0.0")

	// The fetch went on with nobody waiting for it.
	hung.Lift()
	testbed.Until(t, "the late list to be stored", func() bool {
		raw, _ := os.ReadFile(r.Files("versions.json")[0])
		return strings.Contains(string(raw), "1.1.0")
	})
}

func TestAnOutageIsNeverNotFound(t *testing.T) {
	r := newRig(t)
	v, other := r.Open(), cachebed.ThingAt(t, "1.1.0")
	r.Lists(v, cache.Freshness{}, "1.0.0")
	unknown := r.Pkg.Provider
	unknown.Type = "unknown"
	ask := func() []error {
		_, listErr := v.Versions(t.Context(), unknown, cache.Freshness{})
		_, evidenceErr := v.Evidence(t.Context(), other, cache.Choice{})
		return []error{listErr, evidenceErr}
	}
	for _, err := range ask() {
		if !errors.Is(err, registry.ErrNotFound) {
			t.Errorf("with the origin up, got %v", err)
		}
	}
	r.Origin.SetFault(standin.Down)
	_, err := v.Versions(t.Context(), r.Pkg.Provider, cache.Freshness{Need: other.Version})
	for _, err := range append(ask(), err) {
		if r.FailsWith(err, "registry.example.test", "503"); errors.Is(err, registry.ErrNotFound) {
			t.Errorf("with the origin down, got %v", err)
		}
	}
}

func TestWorksOfflineAfterTheOriginWithdrawsAVersion(t *testing.T) {
	r := newRig(t)
	r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Serves(r.Open(), r.Pkg)
	r.Origin.Withdraw(cachebed.Thing, "1.0.0")
	r.Pass(time.Hour)
	v := r.Open()
	r.Lists(v, cache.Freshness{}, "1.0.0 1.1.0")
	r.Tree(v, r.Pkg)
}

func TestWorksOfflineWithNoRequestAndListsOnlyWhatIsCached(t *testing.T) {
	r := newRig(t)
	online, described := r.Open(), r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Lists(online, cache.Freshness{}, "1.0.0 1.1.0")
	r.Serves(online, r.Pkg)
	evidence, err := online.Evidence(t.Context(), described, cache.Choice{})
	testbed.Must(t, err)
	r.Origin.Reset()

	v := r.Open(cachebed.WhenOffline)
	r.Lists(v, cache.Freshness{Refresh: true}, "1.0.0")
	r.Lists(v, cache.Freshness{Need: described.Version}, "1.0.0")
	r.Tree(v, r.Pkg)
	_, err = v.Services(t.Context(), "never.example.test")
	testbed.Must(t, err)
	unknown := r.Pkg.Provider
	unknown.Type = "unknown"
	_, listErr := v.Versions(t.Context(), unknown, cache.Freshness{})
	_, evidenceErr := v.Evidence(t.Context(), described, cache.Choice{})
	_, treeErr := v.Tree(t.Context(), evidence)
	for _, err := range []error{listErr, evidenceErr, treeErr} {
		if !errors.Is(err, cache.ErrNotCached) || !strings.Contains(err.Error(), "--offline") {
			t.Errorf("got %v", err)
		}
	}
	r.AskedNothing()
}

func TestWorksOfflineFromWhatWasImported(t *testing.T) {
	r := newRig(t)
	evidence, err := r.Open(cachebed.InFolder(t.TempDir())).Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, err)
	pending := r.Open().Cache.StartImport()
	file, err := pending.Stage(bytes.NewReader(cachebed.ThingZip(t, 1)))
	testbed.Must(t, errors.Join(err, pending.AddPackage(t.Context(), store.Evidence{Evidence: evidence}, file), pending.Commit(t.Context())))

	r.Origin.SetFault(standin.Down)
	for _, v := range []*cachebed.View{r.Open(cachebed.WhenOffline), r.Open()} {
		r.Lists(v, cache.Freshness{}, "1.0.0")
		r.Tree(v, r.Pkg)
	}
	r.Origin.SetFault(standin.Healthy)
	r.Serves(r.Open(), r.Pkg)
	r.Downloaded(0)
}
