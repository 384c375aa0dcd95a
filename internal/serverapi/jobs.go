package serverapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

const (
	// Polls start quick, for a job that finds everything cached, and slow down.
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
	// maxFailedPolls is how many polls in a row may fail: enough for a restart.
	maxFailedPolls = 20
)

// JobRequest asks for each provider on each platform.
type JobRequest struct {
	Providers []Want              `json:"providers"`
	Platforms []registry.Platform `json:"platforms"`
}

// Want names the newest version of a provider that meets a constraint.
type Want struct {
	// Address is "host/namespace/type".
	Address string `json:"address"`
	// Version is an exact version or a constraint. Empty means the newest release.
	Version string `json:"version,omitempty"`
	// Hashes are a lock file's. They choose among the builds of a republished version.
	Hashes []registry.Hash `json:"hashes,omitempty"`
}

// State is how far a job or one of its items has come.
type State string

// A job has failed if any item has, and is running until all have ended.
const (
	Running State = "running"
	Done    State = "done"
	Failed  State = "failed"
)

// Job is a server's work on one request.
type Job struct {
	ID      string    `json:"id"`
	State   State     `json:"state"`
	Updated time.Time `json:"updated"`
	Items   []Item    `json:"items"`
}

// Item is one wanted provider on one platform.
type Item struct {
	Want
	Platform registry.Platform `json:"platform"`
	State    State             `json:"state"`
	// Chosen is the version that met the constraint, once that is known.
	Chosen string `json:"chosen,omitempty"`
	Size   int64  `json:"size,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Start posts a request, and returns as soon as the server has taken it.
func (c Client) Start(ctx context.Context, request JobRequest) (Job, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return Job{}, err
	}
	return c.callJob(ctx, http.MethodPost, c.Server.JoinPath(route.Warm), body)
}

// URL is where a job's state can be read.
func (c Client) URL(job Job) *url.URL { return c.Server.JoinPath(route.Warm, url.PathEscape(job.ID)) }

// Run starts a job and polls it until it ends, passing each state to progress,
// which may be nil. A job that ends as [Failed] is no error here. If the server
// restarts and forgets the job, it is started again.
func (c Client) Run(ctx context.Context, request JobRequest, progress func(Job)) (Job, error) {
	job, err := c.Start(ctx, request)
	if err != nil {
		return Job{}, err
	}
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: longestPause}
	for failedPolls := 0; ; {
		if progress != nil {
			progress(job)
		}
		if job.State != Running {
			return job, nil
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return job, context.Cause(ctx)
		}
		next, err := c.callJob(ctx, http.MethodGet, c.URL(job), nil)
		if errors.Is(err, registry.ErrNotFound) {
			failedPolls++
			next, err = c.Start(ctx, request)
		} else if err == nil {
			failedPolls = 0
		}
		if _, outage := errors.AsType[*registry.OutageError](err); outage && failedPolls < maxFailedPolls {
			failedPolls++
			continue
		}
		if err != nil {
			return job, err
		}
		job = next
		if job.State == Running && failedPolls >= maxFailedPolls {
			return job, remedy.Add(fmt.Errorf("%s keeps forgetting the job", c.Server.Host), "give its replicas one bucket with --storage")
		}
	}
}

func (c Client) callJob(ctx context.Context, method string, address *url.URL, body []byte) (Job, error) {
	job, err := call[Job](ctx, c, method, address, body)
	if err == nil && job.ID == "" {
		err = remedy.Add(fmt.Errorf("%s answered with no job", address), checkServer)
	}
	return job, err
}
