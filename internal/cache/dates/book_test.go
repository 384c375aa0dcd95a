package dates

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

var longAgo = time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)

// newPublicBed has its provider in a public registry.
func newPublicBed(t *testing.T) *cachebed.Bed {
	bed := cachebed.New(t)
	bed.Pkg.Provider.Hostname = registry.OpenTofuHost
	return bed
}

// look lists the bed's provider anew, as a new process would, and returns its dates.
func look(bed *cachebed.Bed, view *cachebed.View, from Sources) (Dates, error) {
	bed.Helper()
	list, err := view.Versions(bed.Context(), bed.Pkg.Provider, cache.Freshness{Refresh: true})
	testbed.Must(bed, err)
	var listed []string
	for _, version := range list.Versions() {
		listed = append(listed, version.String())
	}
	from.Transport = bed.Origin.Transport()
	return NewBook(view.Cache.Store, false).Dates(bed.Context(), from, OfProvider(bed.Context(), view, bed.Pkg.Provider, list), listed)
}

func mustLook(bed *cachebed.Bed, view *cachebed.View) Dates {
	bed.Helper()
	dates, err := look(bed, view, Sources{})
	testbed.Must(bed, err)
	return dates
}

// forbidDates fails the test if the public host of dates is asked.
func forbidDates(bed *cachebed.Bed) {
	bed.Origin.Handle(standin.DatesHost, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { bed.Errorf("%s was asked for", r.URL) }))
}

func TestAVersionThatTheRegistryHasYetToDateIsNewUntilItDoes(t *testing.T) {
	bed := newPublicBed(t)
	bed.Publish("0.9.0", nil)
	bed.Publish("1.1.0", nil)
	bed.Origin.SetDate(cachebed.Thing, "1.0.0", longAgo)
	view := bed.Open()
	if dates := mustLook(bed, view); !dates.Of("0.9.0").IsZero() || !dates.Of("1.0.0").Equal(longAgo) || !dates.Of("1.1.0").After(longAgo) {
		t.Errorf("got %v", dates)
	}
	bed.Origin.SetDate(cachebed.Thing, "1.1.0", longAgo)
	bed.Pass(time.Hour)
	if dates := mustLook(bed, view); !dates.Of("1.1.0").Equal(longAgo) {
		t.Errorf("got %v", dates)
	}
	forbidDates(bed)
	bed.Pass(time.Hour)
	mustLook(bed, view)
}

func TestReplicasAgreeOnWhenAVersionWasFirstSeen(t *testing.T) {
	bed, objects := cachebed.New(t), new(faults.Objects)
	replica := func() *cachebed.View {
		return bed.Open(cachebed.InFolder(testbed.TempDir(t)), func(o *cache.Options) { o.Bucket = new(faults.Injector).Bucket(objects) })
	}
	first := replica()
	mustLook(bed, first)
	bed.Publish("1.1.0", nil)
	seen := mustLook(bed, replica()).Of("1.1.0")
	bed.Pass(48 * time.Hour)
	for _, view := range []*cachebed.View{first, replica()} {
		if dates := mustLook(bed, view); seen.IsZero() || !dates.Of("1.1.0").Equal(seen) || !dates.Of("1.0.0").IsZero() {
			t.Errorf("got %v, and another replica saw 1.1.0 at %v", dates, seen)
		}
	}
}

func TestOnlyAServerThatIsDownSendsAMachineToThePublicHost(t *testing.T) {
	for status, goesPublic := range map[int]bool{http.StatusNotFound: false, http.StatusForbidden: false, http.StatusBadGateway: true} {
		bed := newPublicBed(t)
		bed.Origin.SetDate(cachebed.Thing, "1.0.0", longAgo)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, `{"errors":["no"]}`, status) }))
		defer server.Close()
		address, _ := url.Parse(server.URL)
		dates, err := look(bed, bed.Open(), Sources{Server: func(context.Context) (serverapi.Client, error) { return serverapi.Client{Server: address}, nil }})
		if err != nil || dates.Of("1.0.0").Equal(longAgo) != goesPublic {
			t.Errorf("after a %d: %v, %v", status, dates, err)
		}
	}
}

func TestAListGivesTheDatesOfWhatIsPublished(t *testing.T) {
	const entries = `{"versions":[{"version":"1.0.0","published":"2020-02-03T04:05:06Z"},{"version":"2.0.0","published":true}]}`
	for _, reply := range []string{entries, `{"modules":[` + entries + `]}`} {
		if dates := (Package{Reply: []byte(reply)}).listedDates(); len(dates.Published) != 1 || !dates.Of("1.0.0").Equal(longAgo) {
			t.Errorf("%s gave %v", reply, dates)
		}
	}
}

func TestABucketThatIsDownIsNoFirstSight(t *testing.T) {
	bed, injector := cachebed.New(t), new(faults.Injector)
	view := bed.Open(func(o *cache.Options) { o.Bucket = injector.Bucket(new(faults.Objects)) })
	injector.Strike(faults.GoesDown)
	defer injector.Heal()
	if dates, err := look(bed, view, Sources{}); err == nil {
		t.Errorf("got %v", dates)
	}
}

func TestAFirstSightOfflineIsCorrectedOnline(t *testing.T) {
	bed := newPublicBed(t)
	bed.Origin.SetDate(cachebed.Thing, "1.0.0", longAgo)
	view := bed.Open()
	list, err := view.Versions(bed.Context(), bed.Pkg.Provider, cache.Freshness{})
	testbed.Must(t, err)
	offline, err := NewBook(view.Cache.Store, true).Dates(bed.Context(), Sources{Transport: bed.Origin.Transport()}, OfProvider(bed.Context(), view, bed.Pkg.Provider, list), []string{"1.0.0"})
	testbed.Must(t, err)
	if online := mustLook(bed, view); !offline.Of("1.0.0").IsZero() || !online.Of("1.0.0").Equal(longAgo) {
		t.Errorf("got %v offline, and then %v", offline, online)
	}
}
