package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

func TestMetricsAndTheAPICountWhatHappened(t *testing.T) {
	f := prepare(t).start()
	f.get("/metrics").is(200, "tfcache_storage_packages 0\n")
	asked, release := f.hold()
	url, size, got := f.archiveURL("1.0.0"), len(f.gadget("1.0.0")), make(chan reply)
	go func() { got <- f.get(url) }()
	<-asked
	f.get("/metrics").is(200, "tfcache_flights 1\n")
	f.get("/api/v1/status").is(200, `"flights":[{"provider":"registry.opentofu.org/acme/gadget","version":"1.0.0"`)
	release()
	(<-got).is(200)
	f.get(url).is(200)
	f.do(http.MethodHead, url, "").is(200) // these three are one hit
	f.get(url, "Range", "bytes=0-9").is(206)
	f.get(url, "Range", "bytes=10-").is(206)
	f.origin.SetFault(standin.BadSignature)
	f.get(gadgetMirror + "1.9.0.json").is(502)

	f.get("/metrics").is(200, "tfcache_hits_total 2\n", "tfcache_misses_total 1\n", "tfcache_flights 0\n", "tfcache_origin_errors_total 1\n",
		fmt.Sprintf("tfcache_received_bytes_total %d\n", size), fmt.Sprintf("tfcache_saved_bytes_total %d\n", 2*size),
		fmt.Sprintf("tfcache_storage_bytes %d\n", size), `tfcache_requests_total{code="502",route="mirror"} 1`,
		`tfcache_request_duration_seconds_count{route="files"} 5`).lacks("tfcache_sent_bytes_total 0\n")
	listed := decode[serverapi.PackageList](f.get("/api/v1/packages").is(200)).Packages
	if len(listed) != 1 || listed[0].Size != int64(size) || listed[0].Digest.Hash() != zh([]byte(f.gadget("1.0.0")))[0] || listed[0].LastUse.IsZero() {
		t.Errorf("it lists %+v", listed)
	}

	f.origin.SetFault(standin.Healthy)
	module := f.get("/v1/modules/registry.opentofu.org/acme/pet/null/1.0.0/download").is(204)
	f.get(module.resolve(module.header.Get("X-Terraform-Get"))).is(200)
	f.get("/api/v1/packages").is(200, `"modules":[{"module":"registry.opentofu.org/acme/pet/null","version":"1.0.0"`)

	testbed.Must(t, f.stop())
	f.options.Policy.AllowHosts = []string{"registry.terraform.io"}
	f.start().get("/api/v1/packages").is(200).lacks("acme")
}

func (f *fixture) jobClient(token string) serverapi.Client {
	server, err := url.Parse(f.url + "/")
	testbed.Must(f, err)
	return serverapi.Client{Server: server, Token: token, Transport: f.client.Transport}
}

// gadgetJob asks for versions of acme/gadget on this platform.
func gadgetJob(versions ...string) serverapi.JobRequest {
	request := serverapi.JobRequest{Platforms: []registry.Platform{registry.ThisPlatform()}}
	for _, version := range versions {
		request.Providers = append(request.Providers, serverapi.Want{Address: "registry.opentofu.org/acme/gadget", Version: version})
	}
	return request
}

func TestAWarmJobFetchesWhatItMayAndSaysWhatItCouldNot(t *testing.T) {
	f := prepare(t).withToken()
	f.options.Policy.DenyProviders = []string{"acme/gadget 1.10.0"}
	request := gadgetJob("", "~> 1.0.0", "2.0.0-beta1", "1.10.0", "> 5", "7.0.0")
	request.Providers = append(request.Providers, serverapi.Want{Address: "other.example.test/acme/gadget"})
	if _, err := f.start().jobClient("wrong").Run(t.Context(), request, nil); !errors.As(err, new(*registry.DeniedError)) {
		t.Errorf("a wrong token gave %v", err)
	}
	job, err := f.jobClient("secret").Run(t.Context(), request, nil)
	testbed.Must(t, err)
	for i, want := range []string{"done 1.9.0", "done 1.0.0", "done 2.0.0-beta1", "deny acme/gadget 1.10.0", `meets "> 5"`, "not found", "--allow-host"} {
		item := job.Items[i]
		if got := fmt.Sprint(item.State, " ", item.Chosen, " ", item.Error); !strings.Contains(got, want) || item.Size != int64(len(f.gadget(item.Chosen))) {
			t.Errorf("want %q, got %+v", want, item)
		}
	}
	if job.State != serverapi.Failed || f.origin.Downloads("acme/gadget", "1.9.0") != 1 {
		t.Errorf("the job is %s", job.State)
	}
}

func TestBadWarmRequestsAreRefused(t *testing.T) {
	f := prepare(t).start()
	post := func(body string, headers ...string) reply {
		return f.do(http.MethodPost, "/api/v1/warm", body, headers...)
	}
	post("nonsense").is(400, "not a warm job")
	post(`{"providers":[{"address":"a.example.test/b/c"}]}`).is(400, "platforms")
	post(`{"providers":[{"address":"b/c"}],"platforms":["linux_amd64"]}`).is(400, "host/namespace/type")
	post(`{"providers":[{"address":"a.example.test/b/c","version":"new"}],"platforms":["linux_amd64"]}`).is(400, "constraint")
	post(`{"platforms":["linux"]}`).is(400, "os_arch")
	post(strings.Repeat(" ", maxJobRequestSize+1)).is(413)
	post(`{"platforms":["linux_amd64"]}`, "Sec-Fetch-Site", "cross-site").is(403)
	f.get("/api/v1/warm/nothing").is(404)

	client := f.jobClient("")
	if _, err := client.Start(t.Context(), gadgetJob(make([]string, maxJobItems+1)...)); err == nil || !strings.Contains(err.Error(), "split it") {
		t.Errorf("a huge job gave %v", err)
	}
	f.hold()
	for range maxRunningJobs {
		_, err := client.Start(t.Context(), gadgetJob("1.0.0"))
		testbed.Must(t, err)
	}
	if _, err := client.Start(t.Context(), gadgetJob("1.0.0")); err == nil || !strings.Contains(err.Error(), "jobs are running") {
		t.Errorf("one job too many gave %v", err)
	}
}

func FuzzWarmRequests(f *testing.F) {
	f.Add(`{"providers":[{"address":"a.example.test/b/c","version":">= 1, < 2","hashes":["h1:x"]}],"platforms":["linux_amd64"]}`)
	f.Add(`{"providers":[{"address":"a.example.test/b/c"}],"platforms":[null]}`)
	f.Add(`{"providers":[{"address":"a.b/-/c","version":"99999999999999999999"},null],"platforms":["a_b"]}`)
	f.Fuzz(func(t *testing.T, body string) {
		items, err := readJobRequest(&protocol.Response{ResponseWriter: httptest.NewRecorder()}, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		if err != nil && statusOf(err)/100 != 4 {
			t.Errorf("%v is blamed on the server", err)
		}
		// Another replica must be able to read what this one accepts.
		saved, err := json.Marshal(items)
		if err = errors.Join(err, json.Unmarshal(saved, &items)); err != nil {
			t.Error(err)
		}
	})
}

func TestNeverStuckAWarmJobOutlivesItsServersRestart(t *testing.T) {
	first := prepare(t).start()
	second := beside(t, first.origin).start()
	asked, release := first.hold()
	client := first.jobClient("")
	restart := sync.OnceFunc(func() {
		<-asked
		testbed.Must(t, first.stop())
		release()
		*client.Server = *second.jobClient("").Server
	})
	job, err := client.Run(t.Context(), gadgetJob("1.0.0"), func(serverapi.Job) { restart() })
	if err != nil || job.State != serverapi.Done {
		t.Errorf("got %+v, %v", job, err)
	}
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	store := minio.Start(t)
	replicas := func(t *testing.T) (a, b *fixture, bucket *minio.Bucket) {
		a, bucket = prepare(t).withToken(), store.Bucket(t)
		b = beside(t, a.origin).withToken()
		a.options.Bucket, b.options.Bucket = bucket.Open(t), bucket.Open(t)
		return a, b, bucket
	}

	t.Run("accept each other's URLs, even after a damaged key", func(t *testing.T) {
		a, b, _ := replicas(t)
		testbed.Must(t, a.options.Bucket.Put(t.Context(), keyObject, strings.NewReader("short"), 5))
		signed := strings.TrimPrefix(a.start().archiveURL("1.0.0", bearer...), a.url)
		b.start().get(signed).is(200, a.gadget("1.0.0"))
		beside(t, a.origin).withToken().start().get(signed).is(401)
	})

	t.Run("agree on a key once the bucket is back", func(t *testing.T) {
		a, b, bucket := replicas(t)
		a.start()
		bucket.SetDown(true)
		b.start().get(b.archiveURL("1.0.0", bearer...)).is(200)
		b.get("/readyz").is(200)
		b.get("/api/v1/packages", bearer...).is(200, "acme/gadget", `"warning"`)
		b.get("/metrics", bearer...).is(200, "tfcache_bucket_up 0\n", "tfcache_signing_key_shared 0\n")
		own, peers := b.archiveURL("1.0.0", bearer...), strings.TrimPrefix(a.archiveURL("1.0.0", bearer...), a.url)
		b.get(peers).is(503, "cannot be checked now")

		bucket.SetDown(false)
		testbed.Until(t, "one accepts the other's URL", func() bool { return b.get(peers).status == 200 })
		b.get(own).is(200)
		b.get("/metrics", bearer...).is(200, "tfcache_signing_key_shared 1\n")
	})

	t.Run("agree on a key, and fill the bucket again, once it is emptied", func(t *testing.T) {
		a, b, _ := replicas(t)
		bucket := a.options.Bucket
		a.options.checkBucketEvery = 50 * time.Millisecond
		a.start().get(a.archiveURL("1.0.0", bearer...)).is(200)
		keys := func(suffix string) (found []string) {
			for object := range bucket.List(t.Context(), "") {
				if strings.HasSuffix(object.Key, suffix) {
					found = append(found, object.Key)
				}
			}
			return found
		}
		testbed.Until(t, "the upload", func() bool { return strings.Contains(a.get("/metrics", bearer...).body, "tfcache_pending_uploads 0\n") })
		for _, key := range slices.Backward(keys("")) { // the format goes last
			testbed.Must(t, bucket.Delete(t.Context(), key))
		}
		testbed.Until(t, "the bucket is filled again", func() bool { return len(keys(".zip")) == 1 })

		b.options.Offline = true
		b.start()
		testbed.Until(t, "each accepts the other's URL", func() bool {
			return b.get(strings.TrimPrefix(a.archiveURL("1.0.0", bearer...), a.url)).status == 200 &&
				a.get(strings.TrimPrefix(b.archiveURL("1.0.0", bearer...), b.url)).status == 200
		})
	})

	t.Run("report and take over each other's jobs", func(t *testing.T) {
		a, b, _ := replicas(t)
		asked, release := a.hold()
		job, err := a.start().jobClient("secret").Start(t.Context(), gadgetJob("1.0.0"))
		testbed.Must(t, err)
		path := "/api/v1/warm/" + job.ID
		b.start().get(path, bearer...).is(200, `"state":"running"`)
		<-asked
		testbed.Must(t, a.stop())
		release()
		testbed.Until(t, "the job is done", func() bool { return decode[serverapi.Job](b.get(path, bearer...)).State == serverapi.Done })
		b.get("/api/v1/packages", bearer...).is(200, "acme/gadget")
	})

	t.Run("clear old jobs from the bucket", func(t *testing.T) {
		a, _, _ := replicas(t)
		const old = jobsFolder + "old.json"
		testbed.Must(t, a.options.Bucket.Put(t.Context(), old, bytes.NewReader(nil), 0))
		a.ahead.Add(int64(jobLife + time.Hour))
		_, err := a.start().jobClient("secret").Start(t.Context(), gadgetJob())
		testbed.Must(t, err)
		testbed.Until(t, "it is gone", func() bool {
			var keys []string
			for object := range a.options.Bucket.List(t.Context(), jobsFolder) {
				keys = append(keys, object.Key)
			}
			return !slices.Contains(keys, old)
		})
	})
}

func TestOversizedHeadersAreRefused(t *testing.T) {
	f := prepare(t).start()
	f.get("/healthz", "X-Padding", strings.Repeat("x", 60<<10)).is(200)
	f.get("/healthz", "X-Padding", strings.Repeat("x", 72<<10)).is(431)
}
