package ledger

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/uses"
	"github.com/tfcache/tfcache/storage"
)

const key = "uses.json.gz"

type world struct {
	*testing.T
	blobs storage.Blobs
	now   time.Time
}

func newWorld(t *testing.T) *world {
	t.Helper()
	dir := t.TempDir()
	disk := storage.NewDisk(dir, func() (string, error) { return dir, nil })
	return &world{T: t, blobs: disk, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func (w *world) replica() *Ledger { return New(w.blobs, key, func() time.Time { return w.now }) }

func (w *world) sync(replicas ...*Ledger) {
	w.Helper()
	for _, l := range replicas {
		if err := l.Sync(w.Context()); err != nil {
			w.Fatal(err)
		}
	}
}

func (w *world) want(l *Ledger, want ...string) {
	w.Helper()
	all, _ := l.Uses()
	var got []string
	for _, use := range all {
		got = append(got, fmt.Sprint(use.Caller, " ", use.Unit, " ", use.Version, map[bool]string{true: " superseded"}[use.Superseded]))
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("the records differ (-want +got):\n%s", diff)
	}
}

func report(unit, version string) uses.Report {
	return uses.Report{Units: []uses.Unit{{Path: unit, Packages: []uses.Package{{Provider: "example.com/acme/db", Version: version}}}}}
}

func TestReplicasAndRestartsKeepEveryRecord(t *testing.T) {
	w := newWorld(t)
	one, other := w.replica(), w.replica()
	one.Add("a", report("net", "1.0.0"))
	other.Add("b", report("app", "1.0.0"))
	w.sync(one)
	// This is a write that crossed the first one.
	if err := other.write(t.Context(), other.records); err != nil {
		t.Fatal(err)
	}
	restarted := w.replica()
	w.sync(one, other, restarted)
	for _, l := range []*Ledger{one, other, restarted} {
		w.want(l, "a net 1.0.0", "b app 1.0.0")
	}
}

func TestARecordIsSupersededAndThenExpires(t *testing.T) {
	w := newWorld(t)
	l := w.replica()
	l.Add("a", report("net", "1.0.0"))
	l.Add("b", report("net", "1.0.0"))
	w.now = w.now.Add(Life / 2)
	l.Add("a", report("net", "2.0.0"))
	w.want(l, "a net 1.0.0 superseded", "a net 2.0.0", "b net 1.0.0")
	w.sync(l)

	w.now = w.now.Add(Life/2 + time.Hour)
	w.want(l, "a net 2.0.0")
	restarted := w.replica()
	w.sync(l, restarted)
	if len(restarted.records) != 2 {
		t.Errorf("the file should have one unit and its package, and has %v", restarted.records)
	}
}

func TestOneCallerCannotPushOutAnother(t *testing.T) {
	w := newWorld(t)
	l := w.replica()
	l.maxSize = 20_000
	l.Add("quiet", report("net", "1.0.0"))
	for i := range 1000 {
		l.Add("busy", report(fmt.Sprint("unit", i), "1.0.0"))
	}
	all, full := l.Uses()
	has := func(unit string) bool {
		return slices.ContainsFunc(all, func(use uses.Use) bool { return use.Unit == unit })
	}
	if l.size > l.maxSize || !full || !has("net") || !has("unit999") || has("unit0") {
		t.Errorf("the size is %d, full is %v, and the records are %v", l.size, full, all)
	}
}

func TestADamagedFileIsReplaced(t *testing.T) {
	w := newWorld(t)
	if err := w.blobs.Put(t.Context(), key, strings.NewReader("junk"), 4); err != nil {
		t.Fatal(err)
	}
	l, restarted := w.replica(), w.replica()
	l.Add("a", report("net", "1.0.0"))
	w.sync(l, restarted)
	w.want(restarted, "a net 1.0.0")
}

func TestATierReportsOnlyWhatIsNew(t *testing.T) {
	w := newWorld(t)
	l := w.replica()
	l.Add("a", report("net", "1.0.0"))
	_, told := l.Since(time.Time{})
	l.Add("a", report("app", "2.0.0"))
	got, _ := l.Since(told)
	if diff := cmp.Diff(report("app", "2.0.0"), got); diff != "" {
		t.Error(diff)
	}
}
