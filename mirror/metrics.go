package mirror

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tfcache/tfcache/internal/protocol"
)

// storageAge is how old the storage figures may be.
const storageAge = time.Minute

// metrics is one server's own Prometheus registry. No label takes text from a
// request, so no caller can make it grow.
type metrics struct {
	handler  http.Handler
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
	sent     prometheus.Counter
	tokens   prometheus.Gauge
}

func newMetrics(s *server) *metrics {
	c, registry := s.cache, prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("tfcache_", registry))
	counter := func(name, help string, read func() int64) {
		add.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge := func(name, help string, read func() int64) {
		add.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	flag := func(name, help string, read func() bool) {
		gauge(name, help, func() int64 {
			if read() {
				return 1
			}
			return 0
		})
	}

	counter("hits_total", "Archives served with no download from an origin.", func() int64 { return c.Stats().Hits })
	counter("misses_total", "Archives served after a download from an origin.", func() int64 { return c.Stats().Misses })
	counter("downloads_total", "Downloads from origins that passed their checks.", func() int64 { return c.Stats().Downloads })
	counter("received_bytes_total", "Archive bytes from origins.", func() int64 { return c.Stats().BytesIn })
	counter("saved_bytes_total", "Archive bytes that hits did not fetch again.", func() int64 { return c.Stats().BytesSaved })
	counter("origin_errors_total", "Failed calls to origins.", func() int64 { return c.Stats().OriginErrors })
	counter("bucket_received_bytes_total", "Archive bytes from the bucket.", func() int64 { return c.Stats().BucketBytesIn })
	counter("bucket_errors_total", "Failed calls to the bucket.", func() int64 { return c.Stats().BucketErrors })
	counter("disk_errors_total", "Calls that met a full or broken disk, or found no free descriptor.", func() int64 { return c.Stats().Disk.Failures })
	counter("cache_deletions_total", "Times that the cache folder was deleted under the server.", func() int64 { return c.Stats().Disk.Deletions })
	counter("evictions_total", "Packages removed from the cache folder to make room.", func() int64 { return c.Stats().Limit.Evictions })
	flag("over_max_size", "1 while what cannot be evicted is more than --max-size, else 0.", func() bool { return c.Stats().Limit.OverMaxSize })
	flag("ready", "1 while /readyz gives 200, else 0.", func() bool { return s.whyNotReady(context.Background()) == "" })
	flag("bucket_up", "0 while the bucket is silent, down or refusing, else 1.", func() bool { return c.Store.BucketTrouble() == nil })
	flag("reload_success", "0 while bad settings are being ignored, else 1.", func() bool { return !s.badSettings.Load() })
	flag("signing_key_shared", "0 while other replicas may refuse this one's file URLs, else 1.", s.keys.agreed)
	gauge("pending_uploads", "Uploads that have yet to reach the bucket.", func() int64 { return c.Stats().PendingUploads })
	gauge("flights", "Archives on their way in, from an origin or the bucket.", func() int64 { return int64(len(c.Flights())) })
	registry.MustRegister(storageCollector{
		stored:   s.inventory,
		packages: prometheus.NewDesc("tfcache_storage_packages", "Provider and module packages in store.", nil, nil),
		bytes:    prometheus.NewDesc("tfcache_storage_bytes", "Size of the archives in store.", nil, nil),
	})

	return &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: add.NewCounterVec(prometheus.CounterOpts{Name: "requests_total", Help: "Requests answered."}, []string{"route", "code"}),
		latency: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "request_duration_seconds", Help: "Time from a request to the last byte of its reply.",
			Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 120},
		}, []string{"route"}),
		sent:   add.NewCounter(prometheus.CounterOpts{Name: "sent_bytes_total", Help: "Bytes of replies to callers."}),
		tokens: add.NewGauge(prometheus.GaugeOpts{Name: "tokens", Help: "Tokens of the token file that are let in."}),
	}
}

func (m *metrics) observe(w *protocol.Response, took time.Duration) {
	m.requests.WithLabelValues(w.Group, strconv.Itoa(w.Status)).Inc()
	m.latency.WithLabelValues(w.Group).Observe(took.Seconds())
	m.sent.Add(float64(w.Sent))
}

// storageCollector gives two figures from one listing. With the bucket down,
// they are the disk's.
type storageCollector struct {
	stored          *inventory
	packages, bytes *prometheus.Desc
}

func (c storageCollector) Describe(to chan<- *prometheus.Desc) {
	to <- c.packages
	to <- c.bytes
}

func (c storageCollector) Collect(to chan<- prometheus.Metric) {
	stored, size := c.stored.list(storageAge), int64(0)
	for _, provider := range stored.providers {
		size += provider.Size
	}
	for _, module := range stored.modules {
		size += module.Size
	}
	to <- prometheus.MustNewConstMetric(c.packages, prometheus.GaugeValue, float64(len(stored.providers)+len(stored.modules)))
	to <- prometheus.MustNewConstMetric(c.bytes, prometheus.GaugeValue, float64(size))
}
