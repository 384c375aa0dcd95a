package serverapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

const (
	requestTimeout = 30 * time.Second
	maxReplySize   = 32 << 20

	// Polls start quick, for a job that finds everything cached, and slow down.
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	// maxSetbacks is how many polls in a row may fail: enough for a restart.
	maxSetbacks = 20
)

// Client starts and follows jobs on one server.
type Client struct {
	Server    *url.URL
	Token     string            // may be empty
	Transport http.RoundTripper // nil is the default one
}

// Start posts a request, and returns as soon as the server has taken it.
func (c Client) Start(ctx context.Context, request JobRequest) (Job, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Job{}, err
	}
	return c.call(ctx, http.MethodPost, c.Server.JoinPath(Path), body)
}

// URL is where a job's state can be read.
func (c Client) URL(job Job) *url.URL { return c.Server.JoinPath(Path, url.PathEscape(job.ID)) }

// Run starts a job and polls it until it ends, passing each state to progress,
// which may be nil. A job that ends as [Failed] is no error here. If the server
// restarts and forgets the job, it is started again.
func (c Client) Run(ctx context.Context, request JobRequest, progress func(Job)) (Job, error) {
	job, err := c.Start(ctx, request)
	if err != nil {
		return Job{}, err
	}
	for pause, setbacks := firstPause, 0; ; pause = min(2*pause, longestPause) {
		if progress != nil {
			progress(job)
		}
		if job.State != Running {
			return job, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return job, context.Cause(ctx)
		}
		next, err := c.call(ctx, http.MethodGet, c.URL(job), nil)
		if errors.Is(err, registry.ErrNotFound) {
			setbacks++
			next, err = c.Start(ctx, request)
		} else if err == nil {
			setbacks = 0
		}
		if _, outage := errors.AsType[*registry.OutageError](err); outage && setbacks < maxSetbacks {
			setbacks++
			continue
		}
		if err != nil {
			return job, err
		}
		if job = next; job.State == Running && setbacks >= maxSetbacks {
			return job, fmt.Errorf("%s keeps forgetting the job; give its replicas one bucket with --storage", c.Server.Host)
		}
	}
}

func (c Client) call(ctx context.Context, method string, address *url.URL, body []byte) (Job, error) {
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return Job{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	client := http.Client{
		Transport: cmp.Or(c.Transport, outbound.Transport()), Timeout: requestTimeout,
		// A redirect would turn the POST into a GET, and could carry the token away.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return Job{}, &registry.OutageError{Host: address.Host, Cause: errors.Unwrap(err)}
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	if err != nil {
		return Job{}, &registry.OutageError{Host: address.Host, Cause: err}
	}
	var reply struct {
		Job
		Errors []string `json:"errors"`
	}
	unreadable := json.Unmarshal(raw, &reply)
	reason := usertext.Printable(strings.Join(reply.Errors, "; "))

	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return Job{}, &registry.DeniedError{Host: address.Host, Status: status, HadToken: c.Token != "", Reason: reason}
	case status == http.StatusNotFound && method == http.MethodGet:
		return Job{}, registry.ErrNotFound
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		outage := &registry.OutageError{Host: address.Host, Status: status}
		if reason != "" {
			outage.Cause = errors.New(reason)
		}
		return Job{}, outage
	case reason != "":
		return Job{}, fmt.Errorf("%s refused the job: %s", address.Host, reason)
	case unreadable != nil || reply.ID == "":
		return Job{}, fmt.Errorf("%s answered %d and no job; check that --server names a tfcache server", address, status)
	}
	return reply.Job, nil
}
