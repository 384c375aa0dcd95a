package testbed

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Server is a running "tfcache serve".
type Server struct {
	*Process
	URL      string // with no final slash
	CacheDir string
}

// Serve starts a server on a free port, with a cache of its own, and waits until
// it is ready. Its certificate is one that the bed's programs trust, unless args
// have --no-tls. A flag in args beats the one given here.
func (b *Bed) Serve(args ...string) *Server {
	b.t.Helper()
	if !slices.Contains(args, "--no-tls") {
		cert, key := b.Registry.KeyPair()
		args = append([]string{"--tls-cert", cert, "--tls-key", key}, args...)
	}
	return b.Shell.Serve(args...)
}

// Serve is [Bed.Serve] with no certificate given.
func (s Shell) Serve(args ...string) *Server {
	s.t.Helper()
	dir := TempDir(s.t)
	ready, server := filepath.Join(dir, "ready"), &Server{CacheDir: filepath.Join(dir, "cache")}
	if i := slices.Index(args, "--cache-dir"); i >= 0 {
		server.CacheDir = args[i+1]
	}
	server.Process = s.Start("tfcache", append([]string{"serve", "--listen", "127.0.0.1:0", "--ready-file", ready, "--cache-dir", server.CacheDir}, args...)...)
	server.Until("the server is ready", func() bool {
		url, err := os.ReadFile(ready)
		server.URL = strings.TrimSpace(string(url))
		return err == nil
	})
	return server
}

// Stop drains the server, which must then exit 0.
func (s *Server) Stop() Result {
	s.t.Helper()
	Must(s.t, s.Signal(syscall.SIGTERM))
	result := s.Wait()
	if result.Exit != 0 {
		s.t.Fatal(result)
	}
	return result
}
