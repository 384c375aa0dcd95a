package cache

import (
	"errors"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/registry"
)

func TestWhichBytesAreServed(t *testing.T) {
	archives := map[string]*ratedArchive{
		"stored":          {installable: true, lock: lockUndecided},
		"import":          {installable: true, lock: lockUndecided},
		"stand-in":        {installable: true, lock: lockUndecided},
		"only evidence":   {lock: lockUndecided},
		"locked to other": {installable: true, lock: lockedToOther},
		"refused":         {installable: true, lock: lockUndecided, refusal: errors.New("unsigned")},
		"locked import":   {installable: true, lock: lockedToThis},
		"unsigned import": {installable: true, lock: lockedToThis, evidence: registry.Evidence{Mirrored: true}},
	}
	for _, test := range []struct {
		own, imported, standIn           string
		fresh, offline                   bool
		serve, ifUnreachable, ifNotFound string
	}{
		{},
		{offline: true},
		{own: "stored", imported: "locked import", serve: "stored"},
		{own: "only evidence", fresh: true, serve: "only evidence"},
		{own: "only evidence", ifUnreachable: "only evidence"},
		{own: "only evidence", fresh: true, offline: true, ifUnreachable: "only evidence"},
		{own: "locked to other", ifUnreachable: "locked to other", ifNotFound: "locked to other"},
		{own: "refused", offline: true, serve: "refused"},
		{own: "refused", imported: "import", offline: true, serve: "import"},
		{own: "locked to other", imported: "locked import", serve: "locked import"},
		{imported: "import", ifUnreachable: "import", ifNotFound: "import"},
		{imported: "unsigned import", ifUnreachable: "unsigned import", ifNotFound: "unsigned import"},
		{imported: "import", standIn: "stand-in", offline: true, serve: "import"},
		{own: "only evidence", standIn: "stand-in", ifUnreachable: "stand-in"},
		{standIn: "stand-in", offline: true, serve: "stand-in"},
	} {
		got := decide(situation{archives[test.own], archives[test.imported], archives[test.standIn], test.fresh, test.offline})
		if got != (decision{archives[test.serve], archives[test.ifUnreachable], archives[test.ifNotFound]}) {
			t.Errorf("%+v gave %+v", test, got)
		}
	}
}

func TestALockFileOutranksThePinAndThePinOutranksAge(t *testing.T) {
	storedAt := func(second int64) store.Archive { return store.Archive{Stored: time.Unix(second, 0)} }
	worstFirst := []*ratedArchive{
		{lock: lockedToOther, installable: true, pinned: true},
		{lock: lockUndecided, pinned: true},
		{lock: lockUndecided, installable: true, Archive: storedAt(2)},
		{lock: lockUndecided, installable: true, Archive: storedAt(1)},
		{lock: lockUndecided, installable: true, pinned: true, Archive: storedAt(3)},
		{lock: lockedToThis},
	}
	for i, want := range worstFirst {
		if got := best(worstFirst[:i+1]); got != want {
			t.Errorf("got %+v; want %+v", got, want)
		}
	}
}

func TestAnArchiveIsMatchedWithALockFilesHashes(t *testing.T) {
	own, other := registry.Digest{1}, registry.Digest{2}
	for _, test := range []struct {
		locked, tree registry.Hash
		mirrored     bool
		want         lockMatch
	}{
		{locked: own.Hash(), want: lockedToThis},
		{locked: "h1:a", tree: "h1:a", want: lockedToThis},
		{locked: "h1:a", tree: "h1:b", want: lockedToOther},
		{locked: "h1:a", want: lockUndecided},
		{locked: other.Hash(), want: lockedToOther},
		{locked: other.Hash(), mirrored: true, want: lockUndecided},
	} {
		if got := matchLock([]registry.Hash{test.locked}, registry.Evidence{Digest: own, Mirrored: test.mirrored}, test.tree); got != test.want {
			t.Errorf("%+v gave %d", test, got)
		}
	}
}
