package standin

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Fault is a way for the stand-in to misbehave.
type Fault string

// The faults. For any other, see [Registry.Use].
const (
	Healthy      Fault = ""
	Down         Fault = "down"    // 503 for everything
	Busy         Fault = "busy"    // 429 with Retry-After, the first time that each path is asked for
	Corrupt      Fault = "corrupt" // archives arrive with flipped bits
	Cut          Fault = "cut"     // each archive's connection breaks once, past half way
	BadSignature Fault = "badsig"  // signatures are over other text
	NoRanges     Fault = "norange" // Range is ignored
)

// Line is the network between the stand-in and its clients. Zero is unlimited.
type Line struct {
	BytesPerSecond           float64 // for all archives together
	ConnectionBytesPerSecond float64
	RoundTrip                time.Duration
}

// Request is one that reached the stand-in.
type Request struct {
	Method, Host, Path   string
	Authorization, Range string
}

// wire is the traffic's state. The Registry's lock guards it.
type wire struct {
	fault    Fault
	line     Line
	lineFree time.Time // when the line will have sent all that it was given
	requests []Request
	sent     map[string]int64 // archive bytes, by path
	tripped  map[string]bool  // paths whose one-time fault has happened
}

// SetFault starts a fault, in place of the one before.
func (g *Registry) SetFault(fault Fault) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wire.fault = fault
}

// SetLine shapes the traffic from now on.
func (g *Registry) SetLine(line Line) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wire.line = line
}

// Reset forgets the traffic so far.
func (g *Registry) Reset() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wire.requests, g.wire.sent, g.wire.tripped = nil, map[string]int64{}, map[string]bool{}
}

// Requests lists the requests since the last reset.
func (g *Registry) Requests() []Request {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.wire.requests)
}

// Downloads is how many times over this platform's archive of a version has
// crossed the wire since the last reset.
func (g *Registry) Downloads(address, version string) float64 {
	return g.DownloadsOf(address, version, ThisPlatform)
}

// DownloadsOf is [Registry.Downloads] for any platform.
func (g *Registry) DownloadsOf(address, version, platform string) float64 {
	return g.timesSent(archivePath(address, version, platform))
}

// ModuleDownloads is [Registry.Downloads] for a module's tarball.
func (g *Registry) ModuleDownloads(address, version string) float64 {
	return g.timesSent("modules/" + address + "/" + version + ".tar.gz")
}

func (g *Registry) timesSent(name string) float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return float64(g.wire.sent[name]) / float64(max(len(g.files[name]), 1))
}

// ArchiveBytes counts all archive bytes sent since the last reset.
func (g *Registry) ArchiveBytes() (total int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, sent := range g.wire.sent {
		total += sent
	}
	return total
}

// admit records a request, and answers it itself if it is to be turned away.
func (g *Registry) admit(w http.ResponseWriter, r *http.Request) bool {
	authorization := r.Header.Get("Authorization")
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wire.requests = append(g.wire.requests, Request{r.Method, r.Host, r.URL.Path, authorization, r.Header.Get("Range")})
	switch {
	case g.wire.fault == Down:
		http.Error(w, "down", http.StatusServiceUnavailable)
	case g.wire.fault == Busy && g.wire.firstTime(r.Host+r.URL.Path):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "busy", http.StatusTooManyRequests)
	case r.Host == PrivateHost && strings.HasPrefix(r.URL.Path, "/v1/") && authorization != "Bearer "+PrivateToken:
		http.Error(w, "a token is needed", http.StatusUnauthorized)
	default:
		return true
	}
	return false
}

// firstTime reports whether a key is new, so that a fault strikes once for each.
func (w *wire) firstTime(key string) bool {
	first := !w.tripped[key]
	w.tripped[key] = true
	return first
}

func (g *Registry) delay(roundTrips time.Duration) {
	g.mu.Lock()
	roundTrip := g.wire.line.RoundTrip
	g.mu.Unlock()
	time.Sleep(roundTrips * roundTrip)
}

// catchUp is how far behind its rate a sender may fall and still make it good,
// so that rates hold on a busy machine.
const catchUp = 20 * time.Millisecond

// after returns when size more bytes are through a line that is busy until free.
func after(free time.Time, size int, bytesPerSecond float64) time.Time {
	if bytesPerSecond == 0 {
		return free
	}
	if earliest := time.Now().Add(-catchUp); free.Before(earliest) {
		free = earliest
	}
	return free.Add(time.Duration(float64(size) / bytesPerSecond * float64(time.Second)))
}

// archiveWriter counts, paces and damages one response.
type archiveWriter struct {
	http.ResponseWriter
	registry *Registry
	name     string
	size     int64
	free     time.Time
}

func (w *archiveWriter) Write(p []byte) (int, error) {
	w.registry.mu.Lock()
	wire := &w.registry.wire
	wire.lineFree = after(wire.lineFree, len(p), wire.line.BytesPerSecond)
	w.free = after(w.free, len(p), wire.line.ConnectionBytesPerSecond)
	wait := max(time.Until(wire.lineFree), time.Until(w.free))
	fault := wire.fault
	cut := fault == Cut && wire.sent[w.name]+int64(len(p)) > w.size/2 && wire.firstTime(w.name)
	if !cut {
		wire.sent[w.name] += int64(len(p))
	}
	w.registry.mu.Unlock()

	time.Sleep(wait)
	if cut {
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	if fault == Corrupt && len(p) > 0 {
		p = bytes.Clone(p)
		p[len(p)/2] ^= 1
	}
	return w.ResponseWriter.Write(p)
}
