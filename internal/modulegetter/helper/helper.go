// Package helper is the process that fetches one module with a unit's environment.
// See package modulegetter, which starts it.
package helper

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"

	"google.golang.org/api/googleapi"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/modulegetter"
)

// Run does a helper's work if this process was started as one, and the process must then
// end. Otherwise it lets this process start helpers.
func Run(ctx context.Context) (isHelper bool, _ error) {
	if len(os.Args) != 2 || os.Args[1] != modulegetter.HelperArgument {
		modulegetter.Enable()
		return false, nil
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	var request modulegetter.Request
	if err := json.NewDecoder(os.Stdin).Decode(&request); err != nil {
		return true, err
	}
	reply, err := fetch(ctx, request)
	if err != nil {
		reply = modulegetter.Reply{Failure: failureOf(err), Error: err.Error()}
	}
	return true, json.NewEncoder(os.Stdout).Encode(reply)
}

// origin is one address at one kind of source.
type origin interface {
	// revision asks what the address leads to now. It may be "" if the source does not tell.
	revision(context.Context) (string, error)
	// download fills the request's folders.
	download(context.Context) (source modulearchive.Source, pinned bool, _ error)
}

func open(request modulegetter.Request) (origin, error) {
	address, err := url.Parse(request.URL)
	if err != nil {
		return nil, errors.Unwrap(err) // the rest would quote the address
	}
	switch request.Kind {
	case modulegetter.S3:
		return s3Origin{bucketAddress{request, address}}, nil
	case modulegetter.GCS:
		return gcsOrigin{bucketAddress{request, address}}, nil
	case modulegetter.Mercurial:
		return mercurialOrigin{request, address}, nil
	case modulegetter.OCI:
		return openOCI(request, address)
	}
	return nil, errors.ErrUnsupported
}

// fetch asks for the revision first. If the source changes in between, the next fetch finds
// another revision, and so the cache never keeps old content under a new one.
func fetch(ctx context.Context, request modulegetter.Request) (reply modulegetter.Reply, _ error) {
	from, err := open(request)
	if err != nil {
		return reply, err
	}
	asking := ctx
	if request.Known != "" && request.Timeout > 0 {
		var cancel context.CancelFunc
		asking, cancel = context.WithTimeout(ctx, request.Timeout)
		defer cancel()
	}
	if reply.Revision, err = from.revision(asking); err != nil {
		return reply, errors.Join(err, asking.Err())
	}
	if reply.Unchanged = reply.Revision != "" && reply.Revision == request.Known; reply.Unchanged {
		return reply, nil
	}
	if err := os.Mkdir(request.Source().Dir, 0o700); err != nil {
		return reply, err
	}
	reply.Source, reply.Pinned, err = from.download(ctx)
	return reply, err
}

var (
	errUnreachable   = errors.New("the host cannot be reached")
	errNoCredentials = errors.New("there are no credentials for it")
)

// failureOf takes a failure for a refusal unless it is clearly an outage, since only
// in an outage does a cached copy stand in.
func failureOf(err error) modulegetter.Failure {
	_, isNetwork := errors.AsType[*net.OpError](err)
	status := statusOf(err)
	switch {
	case errors.Is(err, modulearchive.ErrTooLarge):
		return modulegetter.TooLarge
	case errors.Is(err, errors.ErrUnsupported):
		return modulegetter.Unsupported
	case errors.Is(err, errNoCredentials):
		return modulegetter.Refused
	case isNetwork, errors.Is(err, errUnreachable), errors.Is(err, context.DeadlineExceeded),
		status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return modulegetter.Outage
	}
	return modulegetter.Refused
}

// awsError is an error of AWS's SDK that has an HTTP status.
type awsError interface {
	error
	HTTPStatusCode() int
}

// statusOf returns the HTTP status in an error of any of the libraries, or 0.
func statusOf(err error) int {
	if failed, ok := errors.AsType[awsError](err); ok {
		return failed.HTTPStatusCode()
	}
	if failed, ok := errors.AsType[*googleapi.Error](err); ok {
		return failed.Code
	}
	if failed, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return failed.StatusCode
	}
	return 0
}
