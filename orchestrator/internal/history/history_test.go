package history

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/statedir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newState(t *testing.T) statedir.Notes {
	return statedir.Open(t.TempDir(), atomicfile.Folder{}, false)
}

func TestOfTwoRunnersThatShareACacheTheLaterRunCounts(t *testing.T) {
	cache := atomicfile.Folder{Dir: t.TempDir()}
	first, second := statedir.Open(t.TempDir(), cache, true), statedir.Open(t.TempDir(), cache, true)
	must(t, Open(first, "/estate").Save([]string{"net"}))
	must(t, Open(second, "/estate").Save([]string{"app"}))
	must(t, OpenOutputs(second).EndChange("/net", "default", time.Unix(5, 0)))
	if names, _ := Open(first, "/estate").Unfinished(); !slices.Equal(names, []string{"app"}) || OpenOutputs(first).Changed("/net", "").Unix() != 5 {
		t.Errorf("the first runner remembers %q, and a change at %v", names, OpenOutputs(first).Changed("/net", ""))
	}
}

func TestRunsSideBySideKeepEachOthersNotes(t *testing.T) {
	runs := newState(t)
	first, second := Open(runs, "/estate"), Open(runs, "/estate")
	first.SetDuration("plan", "net", time.Hour)
	second.SetDuration("plan", "app", time.Minute)
	must(t, first.Save(nil))
	must(t, second.Save([]string{"app"}))

	next := Open(runs, "/estate")
	names, _ := next.Unfinished()
	if next.Duration("plan", "net") != time.Hour || next.Duration("plan", "app") != time.Minute || !slices.Equal(names, []string{"app"}) {
		t.Errorf("remembered %+v", next.old)
	}
	if _, remembered := Open(runs, "/other").Unfinished(); remembered {
		t.Error("another estate has this one's history")
	}
}

func TestOutputsCountAsChangedUntilARunSaysOtherwise(t *testing.T) {
	outputs := OpenOutputs(newState(t))
	expect := func(want time.Time, after string) {
		t.Helper()
		if got := outputs.Changed("/net", "dev"); !got.Equal(want) || !outputs.Changed("/net", "").Equal(want) {
			t.Errorf("after %s: got %v, want %v", after, got, want)
		}
	}
	must(t, outputs.BeginChange("/net", "dev", time.Unix(1, 0)))
	must(t, outputs.EndChange("/net", "dev", time.Time{}))
	expect(time.Time{}, "an apply that left them alone")

	must(t, outputs.BeginChange("/net", "dev", time.Unix(3, 0)))
	expect(time.Unix(3, 0), "a kill")

	must(t, outputs.BeginChange("/net", "dev", time.Unix(4, 0)))
	must(t, outputs.EndChange("/net", "dev", time.Time{}))
	expect(time.Unix(3, 0), "a kill, and an apply with nothing left to do")
	if !outputs.Changed("/net", "prod").IsZero() || !outputs.Changed("/app", "").IsZero() {
		t.Error("the change counts for another workspace or unit")
	}
}

func TestNeverStuckOnDamagedHistory(t *testing.T) {
	for _, damage := range []string{"", "{", `{"durations":null}`} {
		runs := newState(t)
		h := Open(runs, "/estate")
		must(t, h.Save(nil))
		must(t, h.estate.Write(fileName, []byte(damage)))
		h = Open(runs, "/estate")
		h.SetDuration("plan", "app", time.Second)
		if must(t, h.Save(nil)); Open(runs, "/estate").Duration("plan", "app") != time.Second {
			t.Errorf("after %q nothing is remembered", damage)
		}
	}
}

func TestLogsAndEstatesDoNotPileUp(t *testing.T) {
	runs, long := newState(t), time.Now().Add(-2*keptFor)
	idle, h := Open(runs, "/idle"), Open(runs, "/estate")
	must(t, idle.Save(nil))
	idleDir, _ := idle.estate.Dirs()
	must(t, os.Chtimes(idleDir, long, long))
	must(t, h.Save(nil))
	for i := range keptRuns + 3 {
		_, err := h.NewLogs(long.Add(time.Duration(i) * time.Second))
		must(t, err)
	}
	if left, _ := filepath.Glob(filepath.Join(filepath.Dir(idleDir), "*", "*")); len(left) != keptRuns+1 {
		t.Errorf("want one history and its last runs' logs, got %q", left)
	}
}
