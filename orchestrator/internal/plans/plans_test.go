package plans

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each step is checked through a fresh Open, as the run after a kill would see it.
func TestOnlyAFinishedPlanMayBeApplied(t *testing.T) {
	dir, app := filepath.Join(t.TempDir(), "plans"), &estate.Target{Name: "app", Unit: &estate.Unit{Name: "app"}}
	check := func(want string) {
		t.Helper()
		folder, err := Open(dir)
		must(t, err)
		if err := folder.Check(app); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	folder, err := Begin(dir, dir, []*estate.Target{app}, false, false)
	must(t, err)
	must(t, folder.Reserve(app))
	check("failed or was not run")
	must(t, folder.Keep(app, Record{State: Ready}))
	must(t, folder.Save())
	check("")
	_, err = Begin(dir, dir, nil, false, true)
	must(t, err)
	check("")
	must(t, folder.Advance(app, Applying))
	check("out of date")
	_, err = Begin(dir, dir, nil, true, true) // a destroy's plans are never mixed with others
	must(t, err)
	check("not among the units planned")
}

func TestAppliesKeepEachOthersStepsUntilTheNextPlan(t *testing.T) {
	dir := t.TempDir()
	app, net := &estate.Target{Name: "app", Unit: &estate.Unit{Name: "app"}}, &estate.Target{Name: "net", Unit: &estate.Unit{Name: "net"}}
	plan := func(targets ...*estate.Target) {
		folder, err := Begin(dir, dir, targets, false, true)
		must(t, err)
		for _, target := range targets {
			must(t, folder.Reserve(target))
			must(t, folder.Keep(target, Record{State: Ready}))
		}
		must(t, folder.Save())
	}
	open := func() *Folder {
		folder, err := Open(dir)
		must(t, err)
		return folder
	}
	want := func(ofApp, ofNet State) {
		t.Helper()
		if got := open().Records(); got["app"].State != ofApp || got["net"].State != ofNet {
			t.Errorf("got %+v, want %s and %s", got, ofApp, ofNet)
		}
	}
	plan(app, net)
	first, second := open(), open()
	must(t, os.WriteFile(first.journal(), []byte(`{"target":"ne`), 0o600))
	must(t, first.Advance(net, Applying))
	must(t, second.Advance(app, Applying))
	must(t, first.Advance(net, Applied))
	want(Applying, Applied)
	plan(app)
	want(Ready, Applied)
}

func FuzzIndex(f *testing.F) {
	for _, seed := range []string{"", `{"format":2,"plans":{}}`, `{"format":1}`, `{"format":1,"plans":{"a":{"state":"ready","file":"../mine.tfplan"}}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		dir := filepath.Join(t.TempDir(), "plans")
		outside := filepath.Join(filepath.Dir(dir), "mine.tfplan")
		must(t, os.Mkdir(dir, 0o700))
		must(t, os.WriteFile(outside, nil, 0o600))
		must(t, os.WriteFile(filepath.Join(dir, indexName), index, 0o600))
		_, err := Begin(dir, dir, nil, false, false)
		must(t, err)
		if _, err := os.Stat(outside); err != nil {
			t.Errorf("a file outside the folder was removed: %v", err)
		}
	})
}

func TestPlansFollowTheirEstateToAnotherCheckout(t *testing.T) {
	top := t.TempDir()
	at := func(path string) string { return filepath.Join(top, filepath.FromSlash(path)) }
	must(t, os.MkdirAll(at("one/.git"), 0o700))
	must(t, os.MkdirAll(at("two/.git"), 0o700))
	for _, c := range []struct {
		planned, applied string
		carried, fits    bool
	}{
		{"one/dev", "two/dev", true, true},
		{"one/dev", "two/dev", false, true},
		{"one/dev", "two/prod", true, false},
		{"plain/dev", "plain/dev", false, true},
		{"plain/dev", "plain/prod", false, false},
		{"one/dev", "plain/dev", true, true},
	} {
		dir := filepath.Join(t.TempDir(), "plans")
		_, err := Begin(dir, at(c.planned), nil, false, false)
		if must(t, err); c.carried {
			must(t, os.Rename(dir, dir+"2"))
			dir += "2"
		}
		folder, err := Open(dir)
		must(t, err)
		if err := folder.CheckEstate(at(c.applied)); (err == nil) != c.fits {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestTheFolderKnowsWhatIsUnfinished(t *testing.T) {
	dir := t.TempDir()
	target := func(name string) *estate.Target { return &estate.Target{Name: name, Unit: &estate.Unit{Name: name}} }
	states := map[string]State{"applied": Ready, "broken": Ready, "held": Ready, "later": Ready, "provisional": Provisional, "waiting": Waiting}
	folder, err := Begin(dir, dir, []*estate.Target{target("failed")}, false, false)
	must(t, err)
	for name, state := range states {
		must(t, folder.Reserve(target(name)))
		must(t, folder.Keep(target(name), Record{State: state}))
	}
	must(t, folder.Save())
	want := func(names string) {
		t.Helper()
		folder, err = Open(dir)
		must(t, err)
		if got := strings.Join(folder.Unfinished(), " "); got != names {
			t.Errorf("got %q, want %q", got, names)
		}
	}
	want("failed provisional waiting")
	must(t, folder.Take([]*estate.Target{target("applied"), target("broken"), target("held")}))
	must(t, folder.Advance(target("applied"), Applied))
	must(t, folder.Advance(target("broken"), Applying))
	want("broken failed held provisional waiting")

	fresh := filepath.Join(t.TempDir(), "tfplan")
	must(t, os.WriteFile(fresh, []byte("new"), 0o600))
	must(t, folder.Replace(target("waiting"), fresh, Record{State: Ready}))
	want("broken failed held provisional waiting")
	must(t, folder.CheckFile(target("waiting")))
	must(t, folder.Advance(target("waiting"), Applied))
	want("broken failed held provisional")
}

func TestADigestCannotBeMadeWithoutItsPlan(t *testing.T) {
	keyOf := func(plan string) Key {
		file := filepath.Join(t.TempDir(), "tfplan")
		must(t, os.WriteFile(file, []byte(plan), 0o600))
		key, err := KeyOf(file)
		must(t, err)
		return key
	}
	key, password := keyOf("PK one"), []byte("hunter2")
	if key.Digest("a", password) != keyOf("PK one").Digest("a", password) {
		t.Error("another job would get another digest")
	}
	if key.Digest("a", password) == keyOf("PK two").Digest("a", password) || key.Digest("a", password) == key.Digest("b", password) {
		t.Error("one value has the same digest in two places")
	}
	if key.Encrypted || !keyOf(`{"encrypted_data":""}`).Encrypted {
		t.Error("only a zip file shows its values")
	}
}
