package mirror

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/tfcache/tfcache/mirror/internal/access"
)

// A reply may take any time, as long as each piece of it is taken in stallTimeout.
// That drops a caller that has stopped reading, and none on a slow line.
const (
	pieceSize    = 4 << 20
	stallTimeout = 5 * time.Minute
)

// exchange is the response writer of every handler here. It notes what the log
// and the metrics need.
type exchange struct {
	http.ResponseWriter
	caller access.Caller
	prompt bool // the reply waited for nothing
	status int
	sent   int64
	rules  string // those that may have shortened a version list
	err    error  // why the request failed, or got an empty answer
}

// Unwrap serves [http.ResponseController].
func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	if x.status == 0 {
		x.status = status
		if !x.prompt {
			x.allowTime() // waiting for a download is not stalling
		}
		x.ResponseWriter.WriteHeader(status)
	}
}

func (x *exchange) allowTime() {
	_ = http.NewResponseController(x.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout))
}

func (x *exchange) Write(p []byte) (int, error) {
	x.WriteHeader(http.StatusOK)
	n, err := x.ResponseWriter.Write(p)
	x.sent += int64(n)
	return n, err
}

// ReadFrom keeps a file's bytes in the kernel where the connection allows that.
func (x *exchange) ReadFrom(source io.Reader) (total int64, err error) {
	x.WriteHeader(http.StatusOK)
	// sendfile looks through one LimitedReader, but not through two.
	rest, limited := source.(*io.LimitedReader)
	if !limited {
		rest = &io.LimitedReader{R: source, N: math.MaxInt64}
	}
	for rest.N > 0 {
		size := min(rest.N, pieceSize)
		n, err := io.Copy(x.ResponseWriter, &io.LimitedReader{R: rest.R, N: size})
		rest.N -= n
		x.sent += n
		total += n
		if err != nil || n < size {
			return total, err
		}
		x.allowTime()
	}
	return total, nil
}

// send answers with a JSON document.
func send[T any](x *exchange, status int, document T) {
	x.Header().Set("Content-Type", "application/json")
	x.Header().Set("X-Content-Type-Options", "nosniff")
	x.Header().Set("Cache-Control", "no-store")
	x.WriteHeader(status)
	encoder := json.NewEncoder(x)
	encoder.SetEscapeHTML(false) // people read rules like "< 2.0" here
	_ = encoder.Encode(document) // a caller that has left needs no error
}

// fail answers with an error, in the form that registries use.
func (x *exchange) fail(status int, err error) {
	x.err = err
	if _, ok := errors.AsType[unserved](err); ok {
		x.Header().Set("Tfcache-Host", "unserved") // tells a runner to go to the origin
	}
	send(x, status, map[string][]string{"errors": {err.Error()}})
}
