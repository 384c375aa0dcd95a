package cache_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/cachebed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// rig is a bed with this package's own checks.
type rig struct{ *cachebed.Bed }

func newRig(t *testing.T) *rig { return &rig{cachebed.New(t)} }

func TestVerifiedNothingBadIsKeptAndNoFailureRemembered(t *testing.T) {
	for _, fault := range []standin.Fault{standin.Corrupt, standin.BadSignature} {
		t.Run(string(fault), func(t *testing.T) {
			r := newRig(t)
			v := r.Open()
			r.Origin.SetFault(fault)
			_, err := cachebed.TreeOf(t.Context(), v, r.Pkg)
			r.Refused(err)
			r.HoldsNo("/providers/", "/trees/", "/blob-", cachebed.ThingProgram)
			if stats := v.Cache.Stats(); stats.OriginErrors != 1 || stats.Downloads != 0 {
				t.Errorf("counted %+v", stats)
			}
			r.Origin.SetFault(standin.Healthy)
			r.Tree(v, r.Pkg)
		})
	}
}

func TestVerifiedEvenIfTheCallerBringsItsOwnEvidence(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	evidence, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, err)
	evidence.Signature = nil
	_, err = v.Archive(t.Context(), evidence)
	r.Refused(err)
	r.Downloaded(0)
}

func TestVerifiedByEachClientsOwnRules(t *testing.T) {
	r := newRig(t)
	unsigned := standin.Provider{Address: cachebed.Thing, Version: "1.0.0", Archive: cachebed.ThingZip(t, 1), Unsigned: true}
	testbed.Must(t, r.Origin.Publish(unsigned))
	r.Pkg.Provider.Hostname = registry.OpenTofuHost
	v, strict := r.Open(), cache.Choice{Policy: registry.Policy{Terraform: true}}
	r.Tree(v, r.Pkg)
	for _, view := range []*cachebed.View{v, r.Open(cachebed.WhenOffline)} {
		_, err := view.Evidence(t.Context(), r.Pkg, strict)
		r.Refused(err)
	}
	// Once the publisher adds a key, the stored refusal does not stand.
	r.Publish("1.0.0", unsigned.Archive)
	_, err := v.Evidence(t.Context(), r.Pkg, strict)
	testbed.Must(t, err)
}

func TestVerifiedWhateverOrderTheBytesComeIn(t *testing.T) {
	archive := cachebed.ThingZip(t, 1)
	type piece struct {
		bytes []byte
		at    int
	}
	cut := func(from, to int) piece { return piece{archive[from:to], from} }
	for name, test := range map[string]struct {
		pieces []piece
		fails  string
	}{
		"backwards":         {pieces: []piece{cut(90_000, len(archive)), cut(500, 40_000), cut(40_000, 90_000), cut(0, 500)}},
		"overlapping":       {pieces: []piece{cut(0, 60_000), cut(70_000, 80_000), cut(30_000, len(archive)), cut(0, 10)}},
		"wrong, then right": {pieces: []piece{{cachebed.ThingZip(t, 2), 0}, cut(0, len(archive))}},
		"right, then wrong": {pieces: []piece{cut(0, len(archive)), {[]byte("other"), 5000}}, fails: "checksum"},
		"with a gap":        {pieces: []piece{cut(0, 100), cut(200, len(archive))}, fails: "gap"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v := cachebed.Script(r.Open(), func(_ context.Context, sink registry.Sink) (err error) {
				for _, p := range test.pieces {
					_, writeErr := sink.WriteAt(p.bytes, int64(p.at))
					err = errors.Join(err, writeErr)
				}
				return err
			})
			if test.fails == "" {
				r.Tree(v, r.Pkg)
				r.Serves(v, r.Pkg)
				return
			}
			_, err := cachebed.TreeOf(t.Context(), v, r.Pkg)
			r.FailsWith(err, test.fails)
			r.HoldsNo(".zip", cachebed.ThingProgram)
		})
	}
}

func TestVerifiedAgainstTheHashesAMirrorGives(t *testing.T) {
	sample := newRig(t)
	tree := sample.Tree(sample.Open(), sample.Pkg)
	for name, hashes := range map[string][]registry.Hash{"zh": {tree.Digest.Hash()}, "h1": {"h1:other", tree.Hash}, "none": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v, wrong := r.Open(), cachebed.ThingZip(t, 2)
			if hashes == nil {
				wrong = []byte("<html>Please sign in</html>")
			}
			_, err := cachebed.TreeOf(t.Context(), r.Mirror(v, wrong, hashes...), r.Pkg)
			r.Refused(err)
			r.HoldsNo(".zip", cachebed.ThingProgram)

			mirror := r.Mirror(v, cachebed.ThingZip(t, 1), hashes...)
			early, err := mirror.Evidence(t.Context(), r.Pkg, cache.Choice{})
			testbed.Must(t, err)
			if got := r.Tree(mirror, r.Pkg); got.Hash != tree.Hash || got.Digest != tree.Digest {
				t.Errorf("got %+v; want %+v", got, tree)
			}
			r.Origin.Reset()
			r.Tree(r.Mirror(r.Open(), nil), r.Pkg)
			_, err = mirror.Tree(t.Context(), early)
			testbed.Must(t, err)
			r.AskedNothing()

			// What a mirror gave never passes for the origin's.
			if _, err := r.Open(cachebed.WhenOffline).Evidence(t.Context(), r.Pkg, cache.Choice{}); !errors.Is(err, cache.ErrNotCached) {
				t.Errorf("the origin's view got %v", err)
			}
		})
	}
}

func TestARepublishedVersionKeepsBothAndLockFilesChoose(t *testing.T) {
	r := newRig(t)
	first := r.Tree(r.Open(), r.Pkg)
	r.Publish("1.0.0", cachebed.ThingZip(t, 2))
	r.Pass(time.Hour)
	v := r.Open()
	if got := r.Tree(v, r.Pkg); got != first {
		t.Errorf("with no lock file, got %+v", got)
	}
	second := r.Tree(v, r.Pkg, registry.Digest(sha256.Sum256(cachebed.ThingZip(t, 2))).Hash())
	r.Warned("republished")

	v = r.Open(cachebed.WhenOffline)
	for hash, want := range map[registry.Hash]cache.Tree{
		first.Hash: first, first.Digest.Hash(): first, second.Hash: second, second.Digest.Hash(): second, "h1:neither": first,
	} {
		if got := r.Tree(v, r.Pkg, hash); got != want || first == second {
			t.Errorf("%s chose %+v; want %+v", hash, got, want)
		}
	}
	if got := r.Tree(v, r.Pkg); got != first {
		t.Errorf("the default became %+v", got)
	}
}

func TestNeverStuckOnEvidenceForBytesThatAreGone(t *testing.T) {
	r := newRig(t)
	_, err := r.Open().Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, err)
	r.Publish("1.0.0", cachebed.ThingZip(t, 2))
	v := r.Open()
	_, err = cachebed.ArchiveOf(t.Context(), v, r.Pkg)
	r.Refused(err)
	r.Serves(v, r.Pkg)
}

func TestNeverStuckMissingKeysAreFetchedAgain(t *testing.T) {
	for name, spoil := range map[string]func(*rig, string){
		"the record is gone": func(r *rig, path string) { testbed.Must(r, os.Remove(path)) },
		"its keys are gone": func(r *rig, path string) {
			var evidence registry.Evidence
			raw, err := os.ReadFile(path)
			testbed.Must(r, errors.Join(err, json.Unmarshal(raw, &evidence)))
			evidence.Record = bytes.ReplaceAll(evidence.Record, []byte("gpg_public_keys"), []byte("lost"))
			raw, _ = json.Marshal(evidence)
			r.Overwrite(path, raw)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v := r.Open()
			r.Serves(v, r.Pkg)
			r.Serves(v, r.Pkg)
			spoil(r, strings.TrimSuffix(r.Files(".zip")[0], ".zip")+".json")
			r.Serves(v, r.Pkg)
			r.Serves(r.Open(cachebed.WhenOffline), r.Pkg)
			r.Downloaded(1)
		})
	}
}

func TestNeverStuckOnAStalledOrigin(t *testing.T) {
	r := newRig(t)
	v, stalled := r.Open(), r.Bar(".zip")
	evidence, err := v.Evidence(t.Context(), r.Pkg, cache.Choice{})
	testbed.Must(t, err)
	impatient := registry.NewClient(registry.Options{Transport: r.Origin.Transport(), RetryWait: time.Millisecond, StallTimeout: 20 * time.Millisecond})
	_, err = v.Cache.From(impatient.Origin(registry.OriginOptions{})).Tree(t.Context(), evidence)
	if _, ok := errors.AsType[*registry.OutageError](err); !ok || errors.Is(err, registry.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	r.HoldsNo("/blob-")
	stalled.Lift()
	r.Tree(v, r.Pkg)
}

func TestRecordsHoldNoPathOrURL(t *testing.T) {
	r := newRig(t)
	v := r.Open()
	r.Lists(v, cache.Freshness{}, "1.0.0")
	r.Tree(v, r.Pkg)
	evidence, err := r.Open(cachebed.WhenOffline).Evidence(t.Context(), r.Pkg, cache.Choice{})
	if err != nil || bytes.Contains(evidence.Record, []byte(standin.ReleasesHost)) {
		t.Errorf("the record is %s, %v", evidence.Record, err)
	}
	for _, path := range r.Files("") {
		if raw, _ := os.ReadFile(path); bytes.Contains(raw, []byte(r.Dir)) || bytes.Contains(raw, []byte(standin.CDNHost)) {
			t.Errorf("%s holds %s", path, raw)
		}
	}
}
