package evict_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/faults"
)

// Each of these tests' archives has about 100 kB.

func (r *rig) onDiskOf(room int64) func(*cache.Options) {
	return cachebed.Hooked(faults.NewSmallDisk(r.Dir, room).Hook)
}

func TestAFullDiskEvictsThoughTheFolderIsWithinItsLimit(t *testing.T) {
	for room, want := range map[int64]string{260_000: "1.3.0 1.4.0", 160_000: "1.4.0"} {
		r := newRig(t)
		v := r.Open(atMost(250_000), r.onDiskOf(room))
		for i := range byte(5) {
			r.Pass(time.Second)
			r.Serves(v, r.Publish(fmt.Sprintf("1.%d.0", i), cachebed.ThingZip(t, i)))
		}
		r.stores(want)
		r.Warned("lower --max-size")
		if got := r.Origin.Downloads(cachebed.Thing, "1.4.0"); got != 1 {
			t.Errorf("the archive that found no room was downloaded %v times", got)
		}
	}
}

func TestAFullDiskEvictsNothingInVain(t *testing.T) {
	huge := cachebed.ZipOf(t, cachebed.Zipped{Name: cachebed.ThingProgram, Content: cachebed.Noise(1, 900_000)})
	for name, test := range map[string]struct {
		limit   int64
		archive []byte
	}{"with no limit": {0, cachebed.ThingZip(t, 2)}, "for what cannot fit": {1 << 30, huge}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v := r.Open(atMost(test.limit), r.onDiskOf(160_000))
			r.Serves(v, r.Pkg)
			_, err := cachebed.ArchiveOf(t.Context(), v, r.Publish("1.1.0", test.archive))
			r.FailsWith(err, "is full")
			r.stores("1.0.0")
		})
	}
}

func TestAFolderThatCannotBeListedIsSaidToStopEviction(t *testing.T) {
	r := newRig(t)
	writer := r.Open()
	r.Serves(writer, r.Pkg)
	testbed.Must(t, writer.Cache.Close())
	closed := cachebed.Hooked(func(call *filesys.Call, do func() error) error {
		if call.Op == filesys.ReadDir && strings.HasSuffix(call.Path, "modules") {
			return &fs.PathError{Op: "open", Path: call.Path, Err: fs.ErrPermission}
		}
		return do()
	})
	testbed.Must(t, r.Open(atMost(1), closed).Cache.Close())
	r.Warned("nothing is evicted")
}

func TestAWarmCacheOnAFullDiskInstallsAndKeepsAll(t *testing.T) {
	r := newRig(t)
	writer, other := r.Open(), r.Publish("1.1.0", cachebed.ThingZip(t, 2))
	r.Tree(writer, r.Pkg)
	r.Tree(writer, other)
	testbed.Must(t, writer.Cache.Close())
	r.Pass(time.Hour)

	v := r.Open(atMost(1<<30), r.onDiskOf(0))
	r.Lists(v, cache.Freshness{}, "1.0.0 1.1.0")
	r.Tree(v, r.Pkg)
	if scratch, err := v.Cache.Scratch(); err != nil || strings.HasPrefix(scratch, r.Dir) {
		t.Errorf("the scratch folder is %q, %v", scratch, err)
	}
	r.stores("1.0.0 1.1.0")
}
