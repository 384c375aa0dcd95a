package cache

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func TestField17ANewVersionIsSeenAtOnceIfNeededAndElseWhenTheListExpires(t *testing.T) {
	r := newRig(t)
	v := r.open()
	r.lists(v, Freshness{}, "1.0.0")
	next := r.publish("1.1.0", thingZip(t, 2))
	r.origin.Reset()
	r.lists(v, Freshness{}, "1.0.0")
	r.lists(r.open(), Freshness{}, "1.0.0")
	r.askedNothing()
	r.lists(v, Freshness{Need: next.Version}, "1.0.0 1.1.0")

	r.publish("1.2.0", thingZip(t, 3))
	r.lists(v, Freshness{Refresh: true}, "1.0.0 1.1.0 1.2.0")
	r.publish("1.3.0", thingZip(t, 4))
	r.pass(freshFor)
	r.lists(v, Freshness{}, "1.0.0 1.1.0 1.2.0 1.3.0")
}

func TestAListFromTheFutureIsNotFreshForEver(t *testing.T) {
	r := newRig(t)
	r.pass(1000 * time.Hour)
	r.lists(r.open(), Freshness{}, "1.0.0")
	r.pass(-1000 * time.Hour)
	r.publish("1.1.0", thingZip(t, 2))
	r.lists(r.open(), Freshness{}, "1.0.0 1.1.0")
}

// answering makes the origin answer everything with the status stored, unless that is 0.
func (r *rig) answering() *atomic.Int32 {
	status := new(atomic.Int32)
	r.origin.Use(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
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
	r.publish("1.1.0", thingZip(t, 2))
	r.lists(r.open(), Freshness{}, "1.0.0 1.1.0")
	r.serves(r.open(), r.pkg)
	r.pass(24 * time.Hour)
	status := r.answering()
	// The 404 comes first, to show that it erases nothing.
	for _, code := range []int32{404, 503, 500, 429, 403} {
		status.Store(code)
		v, want := r.open(), "1.0.0 1.1.0"
		if code == 404 {
			want = "1.0.0"
		}
		r.lists(v, Freshness{}, want)
		r.lists(v, Freshness{Refresh: true}, want)
		r.tree(v, r.pkg)
		if services, err := v.Services(t.Context(), r.pkg.Provider.Hostname); err != nil || services.URLs[registry.ProvidersService] == "" {
			t.Errorf("after %d: services %v, %v", code, services, err)
		}
	}
	r.warned("using what is cached")

	status.Store(401)
	_, err := r.open().Versions(t.Context(), r.pkg.Provider, Freshness{})
	r.failsWith(err, "401")
}

func TestWorksOfflineWhenTheOriginHangs(t *testing.T) {
	r := newRig(t)
	r.lists(r.open(), Freshness{}, "1.0.0")
	r.publish("1.1.0", thingZip(t, 2))
	r.pass(time.Hour)
	v, hung := r.open(), r.bar("")
	v.cache.pace.patience = 10 * time.Millisecond
	_, err := v.Services(t.Context(), r.pkg.Provider.Hostname)
	testbed.Must(t, err)
	r.lists(v, Freshness{}, "1.0.0")

	// The fetch went on with nobody waiting for it.
	hung.lift()
	testbed.Until(t, "the late list to be stored", func() bool {
		return v.cache.lists.stored(t.Context(), v.cache, versionsKey(ViaOrigin, r.pkg.Provider), diskOnly).Reply.Has(thingAt(t, "1.1.0").Version)
	})
}

func TestAnOutageIsNeverNotFound(t *testing.T) {
	r := newRig(t)
	v, other := r.open(), thingAt(t, "1.1.0")
	r.lists(v, Freshness{}, "1.0.0")
	unknown := r.pkg.Provider
	unknown.Type = "unknown"
	ask := func() []error {
		_, listErr := v.Versions(t.Context(), unknown, Freshness{})
		_, evidenceErr := v.Evidence(t.Context(), other, Choice{})
		return []error{listErr, evidenceErr}
	}
	for _, err := range ask() {
		if !errors.Is(err, registry.ErrNotFound) {
			t.Errorf("with the origin up, got %v", err)
		}
	}
	r.origin.SetFault(standin.Down)
	_, err := v.Versions(t.Context(), r.pkg.Provider, Freshness{Need: other.Version})
	for _, err := range append(ask(), err) {
		if r.failsWith(err, "registry.example.test", "503"); errors.Is(err, registry.ErrNotFound) {
			t.Errorf("with the origin down, got %v", err)
		}
	}
}

func TestWorksOfflineAfterTheOriginWithdrawsAVersion(t *testing.T) {
	r := newRig(t)
	r.publish("1.1.0", thingZip(t, 2))
	r.serves(r.open(), r.pkg)
	r.origin.Withdraw(thing, "1.0.0")
	r.pass(time.Hour)
	v := r.open()
	r.lists(v, Freshness{}, "1.0.0 1.1.0")
	r.tree(v, r.pkg)
}

func TestWorksOfflineWithNoRequestAndListsOnlyWhatIsCached(t *testing.T) {
	r := newRig(t)
	online, described := r.open(), r.publish("1.1.0", thingZip(t, 2))
	r.lists(online, Freshness{}, "1.0.0 1.1.0")
	r.serves(online, r.pkg)
	evidence, err := online.Evidence(t.Context(), described, Choice{})
	testbed.Must(t, err)
	r.origin.Reset()

	v := r.open(whenOffline)
	r.lists(v, Freshness{Refresh: true}, "1.0.0")
	r.lists(v, Freshness{Need: described.Version}, "1.0.0")
	r.tree(v, r.pkg)
	_, err = v.Services(t.Context(), "never.example.test")
	testbed.Must(t, err)
	unknown := r.pkg.Provider
	unknown.Type = "unknown"
	_, listErr := v.Versions(t.Context(), unknown, Freshness{})
	_, evidenceErr := v.Evidence(t.Context(), described, Choice{})
	_, treeErr := v.Tree(t.Context(), evidence)
	for _, err := range []error{listErr, evidenceErr, treeErr} {
		if !errors.Is(err, ErrNotCached) || !strings.Contains(err.Error(), "--offline") {
			t.Errorf("got %v", err)
		}
	}
	r.askedNothing()
}

func TestWorksOfflineFromWhatWasImported(t *testing.T) {
	r := newRig(t)
	evidence, err := r.open(inFolder(t.TempDir())).Evidence(t.Context(), r.pkg, Choice{})
	testbed.Must(t, err)
	c := r.open().cache
	blob, err := c.receive("import", r.pkg, copyInto(strings.NewReader(string(thingZip(t, 1)))))
	testbed.Must(t, err)
	checked, err := c.checkArchive(t.Context(), evidence, blob, nil)
	testbed.Must(t, err)
	_, err = c.publishArchive(t.Context(), ViaImport, checked)
	testbed.Must(t, err)

	r.origin.SetFault(standin.Down)
	for _, v := range []*View{r.open(whenOffline), r.open()} {
		r.lists(v, Freshness{}, "1.0.0")
		r.tree(v, r.pkg)
	}
	r.origin.SetFault(standin.Healthy)
	r.serves(r.open(), r.pkg)
	r.downloaded(0)
}
