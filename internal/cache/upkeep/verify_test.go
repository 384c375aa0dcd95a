package upkeep

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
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
func (r *rig) finds(c *cache.Cache, endings ...string) []Damage {
	r.Helper()
	audit, err := Verify(r.Context(), c)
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

func (r *rig) repair(v *cachebed.View, damage []Damage) error {
	return errors.Join(Repair(r.Context(), v.Cache, damage, func(tfaddr.Provider) ([]source.Source, error) { return []source.Source{v.Source}, nil })...)
}

// stocked caches the rig's package in a process that then ends.
func (r *rig) stocked(changes ...func(*cache.Options)) layout.Archive {
	v := r.Open(changes...)
	tree := r.Tree(v, r.Pkg)
	testbed.Must(r, v.Cache.Close())
	r.Origin.Reset()
	return layout.Archive{Via: layout.ViaOrigin, Package: r.Pkg, Digest: tree.Digest}
}

func TestVerifiedAgainAndRepairedFromTheNearestCopy(t *testing.T) {
	t.Parallel()
	ofKind := func(kind layout.Kind) func(layout.Archive) string {
		return func(s layout.Archive) string { return s.Key(kind) }
	}
	inTree := func(name string) func(layout.Archive) string {
		return func(s layout.Archive) string { return layout.Trees + "/" + s.Digest.String() + name }
	}
	add := func(path string) error { return os.WriteFile(path, nil, 0o600) }
	for name, c := range map[string]struct {
		key       func(layout.Archive) string
		harm      func(string) error
		downloads float64
	}{
		"archive":          {ofKind(layout.Zip), decay, 1},
		"evidence":         {ofKind(layout.Evidence), decay, 0},
		"missing evidence": {ofKind(layout.Evidence), os.Remove, 0},
		"hash":             {ofKind(layout.TreeHash), decay, 0},
		"pin":              {layout.Archive.Pin, decay, 0},
		"discovery":        {func(s layout.Archive) string { return layout.Host(s.Package.Provider.Hostname) }, add, 0},
		"program":          {inTree("/" + cachebed.ThingProgram), decay, 0},
		"missing file":     {inTree("/docs/LICENSE"), os.Remove, 0},
		"added file":       {inTree("/extra"), add, 0},
		"manifest":         {inTree(".json"), os.Remove, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			s := r.stocked()
			v, place := r.Open(), c.key(s)
			r.finds(v.Cache)
			testbed.Must(t, c.harm(v.Cache.Store.Disk.Path(place)))
			if strings.HasPrefix(place, layout.Trees) {
				place = inTree("")(s)
			}
			testbed.Must(t, r.repair(v, r.finds(v.Cache, place)))
			r.finds(v.Cache)
			r.Downloaded(c.downloads)
			offline := r.Open(cachebed.WhenOffline)
			r.Tree(offline, r.Pkg)
			r.Serves(offline, r.Pkg)
		})
	}
}

func TestRepairRemovesOnlyWhatNoSourceWillGiveAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s := r.stocked()
	v := r.Open()
	testbed.Must(t, decay(v.Cache.Store.Disk.Path(s.Key(layout.Zip))))

	r.Origin.SetFault(standin.Down)
	for _, v := range []*cachebed.View{v, r.Open(cachebed.WhenOffline)} {
		if err := r.repair(v, r.finds(v.Cache, ".zip")); err == nil || errors.Is(err, ErrBeyondRepair) {
			t.Fatalf("got %v", err)
		}
	}
	r.Origin.SetFault(standin.Healthy)
	r.Publish("1.0.0", cachebed.ThingZip(t, 9))
	if err := r.repair(v, r.finds(v.Cache, ".zip")); !errors.Is(err, ErrBeyondRepair) {
		t.Fatalf("got %v", err)
	}
	r.finds(v.Cache)
	if tree := r.Tree(r.Open(cachebed.WhenOffline), r.Pkg); tree.Digest != s.Digest {
		t.Error("the intact tree was not kept")
	}
}

func TestVerifiedInTheBucketToo(t *testing.T) {
	t.Parallel()
	r, bucket := newRig(t), minio.Start(t).Bucket(t)
	s3 := bucket.Open(t)
	shared := func(o *cache.Options) { o.Bucket = s3 }
	s := r.stocked(shared)
	spoil := func(kind layout.Kind) {
		testbed.Must(t, s3.Put(t.Context(), s.Key(kind), bytes.NewReader([]byte("junk")), 4))
	}

	// The disk and the bucket mend each other.
	v := r.Open(shared, cachebed.WhenOffline)
	spoil(layout.Evidence)
	testbed.Must(t, decay(v.Cache.Store.Disk.Path(s.Key(layout.Zip))))
	testbed.Must(t, r.repair(v, r.finds(v.Cache, r.Dir+"/"+s.Key(layout.Zip), bucket.URL+"/"+s.Key(layout.Evidence))))
	r.finds(v.Cache)
	r.AskedNothing()

	spoil(layout.Zip)
	fresh := r.Open(shared, cachebed.InFolder(t.TempDir()))
	testbed.Must(t, r.repair(fresh, r.finds(fresh.Cache, ".zip")))
	r.Downloaded(1)
	r.Serves(r.Open(shared, cachebed.WhenOffline, cachebed.InFolder(t.TempDir())), r.Pkg)

	bucket.SetDown(true)
	if audit, err := Verify(t.Context(), v.Cache); err == nil || len(audit.Damage) > 0 {
		t.Errorf("an outage gave %+v, %v", audit, err)
	}
}
