package cache

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// decay changes a byte of a file as a failing disk would: its size and time stay.
func decay(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	content[len(content)/2] ^= 0x80
	return errors.Join(os.Chmod(path, 0o600), os.WriteFile(path, content, 0), os.Chmod(path, info.Mode()), os.Chtimes(path, info.ModTime(), info.ModTime()))
}

// finds checks that an audit has just the damage whose places end so.
func (r *rig) finds(c *Cache, endings ...string) []Damage {
	r.Helper()
	audit, err := c.Verify(r.Context())
	if err != nil || len(audit.Damage) != len(endings) {
		r.Fatalf("found %+v, %v; want %q", audit.Damage, err, endings)
	}
	for i, damage := range audit.Damage {
		if !strings.HasSuffix(filepath.ToSlash(damage.Place), endings[i]) {
			r.Fatalf("found %+v; want %q", audit.Damage, endings)
		}
	}
	return audit.Damage
}

func (r *rig) repair(v *View, damage []Damage) error {
	return errors.Join(v.cache.Repair(r.Context(), damage, func(tfaddr.Provider) ([]Source, error) { return []Source{v.source}, nil })...)
}

// stocked caches the rig's package in a process that then ends.
func (r *rig) stocked(changes ...func(*Options)) slot {
	v := r.open(changes...)
	tree := r.tree(v, r.pkg)
	testbed.Must(r, v.cache.Close())
	r.origin.Reset()
	return slot{ViaOrigin, r.pkg, tree.Digest}
}

func TestVerifiedAgainAndRepairedFromTheNearestCopy(t *testing.T) {
	t.Parallel()
	inSlot := func(suffix string) func(slot) string { return func(s slot) string { return s.key(suffix) } }
	inTree := func(name string) func(slot) string {
		return func(s slot) string { return treesFolder + "/" + s.digest.String() + name }
	}
	add := func(path string) error { return os.WriteFile(path, nil, 0o600) }
	for name, c := range map[string]struct {
		key       func(slot) string
		harm      func(string) error
		downloads float64
	}{
		"archive":          {inSlot(archiveSuffix), decay, 1},
		"evidence":         {inSlot(evidenceSuffix), decay, 0},
		"missing evidence": {inSlot(evidenceSuffix), os.Remove, 0},
		"hash":             {inSlot(hashSuffix), decay, 0},
		"pin":              {slot.pinKey, decay, 0},
		"discovery":        {func(s slot) string { return hostKey(s.pkg.Provider.Hostname) }, add, 0},
		"program":          {inTree("/" + thingProgram), decay, 0},
		"missing file":     {inTree("/docs/LICENSE"), os.Remove, 0},
		"added file":       {inTree("/extra"), add, 0},
		"manifest":         {inTree(".json"), os.Remove, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			s := r.stocked()
			v, place := r.open(), c.key(s)
			r.finds(v.cache)
			testbed.Must(t, c.harm(v.cache.disk.Path(place)))
			if strings.HasPrefix(place, treesFolder) {
				place = inTree("")(s)
			}
			testbed.Must(t, r.repair(v, r.finds(v.cache, place)))
			r.finds(v.cache)
			r.downloaded(c.downloads)
			offline := r.open(whenOffline)
			r.tree(offline, r.pkg)
			r.serves(offline, r.pkg)
		})
	}
}

func TestRepairRemovesOnlyWhatNoSourceWillGiveAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.stocked()
	v := r.open()
	testbed.Must(t, decay(v.cache.disk.Path(s.key(archiveSuffix))))

	r.origin.SetFault(standin.Down)
	for _, v := range []*View{v, r.open(whenOffline)} {
		if err := r.repair(v, r.finds(v.cache, archiveSuffix)); err == nil || errors.Is(err, ErrBeyondRepair) {
			t.Fatalf("got %v", err)
		}
	}
	r.origin.SetFault(standin.Healthy)
	r.publish("1.0.0", thingZip(t, 9))
	if err := r.repair(v, r.finds(v.cache, archiveSuffix)); !errors.Is(err, ErrBeyondRepair) {
		t.Fatalf("got %v", err)
	}
	r.finds(v.cache)
	if tree := r.tree(r.open(whenOffline), r.pkg); tree.Digest != s.digest {
		t.Error("the sound tree was not kept")
	}
}

func TestVerifiedInTheBucketToo(t *testing.T) {
	t.Parallel()
	r, bucket := newRig(t), minio.Start(t).Bucket(t)
	store := bucket.Open(t)
	shared := func(o *Options) { o.Bucket = store }
	s := r.stocked(shared)
	spoil := func(suffix string) {
		testbed.Must(t, store.Put(t.Context(), s.key(suffix), bytes.NewReader([]byte("junk")), 4))
	}

	// The disk and the bucket mend each other.
	v := r.open(shared, whenOffline)
	spoil(evidenceSuffix)
	testbed.Must(t, decay(v.cache.disk.Path(s.key(archiveSuffix))))
	testbed.Must(t, r.repair(v, r.finds(v.cache, r.dir+"/"+s.key(archiveSuffix), bucket.URL+"/"+s.key(evidenceSuffix))))
	r.finds(v.cache)
	r.askedNothing()

	spoil(archiveSuffix)
	fresh := r.open(shared, inFolder(t.TempDir()))
	testbed.Must(t, r.repair(fresh, r.finds(fresh.cache, archiveSuffix)))
	r.downloaded(1)
	r.serves(r.open(shared, whenOffline, inFolder(t.TempDir())), r.pkg)

	bucket.SetDown(true)
	if audit, err := v.cache.Verify(t.Context()); err == nil || len(audit.Damage) > 0 {
		t.Errorf("an outage gave %+v, %v", audit, err)
	}
}
