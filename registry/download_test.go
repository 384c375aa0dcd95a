package registry

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestOnceAnArchiveComesInParallelRanges(t *testing.T) {
	w := newWorld(t, Options{})
	w.publishLarge()
	// No later range is answered until three are being asked for at once.
	var waiting atomic.Int32
	together := make(chan struct{})
	w.on(standin.CDNHost, ".zip", func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			if waiting.Add(1) == 3 {
				close(together)
			}
			<-together
		}
		next.ServeHTTP(out, r)
	})
	testbed.Must(t, w.install(w.origin, OpenTofuHost))
	if times, redirects := w.Downloads("acme/widget", "1.0.0"), w.count(standin.ReleasesHost, ".zip"); times != 1 || redirects != 1 {
		t.Errorf("%v downloads and %d redirects; want one of each", times, redirects)
	}
}

func TestOnceABrokenDownloadResumes(t *testing.T) {
	w := newWorld(t, Options{})
	w.publishLarge()
	w.SetFault(standin.Cut)
	testbed.Must(t, w.install(w.origin, OpenTofuHost))
	if times := w.Downloads("acme/widget", "1.0.0"); times > 1.05 {
		t.Errorf("%v downloads", times)
	}
}

func TestAnArchiveArrivesWholeHoweverItsHostSendsIt(t *testing.T) {
	whole := func(out io.Writer, w *world) {
		_, _ = out.Write(w.Archive("acme/widget", "1.0.0", standin.ThisPlatform))
	}
	type sender func(w *world, nth int32, out http.ResponseWriter, r *http.Request, next http.Handler)
	for name, send := range map[string]sender{
		"chunked": func(w *world, _ int32, out http.ResponseWriter, _ *http.Request, _ http.Handler) { whole(out, w) },
		"gzip, unasked": func(w *world, _ int32, out http.ResponseWriter, _ *http.Request, _ http.Handler) {
			out.Header().Set("Content-Encoding", "gzip")
			zipped := must(gzip.NewWriterLevel(out, gzip.NoCompression))
			whole(zipped, w)
			zipped.Close()
		},
		"no ranges, and a break": func(w *world, nth int32, out http.ResponseWriter, _ *http.Request, _ http.Handler) {
			if nth == 1 {
				_, _ = out.Write(w.Archive("acme/widget", "1.0.0", standin.ThisPlatform)[:1<<20])
				panic(http.ErrAbortHandler)
			}
			whole(out, w)
		},
		"ranges only at first": func(_ *world, nth int32, out http.ResponseWriter, r *http.Request, next http.Handler) {
			if nth > 1 {
				r.Header.Del("Range")
			}
			next.ServeHTTP(out, r)
		},
		"shorter ranges than asked for": func(_ *world, _ int32, out http.ResponseWriter, r *http.Request, next http.Handler) {
			var from int64
			_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
			r.Header.Set("Range", byteRange(from, from+300_000))
			next.ServeHTTP(out, r)
		},
		"always the first range": func(_ *world, _ int32, out http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Range") != "" {
				r.Header.Set("Range", byteRange(0, firstRange))
			}
			next.ServeHTTP(out, r)
		},
		"ranges refused": func(_ *world, _ int32, out http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Range") != "" {
				out.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
				return
			}
			next.ServeHTTP(out, r)
		},
		"more connections refused": func(_ *world, _ int32, out http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Range") != "" && !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
				out.WriteHeader(http.StatusTooManyRequests)
				return
			}
			next.ServeHTTP(out, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Options{})
			w.publishLarge()
			var requests atomic.Int32
			w.on(standin.CDNHost, ".zip", func(out http.ResponseWriter, r *http.Request, next http.Handler) {
				send(w, requests.Add(1), out, r, next)
			})
			testbed.Must(t, w.install(w.origin, OpenTofuHost))
		})
	}
}

func TestNeverStuckOnAnExpiredRedirect(t *testing.T) {
	w := newWorld(t, Options{})
	w.publishLarge()
	var issued atomic.Int32
	var used sync.Map
	w.on(standin.ReleasesHost, ".zip", func(out http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(out, r, fmt.Sprintf("https://%s%s?sig=%d", standin.CDNHost, strings.TrimPrefix(r.URL.Path, "/files"), issued.Add(1)), http.StatusFound)
	})
	w.on(standin.CDNHost, ".zip", func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, spent := used.LoadOrStore(r.URL.RawQuery, true); spent {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(out, r)
	})
	testbed.Must(t, w.install(w.origin, OpenTofuHost))
	if times := w.Downloads("acme/widget", "1.0.0"); times != 1 {
		t.Errorf("%v downloads", times)
	}
}

func TestNeverStuckOnAnExpiredRecord(t *testing.T) {
	w := newWorld(t, Options{})
	var current atomic.Int32
	w.editRecords(func(record string) string {
		return strings.Replace(record, `.zip","shasums_url`, fmt.Sprintf(`.zip?secret=%d","shasums_url`, current.Load()), 1)
	})
	w.on(standin.ReleasesHost, ".zip", func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.RawQuery != "secret=1" {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(out, r)
	})
	services, evidence, err := w.evidence(w.origin, OpenTofuHost)
	testbed.Must(t, err)
	if said := wantError[*DeniedError](t, w.download(w.origin, services, evidence)); strings.Contains(said, "secret") {
		t.Errorf("%q shows a signed URL", said)
	}
	current.Store(1)
	testbed.Must(t, w.download(w.origin, services, evidence))
}

func TestStoredEvidenceHoldsNoURLAndStillDownloads(t *testing.T) {
	w := newWorld(t, Options{})
	services, evidence, err := w.evidence(w.origin, OpenTofuHost)
	testbed.Must(t, err)
	evidence = stored(t, evidence)
	if strings.Contains(string(evidence.Record), "https:") || evidence.Package != widget(OpenTofuHost) {
		t.Errorf("stored %v with record %s", evidence.Package, evidence.Record)
	}
	must(evidence.Verify(Policy{Terraform: true}))
	testbed.Must(t, w.download(w.origin, stored(t, services), evidence))

	w.publish(standin.Provider{Note: "other bytes"})
	wantError[*VerifyError](t, w.download(w.origin, services, evidence), "republished")
}

func TestAFullDiskIsNoOutage(t *testing.T) {
	w := newWorld(t, Options{})
	services, evidence, err := w.evidence(w.origin, OpenTofuHost)
	testbed.Must(t, err)
	err = w.origin.Download(t.Context(), services, evidence, &memorySink{err: syscall.ENOSPC})
	if _, outage := errors.AsType[*OutageError](err); outage || !errors.Is(err, syscall.ENOSPC) || w.count(standin.CDNHost, ".zip") != 1 {
		t.Errorf("got %v after %d requests", err, w.count(standin.CDNHost, ".zip"))
	}
}

func TestAnArchivePastTheLimitIsRefusedUnread(t *testing.T) {
	for status, header := range map[int][2]string{200: {"Content-Length", "9000000000"}, 206: {"Content-Range", "bytes 0-9/9000000000"}} {
		w := newWorld(t, Options{})
		w.on("", ".zip", func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
			out.Header().Set(header[0], header[1])
			out.WriteHeader(status)
		})
		if err := w.install(w.origin, OpenTofuHost); !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "8.0 GiB") {
			t.Errorf("%d: got %v", status, err)
		}
	}
}

// paced gives bytesPerSecond of zeros, until left are given or its request ends.
type paced struct {
	request              *http.Request
	bytesPerSecond, left int
}

func (p *paced) Read(buffer []byte) (int, error) {
	if p.left == 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(time.Second):
		n := min(len(buffer), p.bytesPerSecond, p.left)
		p.left -= n
		return n, nil
	case <-p.request.Context().Done():
		return 0, p.request.Context().Err()
	}
}

func TestNeverStuckOnAStalledOrTricklingOrigin(t *testing.T) {
	for name, test := range map[string]struct {
		bytesPerSecond int
		passes         bool
	}{"no header": {-1, false}, "no body": {0, false}, "trickle": {10, false}, "slow but steady": {4096, true}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := NewClient(Options{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
					if test.bytesPerSecond < 0 {
						<-r.Context().Done()
						return nil, r.Context().Err()
					}
					return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(&paced{r, test.bytesPerSecond, 1 << 20})}, nil
				})})
				err := client.newDownload(request{url: parseURL("https://example.test/a.zip")}, &memorySink{}, nil).run(t.Context())
				if test.passes {
					testbed.Must(t, err)
				} else {
					wantError[*OutageError](t, err, "example.test", "stalled")
				}
			})
		})
	}
}
