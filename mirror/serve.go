package mirror

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/dates"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/ready"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/mirror/internal/hosting"
	"github.com/tfcache/tfcache/mirror/internal/ledger"
	"github.com/tfcache/tfcache/mirror/internal/login"
	"github.com/tfcache/tfcache/mirror/internal/redirect"
	"github.com/tfcache/tfcache/mirror/internal/tier"
)

// server is the long-running server's state.
type server struct {
	options Options
	address *net.TCPAddr
	log     *zap.Logger
	now     func() time.Time
	started time.Time

	cache     *cache.Cache
	dates     *dates.Book
	inventory *inventory
	metrics   *metrics
	jobs      *jobs
	ledger    *ledger.Ledger
	keys      *keyring
	hosting   *hosting.API
	sessions  *login.Sessions
	upstream  *tier.Upstream // nil unless the server is a tier

	redirector *redirect.Redirector // nil without Options.Redirect

	policy           atomic.Pointer[policy]
	localCertificate atomic.Pointer[tls.Certificate]
	draining         atomic.Bool
	badSettings      atomic.Bool // the last reload failed

	// A request's id is this process's name and a count.
	name     string
	requests atomic.Uint64
}

// Serve runs a server until ctx ends or Options.UntilFile appears. It then
// finishes the transfers under way, and returns nil.
func Serve(ctx context.Context, options Options) (err error) {
	options.Listen = cmp.Or(options.Listen, "127.0.0.1:8443")
	if options.Storage == nil && options.Bucket != nil {
		options.Storage = options.Bucket
	}
	s := &server{options: options, log: cmp.Or(options.Log, zap.NewNop()), now: options.now, name: rand.Text()[:8]}
	if s.now == nil {
		s.now = time.Now
	}
	s.started = s.now()
	if s.address, err = net.ResolveTCPAddr("tcp", options.Listen); err != nil {
		return remedy.Add(fmt.Errorf("--listen: %w", err), "write it like 127.0.0.1:8443")
	}
	// Go reads the system's certificates once, and keeps a failure for good. Left to the
	// first request to an origin, that may come in a moment with no descriptor to spare.
	_, _ = x509.SystemCertPool()
	s.sessions = login.NewSessions(s.now)
	if err := s.setUpstream(); err != nil {
		return err
	}
	first, err := s.readPolicy(ctx, options.Policy, &policy{})
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", s.address)
	if err != nil {
		return remedy.Add(fmt.Errorf("cannot listen on %s: %w", options.Listen, cmp.Or(errors.Unwrap(err), err)), "choose another address with --listen")
	}
	defer listener.Close()
	// Only now is it certain that no server on this port owns the file.
	if err := s.removeReadyFile(); err != nil {
		return err
	}

	s.cache, err = cache.Open(ctx, cache.Options{
		Dir: options.CacheDir, Offline: options.Offline, Bucket: options.Storage,
		MaxSize: options.MaxSize, MaxFlights: options.MaxFlights, Log: s.log, Now: s.now, Files: options.files,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.cache.Close()) }()
	if first.certificate == nil {
		if err := s.keepLocalCertificate(); err != nil {
			return err
		}
	}
	s.dates = dates.NewBook(s.cache.Store, options.Offline)
	s.hosting = &hosting.API{Store: published.New(s.cache.Store), Log: s.log, Now: s.now}
	stopRedirects, err := s.startRedirects()
	if err != nil {
		return err
	}
	defer stopRedirects()
	s.inventory = &inventory{cache: s.cache}
	s.keys = newKeyring(s.cache, s.now)
	s.sessions.KeepIn(s.cache.Store)
	s.upstream.Recall(ctx, s.cache.Store)
	s.metrics = newMetrics(s)
	s.ledger = s.newLedger()
	s.jobs = newJobs(s)
	defer s.jobs.tasks.Stop()
	s.adopt(ctx, first)
	if options.seeRoutes != nil {
		options.seeRoutes(first.router)
	}
	return s.run(ctx, listener)
}

func (s *server) run(ctx context.Context, listener net.Listener) error {
	scheme := "http"
	if !s.options.NoTLS {
		scheme = "https"
		listener = tls.NewListener(batchingListener{listener}, &tls.Config{GetCertificate: s.certificate, NextProtos: []string{"http/1.1"}})
	}
	url := scheme + "://" + reachableAt(listener.Addr().(*net.TCPAddr))
	web := protocol.NewHTTPServer(s.log, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.policy.Load().router.ServeHTTP(w, r)
	}))
	web.ConnContext = withBatching
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()

	s.log.Info("serving", zap.String("url", url), zap.Stringer("listen", listener.Addr()), zap.Stringers("hosts", s.policy.Load().hosts))
	if file := s.options.ReadyFile; file != "" {
		if err := atomicfile.Write(file, []byte(url+"\n"), 0o644); err != nil {
			return fmt.Errorf("cannot write --ready-file: %w", err)
		}
	}
	background.Go(func() { s.keepReloading(ctx) })
	background.Go(func() { s.keepCheckingBucket(ctx) })
	untilDrained, drained := context.WithCancel(context.WithoutCancel(ctx))
	defer drained()
	background.Go(func() { s.keepSharingUses(untilDrained) })
	background.Go(func() { s.hosting.KeepReconciling(ctx) })
	if file := s.options.UntilFile; file != "" {
		background.Go(func() {
			if err := ready.File(ctx, file); err == nil {
				s.log.Info("the until-file has appeared", zap.String("file", file))
				stop()
			}
		})
	}

	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("the server stopped taking connections: %w", err), s.removeReadyFile())
	case <-ctx.Done():
		return s.drain(web)
	}
}

// reachableAt is an address at which a program on this machine finds a listener.
func reachableAt(address *net.TCPAddr) string {
	if address.IP.IsUnspecified() {
		return net.JoinHostPort("localhost", strconv.Itoa(address.Port))
	}
	return address.String()
}

func (s *server) drain(web *http.Server) error {
	s.draining.Store(true)
	leftOver := s.removeReadyFile()
	s.log.Info("draining")
	time.Sleep(s.options.DrainDelay)

	ctx := context.Background()
	if s.options.DrainTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.options.DrainTimeout)
		defer cancel()
	}
	if err := web.Shutdown(ctx); err != nil {
		s.log.Warn("cutting the transfers that outlasted --drain-timeout")
	}
	return leftOver
}

// removeReadyFile also runs at the start, because a killed server leaves the file behind.
func (s *server) removeReadyFile() error {
	if s.options.ReadyFile == "" {
		return nil
	}
	if err := os.Remove(s.options.ReadyFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot remove --ready-file: %w", err)
	}
	return nil
}
