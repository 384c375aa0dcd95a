package storage_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
	"github.com/tfcache/tfcache/storage"
)

func TestBucketsConform(t *testing.T) {
	sealEnvironment(t)
	clouds.Each(t, func(t *testing.T, cloud clouds.Cloud) {
		conform(t, func(t *testing.T) store { return cloud.Bucket(t).Open(t) })
		for name, test := range map[string]func(*testing.T, *clouds.Bucket){
			"swap needs the present version":                  swapVersions,
			"of many that create a blob, one wins":            oneCreator,
			"an outage opens, and is never a miss":            outage,
			"a write that meets a hiccup is sent again":       hiccup,
			"a missing bucket or a refused key is not a miss": refusals,
			"a signed URL reads its blob":                     signedURL,
			"an upload is not held in memory":                 largeUpload,
		} {
			t.Run(name, func(t *testing.T) { test(t, cloud.Bucket(t)) })
		}
	})
}

func swapVersions(t *testing.T, bucket *clouds.Bucket) {
	s := bucket.Open(t)
	first, err := s.Swap(t.Context(), "key", []byte("1"), "")
	testbed.Must(t, err)
	_, again := s.Swap(t.Context(), "key", []byte("x"), "")
	second, err := s.Swap(t.Context(), "key", []byte("2"), first)
	testbed.Must(t, err)
	_, stale := s.Swap(t.Context(), "key", []byte("y"), first)
	if got, _ := get(t.Context(), s, "key"); got != "2" || !errors.Is(again, storage.ErrConflict) || !errors.Is(stale, storage.ErrConflict) {
		t.Errorf("content %q; second create %v; stale swap %v", got, again, stale)
	}

	body, read, err := s.Get(t.Context(), "key")
	testbed.Must(t, err)
	defer body.Close()
	described, _ := s.Stat(t.Context(), "key")
	for listed := range s.List(t.Context(), "") {
		for _, info := range []storage.Info{read, described, listed} {
			if info.Version != second || info.Key != "key" || info.Size != 1 || info.Modified.IsZero() {
				t.Errorf("described as %+v; want version %s", info, second)
			}
		}
	}
}

func oneCreator(t *testing.T, bucket *clouds.Bucket) {
	s := bucket.Open(t)
	for round := range 5 {
		key, winners := fmt.Sprint("race/", round), make(chan string, 8)
		var all sync.WaitGroup
		for i := range cap(winners) {
			all.Go(func() {
				if _, err := s.Swap(t.Context(), key, fmt.Append(nil, i), ""); err == nil {
					winners <- fmt.Sprint(i)
				} else if !errors.Is(err, storage.ErrConflict) {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if got, err := get(t.Context(), s, key); len(winners) != 1 || got != <-winners {
			t.Errorf("%s holds %q, %v, and had no single winner", key, got, err)
		}
	}
}

func outage(t *testing.T, bucket *clouds.Bucket) {
	bucket.SetDown(true)
	s := bucket.Open(t)
	var all sync.WaitGroup
	for name, request := range map[string]func() error{
		"stat":   func() error { _, err := s.Stat(t.Context(), "key"); return err },
		"get":    func() error { _, err := get(t.Context(), s, "key"); return err },
		"swap":   func() error { _, err := s.Swap(t.Context(), "key", nil, ""); return err },
		"put":    func() error { return s.Put(t.Context(), "key", strings.NewReader("x"), 1) },
		"delete": func() error { return s.Delete(t.Context(), "key") },
		"list":   func() error { return listError(t.Context(), s, "") },
	} {
		all.Go(func() {
			if err := request(); !errors.Is(err, storage.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	all.Wait()
	bucket.SetDown(false)
	put(t, s, "key", "x")
}

func hiccup(t *testing.T, bucket *clouds.Bucket) {
	s := bucket.Open(t)
	var seen atomic.Int32
	bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if seen.Add(1) > 1 {
			next.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusTooManyRequests)
	})
	put(t, s, "key", "content")
	if got, err := get(t.Context(), s, "key"); got != "content" {
		t.Errorf("read %q, %v", got, err)
	}
}

func refusals(t *testing.T, bucket *clouds.Bucket) {
	check := func(url, words string) {
		t.Helper()
		_, openErr := storage.Open(t.Context(), storage.Options{URL: url})
		s, err := storage.Open(t.Context(), storage.Options{URL: url, SkipProbe: true})
		testbed.Must(t, err)
		_, getErr := get(t.Context(), s, "key")
		_, swapErr := s.Swap(t.Context(), "key", nil, "")
		for _, err := range []error{openErr, getErr, swapErr, listError(t.Context(), s, "")} {
			if err == nil || !strings.Contains(err.Error(), words) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrUnavailable) {
				t.Errorf("got %v; want a refusal with %q", err, words)
			}
		}
	}
	clouds.Setenv(t, bucket.Env...)
	scheme, _, _ := strings.Cut(bucket.URL, ":")
	check(scheme+"://no-such-bucket", `"no-such-bucket" does not exist`)
	if bucket.WrongKey != "" {
		clouds.Setenv(t, bucket.WrongKey)
		check(bucket.URL, "key")
	} else {
		bucket.Use(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
		check(bucket.URL, "Storage Object User")
	}
}

func fetch(t *testing.T, url string) (status int, content string) {
	t.Helper()
	reply, err := http.Get(url)
	testbed.Must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	testbed.Must(t, err)
	return reply.StatusCode, string(body)
}

func signedURL(t *testing.T, bucket *clouds.Bucket) {
	s := bucket.Open(t)
	const key = "host%3a443/1.0.0%2bx/one.zip"
	put(t, s, key, "content")
	put(t, s, strings.Replace(key, "one", "two", 1), "another")
	signed, err := s.(storage.Signer).SignURL(t.Context(), key, time.Hour)
	testbed.Must(t, err)
	if status, got := fetch(t, signed); got != "content" {
		t.Errorf("%s: %d %s", signed, status, got)
	}
	if status, _ := fetch(t, strings.Replace(signed, "one.zip", "two.zip", 1)); bucket.WrongKey != "" && status != http.StatusForbidden {
		t.Errorf("the signature of one blob gave %d for another", status)
	}
}

// zeros is a file of any size that takes no memory.
type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

func largeUpload(t *testing.T, bucket *clouds.Bucket) {
	const size = 48 << 20
	s := bucket.Open(t)
	var before, halfway runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	measured := make(chan struct{})
	measure := sync.OnceFunc(func() {
		runtime.GC()
		runtime.ReadMemStats(&halfway)
		close(measured)
	})
	bucket.Use(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.CopyN(io.Discard, r.Body, size/2)
		measure()
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusBadRequest)
	})
	if s.Put(t.Context(), "key", io.NewSectionReader(zeros{}, 0, size), size) == nil {
		t.Fatal("a refused upload passed")
	}
	<-measured
	if held := int64(halfway.HeapAlloc) - int64(before.HeapAlloc); held > size/6 {
		t.Errorf("%d bytes were held", held)
	}
}
