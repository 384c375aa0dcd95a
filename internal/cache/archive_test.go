package cache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func (r *rig) refused(err error) {
	r.Helper()
	if _, ok := errors.AsType[*registry.VerifyError](err); !ok {
		r.Errorf("got %v; want a failure to verify", err)
	}
}

func TestVerifiedNothingBadIsKeptAndNoFailureRemembered(t *testing.T) {
	for _, fault := range []standin.Fault{standin.Corrupt, standin.BadSignature} {
		t.Run(string(fault), func(t *testing.T) {
			r := newRig(t)
			v := r.open()
			r.origin.SetFault(fault)
			_, err := treeOf(t.Context(), v, r.pkg)
			r.refused(err)
			r.holdsNo("/providers/", "/trees/", "/blob-", thingProgram)
			if stats := v.cache.Stats(); stats.OriginErrors != 1 || stats.Downloads != 0 {
				t.Errorf("counted %+v", stats)
			}
			r.origin.SetFault(standin.Healthy)
			r.tree(v, r.pkg)
		})
	}
}

func TestVerifiedEvenIfTheCallerBringsItsOwnEvidence(t *testing.T) {
	r := newRig(t)
	v := r.open()
	evidence, err := v.Evidence(t.Context(), r.pkg, Choice{})
	testbed.Must(t, err)
	evidence.Signature = nil
	_, err = v.Archive(t.Context(), evidence)
	r.refused(err)
	r.downloaded(0)
}

func TestVerifiedByEachClientsOwnRules(t *testing.T) {
	r := newRig(t)
	unsigned := standin.Provider{Address: thing, Version: "1.0.0", Archive: thingZip(t, 1), Unsigned: true}
	testbed.Must(t, r.origin.Publish(unsigned))
	r.pkg.Provider.Hostname = registry.OpenTofuHost
	v, strict := r.open(), Choice{Policy: registry.Policy{Terraform: true}}
	r.tree(v, r.pkg)
	for _, view := range []*View{v, r.open(whenOffline)} {
		_, err := view.Evidence(t.Context(), r.pkg, strict)
		r.refused(err)
	}
	// Once the publisher adds a key, the stored refusal does not stand.
	r.publish("1.0.0", unsigned.Archive)
	_, err := v.Evidence(t.Context(), r.pkg, strict)
	testbed.Must(t, err)
}

func TestVerifiedWhateverOrderTheBytesComeIn(t *testing.T) {
	archive := thingZip(t, 1)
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
		"wrong, then right": {pieces: []piece{{thingZip(t, 2), 0}, cut(0, len(archive))}},
		"right, then wrong": {pieces: []piece{cut(0, len(archive)), {[]byte("other"), 5000}}, fails: "checksum"},
		"with a gap":        {pieces: []piece{cut(0, 100), cut(200, len(archive))}, fails: "gap"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v := script(r.open(), func(_ context.Context, sink registry.Sink) (err error) {
				for _, p := range test.pieces {
					_, writeErr := sink.WriteAt(p.bytes, int64(p.at))
					err = errors.Join(err, writeErr)
				}
				return err
			})
			if test.fails == "" {
				r.tree(v, r.pkg)
				r.serves(v, r.pkg)
				return
			}
			_, err := treeOf(t.Context(), v, r.pkg)
			r.failsWith(err, test.fails)
			r.holdsNo(".zip", thingProgram)
		})
	}
}

// mirror serves acme/thing 1.0.0 as a network mirror that names these hashes.
func (r *rig) mirror(v *View, archive []byte, hashes ...registry.Hash) *View {
	r.origin.Handle("hashes.example.test", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, ".zip") {
			http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(archive))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"archives": map[string]any{standin.ThisPlatform: map[string]any{"url": "a.zip", "hashes": hashes}}})
	}))
	return v.cache.From(r.client.Mirror(&url.URL{Scheme: "https", Host: "hashes.example.test", Path: "/"}))
}

func TestVerifiedAgainstTheHashesAMirrorGives(t *testing.T) {
	sample := newRig(t)
	tree := sample.tree(sample.open(), sample.pkg)
	for name, hashes := range map[string][]registry.Hash{"zh": {tree.Digest.Hash()}, "h1": {"h1:other", tree.Hash}, "none": nil} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v, wrong := r.open(), thingZip(t, 2)
			if hashes == nil {
				wrong = []byte("<html>Please sign in</html>")
			}
			_, err := treeOf(t.Context(), r.mirror(v, wrong, hashes...), r.pkg)
			r.refused(err)
			r.holdsNo(".zip", thingProgram)

			mirror := r.mirror(v, thingZip(t, 1), hashes...)
			early, err := mirror.Evidence(t.Context(), r.pkg, Choice{})
			testbed.Must(t, err)
			if got := r.tree(mirror, r.pkg); got.Hash != tree.Hash || got.Digest != tree.Digest {
				t.Errorf("got %+v; want %+v", got, tree)
			}
			r.origin.Reset()
			r.tree(r.mirror(r.open(), nil), r.pkg)
			_, err = mirror.Tree(t.Context(), early)
			testbed.Must(t, err)
			r.askedNothing()

			// What a mirror gave never passes for the origin's.
			if _, err := r.open(whenOffline).Evidence(t.Context(), r.pkg, Choice{}); !errors.Is(err, ErrNotCached) {
				t.Errorf("the origin's view got %v", err)
			}
		})
	}
}

func TestARepublishedVersionKeepsBothAndLockFilesChoose(t *testing.T) {
	r := newRig(t)
	first := r.tree(r.open(), r.pkg)
	r.publish("1.0.0", thingZip(t, 2))
	r.pass(time.Hour)
	v := r.open()
	if got := r.tree(v, r.pkg); got != first {
		t.Errorf("with no lock file, got %+v", got)
	}
	second := r.tree(v, r.pkg, registry.Digest(sha256.Sum256(thingZip(t, 2))).Hash())
	r.warned("republished")

	v = r.open(whenOffline)
	for hash, want := range map[registry.Hash]Tree{
		first.Hash: first, first.Digest.Hash(): first, second.Hash: second, second.Digest.Hash(): second, "h1:neither": first,
	} {
		if got := r.tree(v, r.pkg, hash); got != want || first == second {
			t.Errorf("%s chose %+v; want %+v", hash, got, want)
		}
	}
	if got := r.tree(v, r.pkg); got != first {
		t.Errorf("the default became %+v", got)
	}
}

func TestNeverStuckOnEvidenceForBytesThatAreGone(t *testing.T) {
	r := newRig(t)
	_, err := r.open().Evidence(t.Context(), r.pkg, Choice{})
	testbed.Must(t, err)
	r.publish("1.0.0", thingZip(t, 2))
	v := r.open()
	_, err = archiveOf(t.Context(), v, r.pkg)
	r.refused(err)
	r.serves(v, r.pkg)
}

func TestField21MissingKeysAreFetchedAgain(t *testing.T) {
	for name, spoil := range map[string]func(*rig, string){
		"the record is gone": func(r *rig, path string) { testbed.Must(r, os.Remove(path)) },
		"its keys are gone": func(r *rig, path string) {
			var evidence registry.Evidence
			raw, err := os.ReadFile(path)
			testbed.Must(r, errors.Join(err, json.Unmarshal(raw, &evidence)))
			evidence.Record = bytes.ReplaceAll(evidence.Record, []byte("gpg_public_keys"), []byte("lost"))
			raw, _ = json.Marshal(evidence)
			r.overwrite(path, raw)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			v := r.open()
			r.serves(v, r.pkg)
			r.serves(v, r.pkg)
			spoil(r, strings.TrimSuffix(r.files(".zip")[0], ".zip")+".json")
			r.serves(v, r.pkg)
			r.serves(r.open(whenOffline), r.pkg)
			r.downloaded(1)
		})
	}
}

func TestNeverStuckOnAStalledOrigin(t *testing.T) {
	r := newRig(t)
	v, stalled := r.open(), r.bar(".zip")
	evidence, err := v.Evidence(t.Context(), r.pkg, Choice{})
	testbed.Must(t, err)
	impatient := registry.NewClient(registry.Options{Transport: r.origin.Transport(), RetryWait: time.Millisecond, StallTimeout: 20 * time.Millisecond})
	_, err = v.cache.From(impatient.Origin(registry.OriginOptions{})).Tree(t.Context(), evidence)
	if _, ok := errors.AsType[*registry.OutageError](err); !ok || errors.Is(err, registry.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	r.holdsNo("/blob-")
	stalled.lift()
	r.tree(v, r.pkg)
}

func TestRecordsHoldNoPathOrURL(t *testing.T) {
	r := newRig(t)
	v := r.open()
	r.lists(v, Freshness{}, "1.0.0")
	r.tree(v, r.pkg)
	evidence, err := r.open(whenOffline).Evidence(t.Context(), r.pkg, Choice{})
	if err != nil || bytes.Contains(evidence.Record, []byte(standin.ReleasesHost)) {
		t.Errorf("the record is %s, %v", evidence.Record, err)
	}
	for _, path := range r.files("") {
		if raw, _ := os.ReadFile(path); bytes.Contains(raw, []byte(r.dir)) || bytes.Contains(raw, []byte(standin.CDNHost)) {
			t.Errorf("%s holds %s", path, raw)
		}
	}
}
