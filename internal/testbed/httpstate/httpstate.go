// Package httpstate is a server for the clients' http backend, on loopback, for a test.
package httpstate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Server keeps any number of states in memory, each with a lock.
type Server struct {
	url string

	mu            sync.Mutex
	states, locks map[string][]byte // by path
	down          bool
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{states: map[string][]byte{}, locks: map[string][]byte{}}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	s.url = listener.URL
	return s
}

// Address is the backend's address, lock_address and unlock_address for a state.
func (s *Server) Address(name string) string { return s.url + "/" + name }

// Backend returns a terraform block that keeps a unit's state here. The client
// gives up at its first failure, so that a test of an outage need not wait.
func (s *Server) Backend(name string) string {
	return fmt.Sprintf(`terraform {
  backend "http" {
    address        = %[1]q
    lock_address   = %[1]q
    unlock_address = %[1]q
    retry_max      = 0
  }
}
`, s.Address(name))
}

// State returns a state as the client wrote it, or nil.
func (s *Server) State(name string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.states["/"+name]
}

// SetDown makes every request get a 503, or ends that.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	switch path := r.URL.Path; r.Method {
	case http.MethodGet:
		if s.states[path] == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(s.states[path])
	case http.MethodPost:
		s.states[path] = body
	case http.MethodDelete:
		delete(s.states, path)
	case "LOCK":
		if holder, locked := s.locks[path]; locked {
			w.WriteHeader(http.StatusLocked)
			_, _ = w.Write(holder)
		} else {
			s.locks[path] = body
		}
	case "UNLOCK":
		delete(s.locks, path)
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}
