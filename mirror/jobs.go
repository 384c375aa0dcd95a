package mirror

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/registry"
)

const (
	maxRunningJobs = 16
	// maxEndedJobs are kept in memory. A bucket keeps all, for jobLife.
	maxEndedJobs = 100
	jobLife      = 24 * time.Hour
	// jobWidth leaves most of the cache's flights to callers who are waiting.
	jobWidth = 4

	jobsFolder = layout.ServerJobs + "/"
	// A running job is saved every saveEvery. One that has not been for
	// abandonedAfter has lost its replica.
	saveEvery, abandonedAfter = 2 * time.Second, 30 * time.Second
	maxSavedJobSize           = 32 << 20
)

// jobs runs warm jobs. With a bucket, any replica can report on one, and takes
// it over if it is asked about one that has been abandoned.
type jobs struct {
	server *server
	tasks  *flight.Tasks
	slots  chan struct{} // one for each item that runs, in any job

	mu      sync.Mutex
	known   map[string]*serverapi.Job
	ended   []string // oldest first
	sweptAt time.Time
}

func newJobs(s *server) *jobs {
	return &jobs{server: s, tasks: flight.NewTasks(context.Background()), slots: make(chan struct{}, jobWidth), known: map[string]*serverapi.Job{}}
}

func (j *jobs) post(w *protocol.Response, r *http.Request) error {
	items, err := readJobRequest(w, r)
	if err != nil {
		return err
	}
	for i, item := range items {
		if !rights.Of(r).MayRead(namespaceOf(item)) {
			items[i].State, items[i].Error = serverapi.Failed, rights.ErrHidden.Error()
		}
	}
	j.server.settlePublished(r, items) // it passes over what was refused above
	job := serverapi.Job{ID: rand.Text(), State: serverapi.Running, Updated: j.server.now(), Items: items}
	saved := make(chan struct{})
	if started := j.start(job, saved); !started {
		w.Header().Set("Retry-After", "30")
		return protocol.WithStatus(http.StatusTooManyRequests, remedy.Add(fmt.Errorf("%d jobs are running", maxRunningJobs), "try again when one has ended"))
	}
	<-saved // the first poll may reach another replica
	w.Header().Set("Location", "warm/"+job.ID)
	protocol.SendJSON(w, http.StatusAccepted, job)
	return nil
}

var jobID = regexp.MustCompile(`^[A-Z2-7]{26}$`)

func (j *jobs) get(w *protocol.Response, r *http.Request) (err error) {
	id := chi.URLParam(r, "id")
	job, mine := j.snapshot(id)
	if !mine {
		if job, err = j.load(r.Context(), id); err != nil {
			return err
		}
		if job.State == serverapi.Running && j.server.now().Sub(job.Updated) > abandonedAfter {
			j.start(job, make(chan struct{})) // if there is no room, a later poll tries again
		}
	}
	// An item that was refused at the start holds only what its sender wrote.
	job.Items = slices.DeleteFunc(slices.Clone(job.Items), func(item serverapi.Item) bool {
		return item.Error != rights.ErrHidden.Error() && !rights.Of(r).MayRead(namespaceOf(item))
	})
	protocol.SendJSON(w, http.StatusOK, job)
	return nil
}

func namespaceOf(item serverapi.Item) string {
	address, _, _ := parseWant(item.Want) // it was checked when the job was posted
	return address.Namespace
}

func (j *jobs) snapshot(id string) (serverapi.Job, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job, ok := j.known[id]
	if !ok {
		return serverapi.Job{}, false
	}
	if job.State == serverapi.Running {
		job.Updated = j.server.now()
	}
	copied := *job
	copied.Items = slices.Clone(job.Items)
	return copied, true
}

// start runs the items that have not ended, unless there is no room. It closes
// saved once other replicas can see the job.
func (j *jobs) start(job serverapi.Job, saved chan<- struct{}) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.known[job.ID] != nil || len(j.known)-len(j.ended) >= maxRunningJobs {
		return false
	}
	items := job.Items
	job.Items = slices.Clone(items)
	j.known[job.ID] = &job
	return j.tasks.Go(func(ctx context.Context) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			var group errgroup.Group
			group.SetLimit(jobWidth)
			for i, item := range items {
				if item.State == serverapi.Running {
					group.Go(func() error { return j.runItem(ctx, &job, i, item) })
				}
			}
			if err := group.Wait(); err == nil {
				j.end(&job)
			}
		}()
		j.keepSaving(job.ID, saved, done)
		<-done
	})
}

// runItem fails only if the server stops, which leaves the item for another replica.
func (j *jobs) runItem(ctx context.Context, job *serverapi.Job, i int, item serverapi.Item) error {
	select {
	case j.slots <- struct{}{}:
		defer func() { <-j.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	item.State = serverapi.Done
	err := j.server.policy.Load().warm(ctx, &item)
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		item.State, item.Error = serverapi.Failed, err.Error()
		j.server.log.Warn("a warm job could not fetch a package", zap.String("job", job.ID), zap.Error(err))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	job.Items[i] = item
	return nil
}

func (j *jobs) end(job *serverapi.Job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job.State, job.Updated = serverapi.Done, j.server.now()
	if slices.ContainsFunc(job.Items, func(item serverapi.Item) bool { return item.State == serverapi.Failed }) {
		job.State = serverapi.Failed
	}
	j.ended = append(j.ended, job.ID)
	if len(j.ended) > maxEndedJobs {
		delete(j.known, j.ended[0])
		j.ended = j.ended[1:]
	}
}

func (j *jobs) keepSaving(id string, saved chan<- struct{}, done <-chan struct{}) {
	if j.server.options.Storage == nil {
		close(saved)
		return
	}
	j.save(id)
	close(saved)
	j.sweep()
	ticker := time.NewTicker(saveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			j.save(id)
		case <-done:
			j.save(id)
			return
		}
	}
}

// save may fail: the job goes on, and a client that cannot find it posts it again.
func (j *jobs) save(id string) {
	job, ok := j.snapshot(id)
	if !ok {
		return
	}
	if job.State == serverapi.Running && j.tasks.Context().Err() != nil {
		job.Updated = time.Time{} // abandoned as of now
	}
	ctx, cancel := context.WithTimeout(context.Background(), bucketTimeout)
	defer cancel()
	raw, err := json.Marshal(job)
	if err == nil {
		err = j.server.options.Storage.Put(ctx, jobsFolder+id+".json", bytes.NewReader(raw), int64(len(raw)))
	}
	if err != nil {
		j.server.log.Debug("cannot save a warm job", zap.String("job", id), zap.Error(err))
	}
}

func (j *jobs) load(ctx context.Context, id string) (job serverapi.Job, err error) {
	missing := fmt.Errorf("job %w; post it again", registry.ErrNotFound)
	if j.server.options.Storage == nil || !jobID.MatchString(id) {
		return job, missing
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	raw, _, err := readObject(ctx, j.server.options.Storage, jobsFolder+id+".json", maxSavedJobSize)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (json.Unmarshal(raw, &job) != nil || job.ID != id) {
		return job, missing
	}
	if err != nil {
		return job, protocol.WithStatus(http.StatusServiceUnavailable, err)
	}
	return job, nil
}

// sweep deletes old jobs from the bucket, at most hourly. What it misses, the next one finds.
func (j *jobs) sweep() {
	now, bucket := j.server.now(), j.server.options.Storage
	j.mu.Lock()
	due := now.Sub(j.sweptAt) > time.Hour
	if due {
		j.sweptAt = now
	}
	j.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(j.tasks.Context(), bucketTimeout)
	defer cancel()
	for object, err := range bucket.List(ctx, jobsFolder) {
		if err == nil && now.Sub(object.Modified) > jobLife {
			err = bucket.Delete(ctx, object.Key)
		}
		if err != nil {
			return
		}
	}
}
