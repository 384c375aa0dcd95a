//go:build unix

package records

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/atomicfile"
)

func TestOnceAmongThoseWhoMissTogether(t *testing.T) {
	folder := In(atomicfile.Folder{Dir: t.TempDir()})
	var finds atomic.Int32
	var askers sync.WaitGroup
	for range 8 {
		askers.Go(func() {
			value, err := folder.Once(t.Context(), KeyOf("a"), func() ([]byte, bool, error) {
				finds.Add(1)
				return []byte("value"), true, nil
			})
			if string(value) != "value" || err != nil {
				t.Errorf("got %q and %v", value, err)
			}
		})
	}
	askers.Wait()
	if finds.Load() != 1 {
		t.Errorf("the value was found %d times", finds.Load())
	}
}

func TestARecordThatCannotBeBelievedIsAMiss(t *testing.T) {
	key, other := KeyOf("a"), KeyOf("b")
	spoilers := map[string]func(Folder) error{
		"cut short": func(f Folder) error { return os.Truncate(f.files.Path(string(key)), 6) },
		"renamed":   func(f Folder) error { return os.Rename(f.files.Path(string(other)), f.files.Path(string(key))) },
		"long unused": func(f Folder) error {
			defer f.Put(other, nil)
			return os.Chtimes(f.files.Path(string(key)), time.Time{}, time.Now().Add(-2*maxUnused))
		},
	}
	if os.Geteuid() == 0 {
		spoilers["another user's"] = func(f Folder) error { return os.Chown(f.files.Path(string(key)), 65534, 65534) }
	}
	for name, spoil := range spoilers {
		folder := In(atomicfile.Folder{Dir: t.TempDir()})
		folder.Put(key, []byte("value"))
		folder.Put(other, []byte("value"))
		_, before := folder.Get(key)
		err := spoil(folder)
		if _, after := folder.Get(key); !before || after || err != nil {
			t.Errorf("%s: found before: %v; after: %v; %v", name, before, after, err)
		}
	}
}

func TestAFailureIsNotRemembered(t *testing.T) {
	folder, broken := In(atomicfile.Folder{Dir: t.TempDir()}), errors.New("broken")
	_, err := folder.Once(t.Context(), KeyOf("a"), func() ([]byte, bool, error) { return []byte("half"), true, broken })
	if _, found := folder.Get(KeyOf("a")); found || !errors.Is(err, broken) {
		t.Errorf("found: %v; %v", found, err)
	}
}
