package proxy

import (
	"cmp"
	"context"
	"sync"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

// Process is a running provider.
type Process interface {
	Call(ctx context.Context, method rpc.Method, request rpc.Message) (rpc.Message, error)
	// Close ends the process, and returns its stack trace if it had crashed.
	Close() (stackTrace string)
}

// worker is a process that may still be starting.
type worker struct {
	// process waits for the start.
	process func() (Process, error)
	// borrowers counts the calls that use it while it is the spare.
	borrowers sync.WaitGroup

	// The spare checks one provider block at a time, so that it is known which came last.
	validating    sync.Mutex
	lastValidated *instance

	schemaMu sync.Mutex
	schema   rpc.Message // its own reply, once it has been asked
}

// schemaOnce returns the process's schema, and calls ask only the first time.
func (w *worker) schemaOnce(ask func() (rpc.Message, error)) (_ rpc.Message, err error) {
	w.schemaMu.Lock()
	defer w.schemaMu.Unlock()
	if w.schema == nil {
		w.schema, err = ask()
	}
	return w.schema, err
}

// pool holds one provider's processes. At most one is the spare, which serves
// all the instances that are not configured yet.
type pool struct {
	start func() (Process, error)

	mu      sync.Mutex
	spare   *worker
	workers []*worker
}

// borrow returns the spare for the length of one call, and starts one if there is none.
func (p *pool) borrow() (w *worker, giveBack func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spare == nil {
		p.spare = p.newWorker()
	}
	p.spare.borrowers.Add(1)
	return p.spare, p.spare.borrowers.Done
}

// take returns a worker that the pool will give to nobody else. Calls that had
// borrowed it may still be running.
func (p *pool) take() *worker {
	if w := p.retireSpare(); w != nil {
		return w
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.newWorker()
}

// retireSpare returns the spare, or nil, and leaves the pool without one.
func (p *pool) retireSpare() *worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.spare
	p.spare = nil
	return w
}

// newWorker starts a process in the background. The caller holds p.mu.
func (p *pool) newWorker() *worker {
	w := &worker{process: sync.OnceValues(p.start)}
	go w.process() //nolint:errcheck // Whoever uses the worker gets the same result.
	p.workers = append(p.workers, w)
	return w
}

// close ends every process, and returns the stack trace of one that had crashed.
func (p *pool) close() (stackTrace string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	traces := make([]string, len(p.workers))
	var closing sync.WaitGroup
	for i, w := range p.workers {
		closing.Go(func() {
			if process, err := w.process(); err == nil {
				traces[i] = process.Close()
			}
		})
	}
	closing.Wait()
	return cmp.Or(traces...)
}
