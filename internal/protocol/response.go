package protocol

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"time"

	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/uses"
)

// A reply may take any time, as long as each piece of it is taken in stallTimeout.
// That drops a caller that has stopped reading, and none on a slow line.
const (
	pieceSize    = 4 << 20
	stallTimeout = 5 * time.Minute
)

// Response is the writer of every handler here. It notes what a log and metrics need.
type Response struct {
	http.ResponseWriter
	Group  string // the group of routes that took the request
	Caller string // who asked; file URLs are signed for them
	Status int
	Sent   int64
	Rules  string // the rules that may have shortened a version list
	Err    error  // why the request failed, or got an empty answer
	// Download is the package whose archive was asked for, or for a module its location.
	Download uses.Package
	// Document is the reply, if it was JSON that may be sent to this caller again.
	Document *Document
	// Confirm, if set, is asked just before a reply that is no failure begins. Its
	// error takes the place of that reply.
	Confirm func() error

	withheld  bool // Confirm has failed
	immediate bool // the reply waited for nothing, so the server's first deadline holds
}

// Unwrap serves [http.ResponseController].
func (w *Response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader ignores all but its first call.
func (w *Response) WriteHeader(status int) {
	if w.Status == 0 && status < http.StatusBadRequest && w.Confirm != nil {
		if err := w.Confirm(); err != nil {
			w.withhold(err)
		}
	}
	if w.Status == 0 {
		w.Status = status
		if !w.immediate {
			w.renewDeadline() // waiting for a download is not stalling
		}
		w.ResponseWriter.WriteHeader(status)
	}
}

// withhold answers with a failure, and drops what the handler has set and goes on to write.
func (w *Response) withhold(err error) {
	maps.DeleteFunc(w.Header(), func(name string, _ []string) bool { return name != "X-Request-Id" })
	w.Fail(StatusOf(err), err)
	w.withheld = true
}

func (w *Response) renewDeadline() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout))
}

func (w *Response) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.withheld {
		return 0, w.Err
	}
	n, err := w.ResponseWriter.Write(p)
	w.Sent += int64(n)
	return n, err
}

// ReadFrom keeps a file's bytes in the kernel where the connection allows that.
func (w *Response) ReadFrom(source io.Reader) (total int64, err error) {
	w.WriteHeader(http.StatusOK)
	if w.withheld {
		return 0, w.Err
	}
	// sendfile looks through one LimitedReader, but not through two.
	rest, limited := source.(*io.LimitedReader)
	if !limited {
		rest = &io.LimitedReader{R: source, N: math.MaxInt64}
	}
	for rest.N > 0 {
		size := min(rest.N, pieceSize)
		n, err := io.Copy(w.ResponseWriter, &io.LimitedReader{R: rest.R, N: size})
		rest.N -= n
		w.Sent += n
		total += n
		if err != nil || n < size {
			return total, err
		}
		w.renewDeadline()
	}
	return total, nil
}

// SendJSON answers with a value as JSON, which nobody may cache.
func SendJSON[T any](w *Response, status int, document T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // people read rules like "< 2.0" here
	_ = encoder.Encode(document) // a caller that has left needs no error
}

// Fail answers with an error, in the form that registries use.
func (w *Response) Fail(status int, err error) {
	w.Err = err
	if is[Unserved](err) {
		w.Header().Set(route.UnservedHeader, "unserved")
	}
	if errors.Is(err, rights.ErrHidden) {
		w.Header().Set(route.RestrictedHeader, "true")
	}
	SendJSON(w, status, map[string][]string{"errors": {err.Error()}})
}

// Document is a JSON reply with its headers' values, ready to send many times.
type Document struct {
	Body                []byte
	contentType, length []string
}

func (d *Document) send(w *Response) {
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = d.contentType, d.length
	_, _ = w.Write(d.Body) // a caller that has left needs no error
}

// Repeat answers with a document that was built for an earlier request.
func (w *Response) Repeat(d *Document) {
	w.immediate = true
	d.send(w)
}
