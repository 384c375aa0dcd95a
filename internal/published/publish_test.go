package published

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// A fault that lasts leaves the store as a kill at that call would.
func TestAVersionIsWholeOrAbsentAfterAFaultAtAnyCall(t *testing.T) {
	files := release(t, standin.Provider{})
	inFolderAndBucket(t, func(t *testing.T, inBucket bool) {
		recording := newSite(t, inBucket)
		_, err := publishProvider(t.Context(), recording.open(), files)
		testbed.Must(t, err)
		trials := 0
		for _, point := range recording.Points() {
			for _, fault := range []faults.Fault{faults.Breaks, faults.GoesDown, faults.LosesReply} {
				if !fault.AppliesTo(point) || !strings.Contains(point.Path, "published") {
					continue
				}
				trials++
				t.Run(fmt.Sprint(fault.Name, " at ", point), func(t *testing.T) { publishDuring(newSite(t, inBucket), fault, point, files) })
			}
		}
		if trials < 10 {
			t.Fatalf("only %d calls were struck", trials)
		}
	})
}

func publishDuring(s *site, fault faults.Fault, point faults.Point, files map[string][]byte) {
	ctx, first := s.Context(), s.open()
	s.StrikeAt(fault, point)
	_, failure := publishProvider(ctx, first, files)
	s.Heal()

	next := s.open()
	_, err := next.Reconcile(ctx)
	testbed.Must(s, err)
	_, unlisted := next.List(ctx, db, true)
	_, absent := next.Get(ctx, db, "1.0.0")
	if absent == nil || unlisted == nil || failure == nil {
		testbed.Must(s, unlisted)
		mustServe(s.T, next, db)
	} else if !errors.Is(absent, registry.ErrNotFound) || !errors.Is(unlisted, registry.ErrNotFound) {
		s.Fatal(absent, unlisted)
	}
	_, err = publishProvider(ctx, next, files)
	testbed.Must(s, err)
	mustServe(s.T, next, db)
}

func TestEachFolderIsSyncedBeforePublishingSucceeds(t *testing.T) {
	s := newSite(t, false)
	_, err := publishProvider(t.Context(), s.open(), release(t, standin.Provider{}))
	testbed.Must(t, err)
	synced := map[string]bool{}
	for _, point := range s.Points() {
		synced[point.Path] = synced[point.Path] || point.Op == filesys.Sync
	}
	for _, folder := range []string{"", "/published", "/published/archives", "/published/versions/providers/corp/db", "/published/versions/providers/corp/db/1.0.0"} {
		if !synced["/cache"+folder] {
			t.Errorf("cache%s was not synced", folder)
		}
	}
}

func TestOfReplicasThatRaceOneWinsAndNoVersionIsLost(t *testing.T) {
	inFolderAndBucket(t, func(t *testing.T, inBucket bool) {
		const replicas = 6
		s := newSite(t, inBucket)
		var group sync.WaitGroup
		var winners atomic.Int32
		for n := range replicas {
			store, files := s.open(), map[string]string{"main.tf": fmt.Sprintf("# from replica %d\n", n)}
			group.Go(func() {
				if _, err := publishModule(t.Context(), store, "1.0.0", files); err == nil {
					winners.Add(1)
				} else if !errors.Is(err, ErrConflict) {
					t.Error(err)
				}
				if _, err := publishModule(t.Context(), store, Version(fmt.Sprintf("2.%d.0", n)), files); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		list, err := s.open().List(t.Context(), network, true)
		if err != nil || winners.Load() != 1 || len(list.Versions) != replicas+1 {
			t.Fatalf("%d won, and the list is %v: %v", winners.Load(), list, err)
		}
	})
}

func TestAVersionNeverChanges(t *testing.T) {
	inFolderAndBucket(t, func(t *testing.T, inBucket bool) {
		store := newSite(t, inBucket).open()
		signer, err := standin.NewSigner()
		testbed.Must(t, err)
		for _, want := range []bool{true, false} { // each release has a signature of its own
			if created, err := publishProvider(t.Context(), store, release(t, standin.Provider{Signer: signer})); err != nil || created != want {
				t.Fatalf("created is %t: %v", created, err)
			}
		}
		for _, other := range []standin.Provider{{Signer: signer, Note: "rebuilt"}, {}} {
			if _, err := publishProvider(t.Context(), store, release(t, other)); !errors.Is(err, ErrConflict) {
				t.Errorf("%+v gave %v", other, err)
			}
		}
	})
}

func TestALostIndexIsMadeAgainWithItsWithdrawals(t *testing.T) {
	s := newSite(t, false)
	store := s.open()
	for _, version := range []Version{"1.10.0", "1.9.0", "2.0.0-RC1"} {
		_, err := publishModule(t.Context(), store, version, map[string]string{"main.tf": ""})
		testbed.Must(t, err)
	}
	_, err := store.SetWithdrawal(t.Context(), network, "1.10.0", &Withdrawal{Reason: "broken"})
	testbed.Must(t, err)
	testbed.Must(t, os.WriteFile(store.vault.place(layout.PublishedIndex(network.parts())), []byte("{"), 0o600))
	list, err := s.open().List(t.Context(), network, false)
	if err != nil || len(list.Versions) != 3 || list.Latest() != "1.9.0" || list.Versions[1].Reason != "broken" {
		t.Fatalf("%+v: %v", list, err)
	}
}

func TestAReplicaServesWhatItHasServedWhileTheBucketHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, true)
		store := s.open()
		_, err := publishModule(t.Context(), store, "1.0.0", map[string]string{"main.tf": ""})
		testbed.Must(t, err)
		mustServe(t, store, network)
		s.Strike(faults.Hangs)
		defer s.Heal()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second) // a client allows twice that
		defer cancel()
		if list, err := store.List(ctx, network, true); err != nil || list.Latest() != "1.0.0" {
			t.Fatal(list, err)
		}
		mustServe(t, store, network)
		if _, err := store.List(t.Context(), db, false); err == nil || errors.Is(err, registry.ErrNotFound) {
			t.Errorf("an outage gave: %v", err)
		}
	})
}

func TestAListCostsOneRequestHoweverLongItIs(t *testing.T) {
	s := newSite(t, true)
	store := s.open()
	for n := range 20 {
		_, err := publishModule(t.Context(), store, Version(fmt.Sprintf("1.%d.0", n)), map[string]string{"main.tf": ""})
		testbed.Must(t, err)
	}
	requests := func() (count int) {
		for _, point := range s.Points() {
			if point.Place == faults.InBucket && point.Op != "download" && strings.Contains(point.Path, "published") {
				count++
			}
		}
		return count
	}
	replica, before := s.open(), requests()
	list, err := replica.List(t.Context(), network, false)
	if made := requests() - before; err != nil || len(list.Versions) != 20 || made != 1 {
		t.Fatalf("it took %d requests: %v", made, err)
	}
}
